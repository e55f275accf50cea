"""What was made by hand is exported, and sending the export only imports it."""

import json

import pytest
import yaml

from harness import by_hand
from harness.network import Gateway, Vpc
from harness.resources import role, user
from harness.specs import DOCUMENT, attachment
from scenarios.checks import changes

TRUST = json.dumps(role("any", {"AWS": "arn:aws:iam::210987654321:root"})["spec"]["trust"])


def make_account(account, users, roles, policies):
    iam, document = account.iam, json.dumps(DOCUMENT)
    made = [
        iam.create_policy(
            PolicyName=f"P{n}", Path="/team/", Description="d", PolicyDocument=document
        )
        for n in range(policies)
    ]
    arns = [it["Policy"]["Arn"] for it in made]
    iam.create_group(GroupName="Ops", Path="/teams/")
    iam.attach_group_policy(
        GroupName="Ops", PolicyArn=account.managed_policy("job-function/Billing")
    )
    for n in range(users):
        tags = [{"Key": "team", "Value": "dns"}, {"Key": "account", "Value": account.name}]
        iam.create_user(UserName=f"User{n}", Tags=tags, PermissionsBoundary=arns[0])
        iam.add_user_to_group(GroupName="Ops", UserName=f"User{n}")
        iam.attach_user_policy(UserName=f"User{n}", PolicyArn=arns[n % policies])
    for n in range(roles):
        settings = {"Path": "/service-role/", "Description": "By hand", "MaxSessionDuration": 7200}
        iam.create_role(RoleName=f"Role{n}", AssumeRolePolicyDocument=TRUST, **settings)
        iam.attach_role_policy(RoleName=f"Role{n}", PolicyArn=arns[n % policies])
        iam.put_role_policy(RoleName=f"Role{n}", PolicyName="Own", PolicyDocument=document)
    by_hand.inline_policy(account, "User0")


def adopt(sandbox, *flags):
    """Exports, and applies the export. Gives the resources, and the warnings."""
    folder = sandbox.folder / "export"
    exported = sandbox.tfleet("export", *flags, "--out", folder)
    assert exported.code == 0, exported
    since = sandbox.cloud.mark()

    adopted = sandbox.tfleet("run", folder, "--json", timeout=900)

    assert adopted.code == 0, adopted
    assert {action for it in adopted.lines for action in changes(it)} == {"import"}, adopted.stdout
    assert [
        it.action for it in sandbox.calls(since=since, service="iam|ec2|ram") if it.writes
    ] == []
    resources = [
        yaml.safe_load(it.read_text()) for it in folder.iterdir() if "---" not in it.read_text()
    ]
    again = sandbox.tfleet("run", folder, "--json", timeout=900)
    assert set(again.statuses.values()) == {"unchanged"}, again
    return {(it["kind"], it["name"]): it["spec"] for it in resources}, exported.stderr


@pytest.mark.parametrize("sizes", [(6, 2, 2), pytest.param((200, 50, 20), marks=pytest.mark.soak)])
def test_an_account_s_iam_is_adopted_with_imports_only(sandbox, sizes):
    make_account(sandbox.prod, *sizes)
    make_account(sandbox.dev, 1, 0, 1)
    iam, key = sandbox.prod.iam, by_hand.access_key(sandbox.prod, "User1")
    iam.create_role(RoleName="tfleet", AssumeRolePolicyDocument=TRUST)
    iam.create_role(
        RoleName="Admin_1", Path="/aws-reserved/sso.amazonaws.com/", AssumeRolePolicyDocument=TRUST
    )
    iam.tag_user(UserName="User1", Tags=[{"Key": "tfleet:note", "Value": "reserved"}])

    found, warnings = adopt(sandbox, "--iam", "--account", "prod", "--account", "dev")

    both = found["iam_user", "User0"]
    assert ([it["account"] for it in both["access"]], both["tags"]) == (
        ["dev", "prod"],
        {"team": "dns"},
    )
    assert {name for kind, name in found if kind == "iam_role"} == {
        f"Role{n}" for n in range(sizes[1])
    }
    for named in (key, "role tfleet", "tfleet:note"):
        assert named in warnings


def test_attachments_are_adopted_with_imports_only(sandbox):
    gateway = Gateway.create(sandbox.prod)
    own, other = Vpc.create(sandbox.prod, "10.0.0.0/16"), Vpc.create(sandbox.dev, "10.1.0.0/16")
    sandbox.cloud.organize(sandbox.prod.id, sandbox.dev.id)
    sandbox.prod.ram.create_resource_share(
        name="hub", resourceArns=[gateway.arn], principals=[sandbox.dev.id]
    )
    first, second = own.attach(gateway), other.attach(gateway)
    ec2 = sandbox.prod.ec2
    ec2.accept_transit_gateway_vpc_attachment(TransitGatewayAttachmentId=second)
    ec2.create_tags(
        Resources=[first],
        Tags=[{"Key": "Name", "Value": "services"}, {"Key": "${a}", "Value": "b"}],
    )
    ec2.modify_transit_gateway_vpc_attachment(
        TransitGatewayAttachmentId=first, Options={"ApplianceModeSupport": "enable"}
    )
    other.add_table()
    for table, blocks in zip(
        other.routes(), (["10.0.0.0/8"], ["10.0.0.0/8", "192.0.2.0/24"]), strict=True
    ):
        for block in blocks:
            sandbox.dev.ec2.create_route(
                RouteTableId=table, DestinationCidrBlock=block, TransitGatewayId=gateway.id
            )
    peering = gateway.peer_with(Gateway.create(sandbox.prod.at("us-east-1")))

    found, warnings = adopt(sandbox, "--tgw", "--account", "prod")

    assert found.keys() == {("tgw_attachment", "services"), ("tgw_attachment", second)}
    assert found["tgw_attachment", second]["routes"] == ["10.0.0.0/8"]
    assert ("192.0.2.0/24" in warnings, peering in warnings) == (True, True)


def test_what_tfleet_manages_is_not_exported_and_its_name_is_not_used_again(sandbox):
    prod, folder = sandbox.prod, sandbox.folder / "export"
    gateway = Gateway.create(prod)
    made, adopted, by_hand = (Vpc.create(prod, f"10.{n}.0.0/16") for n in range(3))
    adopted.attach(gateway)
    prod.ec2.create_tags(
        Resources=[by_hand.attach(gateway)], Tags=[{"Key": "Name", "Value": "app"}]
    )
    prod.iam.create_user(UserName="bob")
    sandbox.dev.iam.create_user(UserName="ann")
    managed = [
        user("ann"),
        attachment("app", gateway, made),
        attachment("old", gateway, adopted, adopt=True),
    ]
    assert sandbox.run(*managed).code == 0

    assert sandbox.tfleet("export", "--iam", "--tgw", "--out", folder).code == 0

    names = sorted(yaml.safe_load(it.read_text())["name"] for it in folder.iterdir())
    assert [name.split("-")[0] for name in names] == ["bob", "tgw"]
    second = attachment("second", gateway, {"cidr": "10.1.0.0/16"}, adopt=True)
    assert "both claim" in sandbox.run(second).result["message"]
