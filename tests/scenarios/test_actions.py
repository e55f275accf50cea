"""Terraform's `action` blocks, whose calls to the provider are streams."""

from harness.modules import allow_modules, module

ANNOUNCE = """
variable "topic" {}
action "aws_sns_publish" "announce" {
  config {
    topic_arn = var.topic
    message   = "released"
  }
}
resource "terraform_data" "release" {
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.aws_sns_publish.announce]
    }
  }
}
terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}
"""


def test_an_action_is_invoked_once_through_the_provider_proxy(sandbox):
    allow_modules(sandbox)
    sandbox.configure(terraform={"binaries": ["terraform"]})
    sns = sandbox.cloud.client("sns", sandbox.prod.id, sandbox.prod.region)
    variables = {"topic": sns.create_topic(Name="news")["TopicArn"]}
    app = module("app", ANNOUNCE, terraform_version="terraform", variables=variables)

    run = sandbox.run(app, flags=["--approve"])

    assert run.result["status"] == "applied", run
    assert "without the proxy" not in run.stderr
    assert [call.status for call in sandbox.calls(sandbox.prod, action="Publish")] == [200]
    sandbox.assert_converged(app)
