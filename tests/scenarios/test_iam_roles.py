"""Roles and managed policies, and the account's rules that they cannot get round."""

import json

from harness.resources import group, policy, role
from harness.results import actions, applies, assert_nothing_to_do
from harness.specs import DOCUMENT, prod_user, retired_key, with_spec
from scenarios.checks import verdict

OUTSIDER = {"AWS": "arn:aws:iam::210987654321:root"}


def test_a_role_and_a_policy_are_made_changed_and_deleted_in_order(fleet):
    fleet.set_deletion("allow")
    fleet.configure(accounts={"prod": {"default_tags": {"owner": "platform"}}})
    fleet.up()
    prod, own = fleet.prod, {"iam_policy": "read-logs"}
    inline = [{"name": "own", "document": DOCUMENT}]
    deploy = role("deploy", managed_policies=["ReadOnlyAccess", own], policies=inline)
    deploy = with_spec(deploy, max_session="4h", permissions_boundary=own, tags={"a": "${b}"})

    early = fleet.client.put(deploy)
    assert verdict(early.result()) == ("waiting", "missing_dependency")
    made = applies(fleet, policy("read-logs"))
    assert early.result(final=True)["status"] == "applied"
    assert made["outputs"]["iam_policy/prod/read-logs"] == {"arn": prod.own_policy("read-logs")}
    assert prod.role_grants("deploy") == {"ReadOnlyAccess", "read-logs", "own"}
    assert prod.roles()["deploy"]["MaxSessionDuration"] == 14_400

    for number in range(6):
        applies(fleet, last := policy("read-logs", f"logs:Get{number}"))
    versions = prod.iam.list_policy_versions(PolicyArn=prod.own_policy("read-logs"))["Versions"]
    assert len(versions) == 5
    assert_nothing_to_do(fleet, deploy, last)

    trusting = role("deploy", {"AWS": fleet.dev.id}, description="Deploys", managed_policies=[own])
    applies(fleet, trusting)
    applies(fleet, bounded := with_spec(trusting, permissions_boundary=own))
    assert_nothing_to_do(fleet, bounded)

    prod.iam.create_user(UserName="by-hand", PermissionsBoundary=prod.own_policy("read-logs"))
    prod.iam.create_instance_profile(InstanceProfileName="web")
    prod.iam.add_role_to_instance_profile(InstanceProfileName="web", RoleName="deploy")
    deletion = fleet.client.delete("iam_policy", "read-logs", "prod")
    assert verdict(deletion.result()) == ("waiting", "has_dependants")
    gone = fleet.client.delete("iam_role", "deploy", "prod").result()
    assert actions(gone)['aws_iam_instance_profile_role.deploy["web"]'] == "delete"
    assert (prod.roles(), prod.policies()) == ({}, {"read-logs"})

    prod.iam.delete_user(UserName="by-hand")
    applies(fleet, group("any-change"))
    assert (deletion.result(final=True)["status"], prod.policies()) == ("applied", set())


def test_a_role_s_arn_is_an_output_and_its_grant_can_have_expired(sandbox):
    expired = {"iam_policy": "p", "expires": "2020-01-01"}
    builder = role("builder", managed_policies=[expired, "SecurityAudit"])
    taken = {"arn": {"iam_role": "builder", "account": "prod", "output": "arn"}}
    deploy = role("deploy", {"AWS": {"variable": "arn"}}, account="dev", variables_from=taken)

    assert set(sandbox.run(deploy, builder, policy("p")).statuses.values()) == {"applied"}

    [statement] = sandbox.dev.roles()["deploy"]["AssumeRolePolicyDocument"]["Statement"]
    assert statement["Principal"] == {"AWS": sandbox.prod.roles()["builder"]["Arn"]}
    assert sandbox.prod.role_grants("builder") == {"SecurityAudit"}


def test_new_trust_in_an_outsider_needs_approval_whatever_the_account_allows(fleet):
    fleet.set_deletion("allow")
    fleet.up()

    held = fleet.client.put(vendor := role("vendor", OUTSIDER))
    assert verdict(held.result()) == ("awaiting_approval", "trust_needs_approval")
    assert fleet.prod.roles() == {}
    assert fleet.tfleet("approve", held.result()["plan_id"]).code == 0
    assert held.result(final=True)["status"] == "applied"
    applies(fleet, vendor := with_spec(vendor, tags={"team": "audit"}))

    inside = json.dumps(role("vendor")["spec"]["trust"])
    fleet.prod.iam.update_assume_role_policy(RoleName="vendor", PolicyDocument=inside)
    for widening in (vendor, role("vendor", "*")):
        result = fleet.client.put(widening).result()
        assert verdict(result) == ("awaiting_approval", "trust_needs_approval")


def test_what_tfleet_and_the_account_s_rules_rest_on_cannot_be_changed(fleet):
    prod, iam = fleet.prod, fleet.prod.iam
    for name in ("boundary", "mandatory", "tfleet-own"):
        iam.create_policy(PolicyName=name, PolicyDocument=json.dumps(DOCUMENT))
    trust = json.dumps(role("tfleet")["spec"]["trust"])
    iam.create_role(RoleName="tfleet", AssumeRolePolicyDocument=trust)
    iam.attach_role_policy(RoleName="tfleet", PolicyArn=prod.own_policy("tfleet-own"))
    rules = {
        "permissions_boundary": prod.own_policy("boundary"),
        "mandatory_policies": [prod.own_policy("mandatory"), prod.own_policy("not-made-yet")],
        "plan_role": f"{prod.role}-read",
    }
    fleet.configure(accounts={"prod": rules})
    fleet.up()
    since = fleet.cloud.mark()

    for resource in [
        role("TFLEET", adopt=True, managed_policies=["AdministratorAccess"]),
        role("tfleet-read"),
        *(
            policy(it, "*", adopt=True)
            for it in ("Boundary", "mandatory", "tfleet-own", "not-made-yet")
        ),
    ]:
        assert verdict(fleet.client.put(resource).result()) == ("blocked", "protected"), resource
        fleet.client.delete(resource["kind"], resource["name"], "prod").result()
    assert [it.action for it in fleet.calls(since=since, service="iam") if it.writes] == []

    assert fleet.client.put(role("app", permissions_boundary="AdministratorAccess")).rejected()
    applies(fleet, role("app"))
    boundary = iam.get_role(RoleName="app")["Role"]["PermissionsBoundary"]
    assert boundary["PermissionsBoundaryArn"] == prod.own_policy("boundary")


def test_a_policy_is_not_deleted_while_the_end_of_its_use_awaits_approval(sandbox):
    ann = prod_user("ann", managed_policies=[{"iam_policy": "p"}])
    assert sandbox.run(ann, policy("p")).result["status"] == "applied"

    held = sandbox.run(prod_user("ann"), flags=["--prune"]).result
    assert (held["status"], len(held["held"])) == ("awaiting_approval", 2)

    done = sandbox.run(prod_user("ann"), flags=["--prune", "--allow-deletion"]).result
    assert (done["status"], sandbox.prod.policies()) == ("applied", set())


def test_what_was_adopted_is_made_again_with_its_path_and_its_boundary(sandbox):
    prod, iam, document = sandbox.prod, sandbox.prod.iam, json.dumps(DOCUMENT)
    boundary, own = (
        iam.create_policy(PolicyName=name, Path="/x/", PolicyDocument=document)["Policy"]["Arn"]
        for name in "bq"
    )
    resources = [
        policy("q", adopt=True),
        role("r", adopt=True, managed_policies=[{"iam_policy": "q"}]),
    ]
    trust = json.dumps(resources[1]["spec"]["trust"])
    iam.create_role(
        RoleName="r", Path="/team/", PermissionsBoundary=boundary, AssumeRolePolicyDocument=trust
    )
    assert sandbox.run(*resources).code == 0
    iam.detach_role_policy(RoleName="r", PolicyArn=own)
    iam.delete_role(RoleName="r")
    iam.delete_policy(PolicyArn=own)

    assert sandbox.run(*resources).result["status"] == "applied"

    made = iam.get_role(RoleName="r")["Role"]
    assert (made["Path"], made["PermissionsBoundary"]["PermissionsBoundaryArn"]) == (
        "/team/",
        boundary,
    )
    assert prod.iam.get_policy(PolicyArn=own)["Policy"]["AttachmentCount"] == 1


def test_the_worker_s_own_user_keeps_its_key_and_its_groups(sandbox):
    prod = sandbox.prod
    sandbox.env |= sandbox.cloud.environment(prod.id)
    sandbox.configure(accounts={"prod": {"assume_role": None}})
    assert sandbox.run(group("ops")).code == 0
    own = prod.iam.create_user(UserName="moto")["User"]["UserName"]
    prod.iam.add_user_to_group(GroupName="ops", UserName=own)
    key = prod.iam.create_access_key(UserName=own)["AccessKey"]["AccessKeyId"]

    for resource in (group("ops", managed_policies=["ReadOnlyAccess"]), retired_key(key)):
        assert sandbox.run(resource).result["reason"] == "protected"


def test_nothing_undeclared_is_taken_from_a_role_that_has_become_tfleet_s_own(fleet):
    prod, processes = fleet.prod, fleet.up()
    applies(fleet, reader := role("tfleet-read"))
    prod.iam.attach_role_policy(
        RoleName="tfleet-read", PolicyArn=prod.managed_policy("ReadOnlyAccess")
    )
    fleet.configure(accounts={"prod": {"plan_role": f"{prod.role}-read", "deletion": "allow"}})
    for process in processes:
        process.close()
    fleet.up()

    result = fleet.client.put(with_spec(reader, undeclared="delete")).result()

    assert result["reason"] == "protected", result
