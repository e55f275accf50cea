"""Finding a resource, reading it and its versions, and undoing a change."""

import json

from harness.api import Api, grant
from harness.pgp import Keyring
from harness.reloading import Reloading
from harness.resources import group, put_event, record, user, zone
from harness.results import applies
from scenarios.checks import assert_one_sentence


def www(address, *others, **spec):
    return zone("example.org", record("www", "A", address), *others, **spec)


def send(fleet, actor, *resources):
    sent = fleet.client.send(put_event(*resources) | {"actor": actor})
    return sent.result()


def test_a_wrong_address_is_found_explained_and_undone_in_three_commands(fleet):
    fleet.up()
    mail = record("mail", "A", "192.0.2.6")
    send(fleet, "pat", www("192.0.2.1", mail) | {"revision": 7})
    wrong = send(fleet, "sam", www("192.0.2.66", mail) | {"revision": 8})

    hit = fleet.tfleet("find", "192.0.2.66", "--json").result
    assert {
        key: hit[key] for key in ("account", "stack", "kind", "name", "address", "matched")
    } == {
        "account": "prod",
        "stack": "route53/example.org",
        "kind": "route53_zone",
        "name": "example.org",
        "address": "aws_route53_record.www_A",
        "matched": "192.0.2.66",
    }
    assert (hit["changed_by"], hit["change_id"]) == ("sam", wrong["change_id"])
    # An address is not a part of a longer one, and a record is told from its zone's last change.
    assert fleet.tfleet("find", "192.0.2.6", "--json").result["changed_by"] == "pat"
    assert fleet.tfleet("find", "WWW.Example.org.", "--json").result == hit | {
        "matched": "www.example.org."
    }
    assert fleet.tfleet("find", wrong["outputs"]["zone_id"], "--json").result["name"] == hit["name"]
    assert fleet.tfleet("find", "192.0.2.1").code == 1

    versions = fleet.tfleet("get", "route53_zone", "example.org", "--versions").stdout
    marked = [line.strip() for line in versions.split("create by")[0].splitlines()]
    assert [line[0] for line in marked if "www" in line] == ["-", "+"]
    assert f"update by sam  change {wrong['change_id']}" in versions

    dry = fleet.tfleet("undo", wrong["change_id"], "--dry-run")
    assert '["192.0.2.66"] → ["192.0.2.1"]' in dry.stdout, dry
    assert fleet.prod.values("example.org")["www.example.org", "A"] == ["192.0.2.66"]
    undone = fleet.tfleet("undo", wrong["change_id"], "--json", "--reason", "a typo")
    assert (undone.code, undone.result["status"]) == (0, "applied"), undone
    assert fleet.prod.values("example.org")["www.example.org", "A"] == ["192.0.2.1"]

    newest = fleet.tfleet("get", "route53_zone", "example.org", "--versions", "--json").lines[0]
    assert (newest["undoes"], newest["reason"]) == (wrong["change_id"], "a typo")
    assert_one_sentence(fleet.tfleet("undo", wrong["change_id"]), 2, "has changed since")
    file = fleet.folder / "got.yaml"
    file.write_text(fleet.tfleet("get", "route53_zone", "example.org").stdout)
    assert fleet.tfleet("submit", file, "--json").result["status"] == "unchanged"


def test_a_rejected_version_is_pending_and_is_never_what_an_undo_goes_back_to(fleet):
    fleet.up()
    mail = record("mail", "A", "192.0.2.6")
    applies(fleet, www("192.0.2.1", mail))
    held = fleet.client.put(www("192.0.2.1"))
    fleet.client.ask("plan.reject", plan_id=held.result()["plan_id"], reason="keep it")
    held.result(final=True)

    def shown():
        return fleet.client.ask("resource.show", kind="route53_zone", name="example.org")

    detail = shown()
    sizes = [len(it["spec"]["records"]) for it in (detail["active"], detail["pending"]["resource"])]
    assert (sizes, detail["stacks"][0]["state"]) == ([2, 1], "rejected")
    [decision] = detail["versions"][0]["decisions"]
    assert (decision["state"], decision["reason"]) == ("rejected", "keep it")
    assert fleet.tfleet("find", "mail.example.org").code == 0

    later = applies(fleet, www("192.0.2.2", mail))
    assert shown()["pending"] is None
    undone = fleet.client.command("change.undo", change_id=later["change_id"]).result()
    assert (undone["status"], undone["held"]) == ("applied", [])
    assert shown()["active"] == detail["active"]


def test_an_undo_deletes_what_was_created_under_the_guard_and_says_what_cannot_come_back(fleet):
    fleet.up()
    first = applies(fleet, www("192.0.2.1"))
    both = fleet.client.put(www("192.0.2.2"), zone("example.com")).results()
    change_id = both["prod/route53/example.com"]["change_id"]

    undoing = fleet.client.command("change.undo", change_id=change_id)
    assert undoing.statuses() == {
        "prod/route53/example.org": "applied",
        "prod/route53/example.com": "awaiting_approval",
    }
    held = undoing.results()["prod/route53/example.com"]
    approved = fleet.tfleet("approve", held["plan_id"], "--wait")
    assert (approved.code, fleet.prod.zones()) == (0, ["example.org"]), approved

    back = fleet.client.ask("change.show_undo", change_id=held["change_id"])
    assert [it["action"] for it in back["resources"]] == ["create", "update"]
    assert "name servers" in " ".join(back["warnings"])
    # The zone is as the first change left it, whatever has happened in between.
    assert fleet.client.ask("change.show_undo", change_id=first["change_id"])["refusal"] is None


def test_a_caller_finds_reads_and_undoes_only_what_its_grants_cover(fleet):
    grant(fleet, "token:all", "admin")
    grant(fleet, "token:dev", "publisher", accounts=["dev"])
    grant(fleet, "token:viewer", "viewer")
    api = Api(fleet.url(fleet.dispatcher()))
    admin, dev, viewer = (api.signed(it) for it in ("all", "dev", "viewer"))

    def put(*resources):
        return admin.post("events", put_event(*resources)).ok["change_id"]

    put(user("ann", "dev", "prod"), group("hidden"))
    only_prod = put(user("ann", "dev", {"account": "prod", "groups": ["hidden"]}))

    assert [it["account"] for it in dev.get("search", q="ann").ok["items"]] == ["dev"]
    assert dev.get("search", q="hidden").ok["items"] == []
    dev.get("resources/iam_group/hidden", account="prod").problem(404)
    ann = dev.get("resources/iam_user/ann").ok
    assert (len(ann["versions"]), "prod" in json.dumps(ann)) == (1, False)

    assert "hidden" not in dev.get("undo", change_id=only_prod).body.decode()
    assert "publisher" in viewer.get("undo", change_id=only_prod).ok["refusal"]
    viewer.post("undo", {"change_id": only_prod}).problem(403)
    assert dev.post("undo", {"change_id": only_prod}).status in (403, 404)
    assert admin.post("undo", {"change_id": only_prod}).status == 202
    assert viewer.get("search", q="hidden").ok["items"][0]["kind"] == "iam_group"


def test_a_secret_is_neither_found_nor_shown_and_its_mask_cannot_be_sent(fleet):
    fleet.configure(modules={"allow_inline": True})
    fleet.up()
    code = 'variable "size" {}\nvariable "password" { sensitive = true }'

    def module(size, password):
        variables = {"size": size, "password": password}
        spec = {"files": {"main.tf": code}, "variables": variables, "environment": {"A": password}}
        return {"kind": "module", "name": "app", "account": "prod", "spec": spec}

    for version in (module("small", "s3cret-one"), module("large", "s3cret-two")):
        changed = fleet.client.put(version).result(final=True)

    assert fleet.tfleet("find", "s3cret").code == 1
    assert fleet.tfleet("find", "large", "--json").result["name"] == "app"
    got, versions = (fleet.tfleet("get", "module", "app", *it) for it in ([], ["--versions"]))
    undo = fleet.client.ask("change.show_undo", change_id=changed["change_id"])
    assert "small" in versions.stdout
    assert "s3cret" not in f"{got}{versions}{undo}"
    file = fleet.folder / "got.yaml"
    file.write_text(got.stdout)
    refused = fleet.tfleet("submit", file)
    assert (refused.code, refused.stderr.count("masked value")) == (2, 2), refused


def test_undoing_a_change_puts_the_earlier_selector_back(fleet):
    rings = {"dev": "a", "staging": "b", "prod": "b"}
    fleet.configure(accounts={name: {"labels": {"ring": it}} for name, it in rings.items()})
    services = Reloading(fleet)

    def zones(ring, address):
        return {k: v for k, v in www(address).items() if k != "account"} | {
            "accounts": {"ring": ring}
        }

    fleet.client.put(zones("a", "192.0.2.1")).results()
    [wide, *_] = fleet.client.put(zones(["a", "b"], "192.0.2.2")).results().values()

    assert fleet.client.command("change.undo", change_id=wide["change_id"]).statuses() == {
        "dev/route53/example.org": "applied",
        "staging/route53/example.org": "awaiting_approval",
        "prod/route53/example.org": "awaiting_approval",
    }
    [new] = fleet.add_accounts("new")
    fleet.configure(accounts={"new": {"labels": {"ring": "a"}}})
    services.reload()
    fleet.client.wait_until(new.zones, "the new account to get the zone")
    fleet.client.wait_until(lambda: ("www.example.org", "A") in new.values("example.org"), "www")
    assert new.values("example.org")["www.example.org", "A"] == ["192.0.2.1"]


def test_an_undo_keeps_a_users_keys_and_is_refused_after_a_forget(fleet, enter):
    fleet.up()
    pgp_key = enter(Keyring(fleet.folder / "gnupg")).curve25519("ann").base64

    def ann(team):
        keyed = {"account": "dev", "access_keys": ["cli"]}
        plain = user("ann", keyed, "prod", tags={"team": team})
        return plain | {"spec": plain["spec"] | {"pgp_key": pgp_key}}

    fleet.client.put(ann("a")).results()
    [moved, _] = fleet.client.put(ann("b")).results().values()
    undone = fleet.client.command("change.undo", change_id=moved["change_id"]).results()
    assert [(it["status"], it["held"]) for it in undone.values()] == [("applied", [])] * 2
    assert "pgp_key" in fleet.tfleet("get", "iam_user", "ann").stdout

    held = fleet.tfleet("delete", "iam_user", "ann", "--json").lines[0]
    assert fleet.tfleet("delete", "iam_user", "ann", "--forget").code == 3
    assert_one_sentence(fleet.tfleet("undo", held["change_id"]), 2, "has changed since")


def test_the_selector_of_a_rejected_undo_goes_to_no_further_account(fleet):
    fleet.configure(accounts={"dev": {"labels": {"ring": "a"}}})
    fleet.up()
    selecting = {"kind": "route53_zone", "name": "example.org", "accounts": {"ring": "a"}}
    applies(fleet, selecting | {"spec": {"records": []}})
    added = applies(fleet, selecting | {"spec": www("192.0.2.1")["spec"]})

    held = fleet.client.command("change.undo", change_id=added["change_id"]).result()
    fleet.client.ask("plan.reject", plan_id=held["plan_id"])

    def stored():
        return fleet.redis.client.hget("tfleet:1:durable:selectors", "route53_zone/example.org")

    fleet.client.wait_until(lambda: '"proof":"stopped"' in stored(), "the selector to stop")
