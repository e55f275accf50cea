"""Plain tofu takes over a stack of each kind, in the way that the manual describes."""

import io
import json
import re
import tarfile

import pytest

from harness.modules import allow_modules, cluster, module
from harness.network import Gateway, Vpc
from harness.plain import Plain
from harness.resources import group, record, user, zone
from harness.results import applies
from harness.services import BUCKET
from harness.specs import DOCUMENT, attachment

PET = """
variable "prefix" {}
resource "random_pet" "name" { prefix = var.prefix }
output "name" { value = random_pet.name.id }
"""


@pytest.mark.slow
@pytest.mark.parametrize("binary", ["tofu", pytest.param("terraform", marks=pytest.mark.soak)])
def test_the_plain_cli_takes_over_a_stack_of_each_kind_with_an_empty_plan(fleet, binary):
    allow_modules(fleet)
    fleet.configure(terraform={"binary": binary})
    fleet.up()
    gateway, vpc = Gateway.create(fleet.prod), Vpc.create(fleet.staging, "10.1.0.0/16", zones="a")
    records = record("www", "A", "192.0.2.1"), record("note", "TXT", 'say "${hello}"')
    machines = {"image": "ami-03cf127a", "nodes": {"count": 1}, "subnets": list(vpc.subnets())}
    # The provider sleeps after the later ones' writes, and the earlier are taken over meanwhile.
    others = {
        "dev/module/pet": module("pet", PET, "dev", variables={"prefix": "my"}),
        "prod/tgw/spoke": attachment("spoke", gateway, vpc, routes=["10.0.0.0/8"]),
        "staging/cluster/edge": cluster("edge", "staging", cloud="aws", **machines),
        "dev/route53/example.org": zone("example.org", *records, account="dev"),
    }
    sent = {stack: fleet.client.put(resource) for stack, resource in others.items()}
    access = {"groups": ["readers"], "policies": [{"name": "list", "document": DOCUMENT}]}
    people = [
        group("readers"),
        user("ann", {"account": "prod", **access}),
        user("bob", tags={"team": "dns"}),
    ]
    for resource in people:  # One by one, so that targeted runs build the state.
        applies(fleet, resource)
    configuration = json.loads(fleet.tfleet("state", "config", "prod/iam").stdout)
    assert configuration == fleet.render(*people)["prod/iam"]

    # The attachment's provider for the VPC's side uses the profile with that account's name.
    keys = fleet.cloud.environment(fleet.staging.id)
    profiles = fleet.folder / "profiles"
    profiles.write_text(
        f"[staging]\naws_access_key_id = {keys['AWS_ACCESS_KEY_ID']}\n"
        f"aws_secret_access_key = {keys['AWS_SECRET_ACCESS_KEY']}\n"
    )
    for stack in ("prod/iam", *sent):
        if stack in sent:
            assert sent[stack].statuses() == {stack: "applied"}
        plain = take_over(fleet, stack, binary)
        plain.env |= {"AWS_SHARED_CREDENTIALS_FILE": str(profiles), "TF_VAR_prefix": "my"}
        plain.init()
        plain.check("plan", "-detailed-exitcode")


def take_over(fleet, stack, binary):
    """A folder with what `tfleet state config` prints, or with the package that it names."""
    account, name = stack.split("/", 1)
    printed = fleet.tfleet("state", "config", stack)
    if printed.code == 0:
        return Plain(fleet, fleet.accounts[account], name, json.loads(printed.stdout), binary)

    plain = Plain(fleet, fleet.accounts[account], name, {}, binary)
    [key] = re.findall(rf"s3://{BUCKET}/(\S+\.tar\.gz)", printed.stderr)
    packed = fleet.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read()
    unpacked = fleet.folder / "packages" / stack
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(unpacked, filter="data")
    for file in (unpacked / "root").iterdir():
        file.rename(plain.folder / file.name)
    return plain
