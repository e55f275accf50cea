"""An account's rules hold for all of its users, whatever the events say."""

from harness.pgp import Keyring
from harness.resources import group, user
from harness.results import applies, assert_nothing_to_do
from harness.specs import DOCUMENT, attachment, prod_user, with_spec
from scenarios.checks import changes, verdict


def restart(fleet, services, **accounts):
    """A fleet reads its configuration when it starts."""
    for service in services:
        service.stop()
    fleet.configure(accounts=accounts)
    return [fleet.dispatcher(), fleet.worker()]


def test_mandatory_policies_a_boundary_and_default_tags_reach_old_users_and_new(enter, fleet):
    key = enter(Keyring(fleet.folder / "gnupg")).curve25519("bob").armoured
    ann = with_spec(prod_user("ann", permissions_boundary="PowerUserAccess"), tags={"team": "dns"})
    bob = prod_user("bob", key, console=True, managed_policies=["IAMUserChangePassword"])
    boundary = fleet.prod.managed_policy("PowerUserAccess")
    services = restart(fleet, [])
    applies(fleet, ann)
    assert fleet.prod.boundary("ann") == boundary
    rules = {
        "mandatory_policies": ["IAMUserChangePassword"],
        "permissions_boundary": "PowerUserAccess",
        "default_tags": {"team": "unknown", "cost": "shared"},
        "console_url": "https://sign-in.example.org/",
    }
    restart(fleet, services, prod=rules)

    [login] = applies(fleet, bob)["credentials"]

    assert login["console_url"] == rules["console_url"]
    for name, team in (("ann", "dns"), ("bob", "unknown")):
        assert fleet.prod.grants(name) == {"IAMUserChangePassword"}
        assert fleet.prod.boundary(name) == boundary
        assert fleet.prod.tags(name) == {"team": team, "cost": "shared"}
    for access, path in [
        ({"permissions_boundary": "AdministratorAccess"}, "permissions_boundary"),
        ({"managed_policies": [f"Policy{number}" for number in range(20)]}, "managed_policies"),
    ]:
        [error] = fleet.client.put(prod_user("cat", **access)).rejected()["errors"]
        assert error["path"].startswith(f"/spec/access/0/{path}"), error
    assert_nothing_to_do(fleet, ann, bob)


def test_sso_takes_no_user_and_a_disabled_kind_is_left_alone_until_it_is_enabled(fleet):
    services = restart(fleet, [])
    fleet.client.put(user("ann", "prod", "dev"), user("bob", "prod")).results()
    disabled = {"disabled_kinds": ["iam_user", "tgw_attachment"], "deletion": "allow"}
    services = restart(fleet, services, prod=disabled, dev={"sso": True, "deletion": "allow"})
    cat = user("cat", "prod", "staging", "dev")

    results = fleet.client.put(cat).results()
    removal = fleet.client.delete("iam_user", "bob").result()
    network = fleet.client.put(attachment("app", {"tags": {}}, {"cidr": "10.1.0.0/16"})).result()

    assert {stack: verdict(result) for stack, result in results.items()} == {
        "prod/iam": ("blocked", "kind_disabled"),
        "staging/iam": ("applied", "applied"),
        "dev/iam": ("blocked", "sso_only"),
    }
    assert verdict(removal) == verdict(network) == ("blocked", "kind_disabled")
    assert changes(applies(fleet, group("readers"))) == {"create": 1}
    assert changes(applies(fleet, group("readers", "dev"))) == {"create": 1}
    assert (fleet.prod.users(), fleet.dev.users()) == ({"ann", "bob"}, {"ann"})
    assert fleet.calls(service="ec2") == []

    assert fleet.client.put(user("ann", "prod")).statuses()["dev/iam"] == "applied"
    assert fleet.dev.users() == set()

    restart(fleet, services, prod={"disabled_kinds": ["tgw_attachment"], "deletion": "approve"})
    fleet.client.put(group("readers")).result()
    assert fleet.prod.users() == {"ann", "bob", "cat"}
    assert fleet.tfleet("approve", fleet.status()["prod/iam"]["plan_id"]).code == 0
    fleet.client.wait_until(lambda: fleet.prod.users() == {"ann", "cat"}, "bob's removal")
    assert_nothing_to_do(fleet, user("ann"), group("readers"))


def test_govcloud_users_get_its_policies_and_its_console(enter, sandbox):
    key = enter(Keyring(sandbox.folder / "gnupg")).curve25519("ann").armoured
    gov = sandbox.prod.at("us-gov-west-1")
    rules = {"mandatory_policies": ["SecurityAudit"], "permissions_boundary": "PowerUserAccess"}
    sandbox.configure(accounts={"prod": {"region": gov.region, "assume_role": gov.role, **rules}})
    ann = prod_user("ann", key, console=True)

    [login] = sandbox.run(ann).result["credentials"]

    assert login["console_url"] == f"https://{gov.id}.signin.amazonaws-us-gov.com/console"
    assert gov.grants("ann") == {"SecurityAudit", "IAMUserChangePassword"}
    assert gov.boundary("ann") == "arn:aws-us-gov:iam::aws:policy/PowerUserAccess"
    sandbox.assert_converged(ann)


def test_intake_refuses_what_iam_would(fleet):
    def with_policy(document):
        return prod_user("ann", policies=[{"name": "own", "document": document}])

    [statement] = DOCUMENT["Statement"]
    fleet.dispatcher()

    for resources, path in [
        ([user("two words")], "/name"),
        ([user("a" * 65)], "/name"),
        ([group("a/b")], "/name"),
        ([user("ann"), user("Ann")], "/1"),
        ([user("ann", tags={f"tag{number}": "" for number in range(51)})], "/spec/tags"),
        ([prod_user("ann", groups=[f"g{number}" for number in range(11)])], "/spec/access/0"),
        ([prod_user("ann", access_keys=["a", "b", "c"])], "/spec"),
        ([prod_user("ann", expires="tomorrow")], "/spec/access/0/expires"),
        ([prod_user("ann", expires="2099-01-01T00:00:00")], "/spec/access/0/expires"),
        ([with_policy(DOCUMENT | {"Statement": [statement] * 50})], "/spec/access/0/policies"),
        ([with_policy({"Version": "2012-10-17"})], "/spec/access/0/policies/0/document"),
        (
            [with_policy(DOCUMENT | {"Statement": [statement | {"Effect": "Maybe"}]})],
            "/spec/access/0/policies/0/document",
        ),
    ]:
        errors = fleet.client.put(*resources).rejected()["errors"]
        assert all(error["path"].startswith(path) for error in errors), errors

    assert fleet.status() == {}
