"""The shipped IAM policies allow each call that a fleet makes. They are not tested on real IAM."""

import json
import re
from fnmatch import fnmatchcase

import botocore.session
import pytest
import yaml

from deployment.tools import DEPLOY
from emulator.identity import static_key
from harness.hub import Hub
from harness.paths import ROOT
from harness.resources import group, record, user, zone
from harness.services import BUCKET
from harness.specs import DOCUMENT

POLICIES = {
    path.stem: json.loads(path.read_text())["Statement"] for path in DEPLOY.glob("iam/*.json")
}
# IAM actions that are not API calls: one of S3's, and those that RAM needs to share a gateway.
PERMISSIONS_ONLY = {"s3:ListBucket"} | {
    f"ec2:{it}ResourcePolicy" for it in ("Get", "Put", "Delete")
}
S3_NAMES = {"HeadObject": "GetObject", "DeleteObjects": "DeleteObject"}


def actions(*policies):
    return {action for name in policies for it in POLICIES[name] for action in it["Action"]}


IN_ACCOUNTS = actions("account-iam", "account-route53", "account-transit-gateway")


def operations(service):
    return botocore.session.get_session().get_service_model(service).operation_names


def test_each_action_is_named_in_full_and_as_aws_spells_it():
    named = actions(*POLICIES)
    services = {action.split(":")[0] for action in named}

    known = {f"{service}:{name}" for service in services for name in operations(service)}

    assert named - known - PERMISSIONS_ONLY == set()


def test_the_plan_role_has_each_read_of_the_account_s_role_and_no_write():
    reads = {it for it in IN_ACCOUNTS if re.match(r"\w+:(Get|List|Describe|Search)", it)}

    assert actions("account-plan") == reads


@pytest.mark.parametrize("service", ["iam", "route53"])
def test_each_call_in_the_worker_s_own_source_is_allowed(service):
    folders = ROOT / "worker/src/aws", ROOT / "worker/src/families"
    source = "".join(path.read_text() for it in folders for path in it.rglob("*.rs"))
    methods = {name.replace("_", "") for name in re.findall(r"\.(\w+)\(\)", source)}

    made = {f"{service}:{name}" for name in operations(service) if name.lower() in methods}

    assert len(made) > 5
    assert made - IN_ACCOUNTS == set()


@pytest.mark.soak
def test_each_call_in_the_life_of_each_kind_is_allowed(fleet):
    Hub.create(fleet)
    fleet.configure(state={"url": f"s3://{BUCKET}/tfleet/{fleet.name}"})
    fleet.set_deletion("allow")
    fleet.up()
    attachment = next(yaml.safe_load_all((ROOT / "examples/network/hub.yaml").read_text()))

    def edition(number):
        grants = {
            "managed_policies": [["ReadOnlyAccess", "SecurityAudit"][number]],
            "policies": [{"name": f"own{number}", "document": DOCUMENT}],
        }
        check = {"type": "TCP", "ip_address": "192.0.2.1", "port": 80 + number}
        www = record("www", "A", "192.0.2.1", set_identifier="a", weight=number, health_check=check)
        tags = {f"edition{number}": "yes"}
        return [
            group("readers", **grants),
            user("ann", {"account": "prod", "groups": ["readers"], **grants}, tags=tags),
            zone("example.org", www, account="dev"),
            attachment | {"spec": attachment["spec"] | {"tags": tags}},
        ]

    for number in (0, 1):
        assert set(fleet.client.put(*edition(number)).statuses().values()) == {"applied"}
    assert set(fleet.client.put(*edition(1)).statuses().values()) == {"unchanged"}
    for it in reversed(edition(1)):
        gone = fleet.client.delete(it["kind"], it["name"], it.get("account"))
        assert gone.result()["status"] == "applied"

    calls = fleet.calls()
    assumed = {f"{c.service}:{c.action}" for c in calls if c.access_key != static_key(c.account)}
    assert assumed - IN_ACCOUNTS == {"sts:GetCallerIdentity"}, "which needs no permission"
    own = {(call.service, call.action, call.key) for call in calls if call.account == fleet.home}
    assert {service for service, *_ in own} == {"s3", "sts"}
    assert [call for call in own if not worker_may(*call)] == []


def worker_may(service, action, key):
    if service == "sts":
        wanted = f"sts:{action}", key
    elif action == "ListObjectsV2":
        wanted = "s3:ListBucket", "arn:aws:s3:::my-bucket"
    else:
        wanted = f"s3:{S3_NAMES.get(action, action)}", f"arn:aws:s3:::my-bucket/{key or 'tfleet/'}"
    return any(
        wanted[0] in it["Action"] and fnmatchcase(wanted[1], pattern)
        for it in POLICIES["worker"]
        for pattern in ([it["Resource"]] if isinstance(it["Resource"], str) else it["Resource"])
    )
