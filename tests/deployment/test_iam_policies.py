"""The shipped IAM policies. `conftest.py` checks every scenario's calls against them."""

import re

import botocore.session
import pytest

from deployment.permissions import BUILT_IN, NEVER_LOGGED, POLICIES, actions, refused, unused
from emulator.calls import Call
from harness.paths import ROOT

IN_ACCOUNTS = actions(*BUILT_IN)


def operations(service):
    return botocore.session.get_session().get_service_model(service).operation_names


def test_each_action_is_named_in_full_and_as_aws_spells_it():
    named = actions(*POLICIES)
    services = {action.split(":")[0] for action in named}

    known = {f"{service}:{name}" for service in services for name in operations(service)}

    assert named - known - NEVER_LOGGED == {"s3:ListBucket"}


def test_the_plan_role_has_each_read_of_the_account_s_role_and_no_write():
    reads = {it for it in IN_ACCOUNTS if re.match(r"\w+:(Get|List|Describe|Search|Generate)", it)}

    assert actions("account-plan") == reads


@pytest.mark.parametrize("service", ["iam", "route53"])
def test_each_call_in_the_worker_s_own_source_is_allowed(service):
    folders = ROOT / "worker/src/aws", ROOT / "worker/src/families"
    source = "".join(path.read_text() for it in folders for path in it.rglob("*.rs"))
    methods = {name.replace("_", "") for name in re.findall(r"\.(\w+)\(\)", source)}

    made = {f"{service}:{name}" for name in operations(service) if name.lower() in methods}

    assert len(made) > 5
    assert made - IN_ACCOUNTS == set()


def test_a_call_is_judged_by_the_policy_of_its_own_role():
    def call(action, role):
        return Call(
            "1", "r", "iam", action, "POST", "", "key", None, False, role=role, session="tfleet"
        )

    allowed = [call("CreateUser", "tfleet"), call("GetUser", "tfleet-read")]
    others = [call("CreateUser", "tfleet-read"), call("CreateAccountAlias", "tfleet")]

    assert (refused(allowed), len(refused(others))) == (set(), 2)
    assert "iam:CreateUser" in unused([]) - unused(allowed)


def test_pod_identity_s_session_tags_pass_and_every_partition_is_covered():
    for policy in ("worker", "account-trust"):
        assert {"sts:AssumeRole", "sts:TagSession"} <= actions(policy)
    resources = [it.get("Resource", "") for policy in POLICIES.values() for it in policy]
    assert "arn:aws:" not in str(resources)
