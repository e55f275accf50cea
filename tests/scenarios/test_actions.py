"""Terraform's `action` blocks, whose calls to the provider are streams."""

from harness.modules import allow_modules, module
from harness.results import actions

ACTION = "action.aws_sns_publish.announce"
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


def test_an_action_is_guarded_and_invoked_once_through_the_provider_proxy(sandbox):
    allow_modules(sandbox)
    sandbox.configure(terraform={"binaries": ["terraform"]})
    sns = sandbox.cloud.client("sns", sandbox.prod.id, sandbox.prod.region)
    variables = {"topic": sns.create_topic(Name="news")["TopicArn"]}
    app = module("app", ANNOUNCE, terraform_version="terraform", variables=variables)

    held = sandbox.run(app, accounts={"prod": {"approval": "changes"}}).result
    assert (held["status"], actions(held)[ACTION]) == ("awaiting_approval", "invoke")

    run = sandbox.run(app)

    assert run.result["status"] == "applied", run
    assert "without the proxy" not in run.stderr
    assert [call.status for call in sandbox.calls(sandbox.prod, action="Publish")] == [200]
    sandbox.assert_converged(app)
