"""A folder as the whole of a set, and the review that ties an apply to a plan."""

import yaml

from harness.api import grant, token_of
from harness.modules import ECHO, module, output_of, write_files
from harness.reloading import Reloading
from harness.resources import group, put_event, record, user, zone
from harness.waiting import wait_until


def folder_of(fleet, *resources, name="files"):
    """Each resource is in a file that is named after its place in the list."""
    folder = fleet.folder / name
    for path in folder.glob("*.yaml"):
        path.unlink()
    return write_files(folder, {f"{n}.yaml": yaml.safe_dump(it) for n, it in enumerate(resources)})


def sender(fleet, url, name):
    env = {"TFLEET_API_URL": url, "TFLEET_API_TOKEN": token_of(name)}
    return lambda *arguments: fleet.tfleet("submit", *arguments, env=env)


def zones(account):
    return {it["Name"].split(".")[0] for it in account.route53.list_hosted_zones()["HostedZones"]}


def named(names, **more):
    return [zone(f"{name}.example", **more) for name in names]


def test_a_set_deletes_what_it_has_lost_and_nothing_of_anyone_else(fleet):
    fleet.set_deletion("allow")
    fleet.configure(worker={"upkeep": "100ms"})
    for name, role in [("a", "publisher"), ("b", "publisher"), ("reader", "viewer")]:
        grant(fleet, f"token:{name}", role)
    url = fleet.url(fleet.dispatcher())
    fleet.worker()

    def sync(who, name, names, *flags):
        files = folder_of(fleet, *named(names))
        return sender(fleet, url, who)("--sync", name, files, "--json", *flags)

    assert sync("a", "one", "abc").code == sync("b", "two", "x").code == 0
    assert sender(fleet, url, "b")(fleet.write(*named("y"))).code == 0
    moved = sync("a", "one", "cba")
    assert (moved.code, moved.lines) == (0, [])
    for who, name, names, why in [
        ("b", "one", "a", "belongs to token:a"),
        ("a", "one", "abcx", "belongs to the set two"),
        ("a", "one", "abcy", "was sent by b"),
        ("reader", "three", "y", "would need the role"),
        ("a", "one", "", "the folder has no"),
    ]:
        refused = sync(who, name, names)
        assert (refused.code, why in refused.stderr) == (2, True), refused
    assert sync("a", "one", "abcx", "--take-over").lines == []
    assert sync("b", "two", "z").statuses == {"prod/route53/z.example": "applied"}

    fleet.redis.client.flushall()
    assert sync("a", "one", "ab", "--dry-run").statuses.keys() == {
        "prod/route53/c.example",
        "prod/route53/x.example",
    }
    assert zones(fleet.prod) == set("abcxyz")
    assert sync("a", "one", "ab").code == 0
    assert zones(fleet.prod) == set("abyz")
    assert ("a", "delete") in fleet.history()


def test_a_large_loss_stays_held_and_a_set_in_parts_deletes_nothing_until_it_is_whole(fleet):
    fleet.set_deletion("allow")
    fleet.up()

    def sync(names):
        return fleet.tfleet("submit", "--sync", "a", folder_of(fleet, *named(names)), "--json")

    def part(number, names):
        part = {"id": "first", "number": number, "of": 2}
        event = put_event(*named(names)) | {"source": "tfleet-cli", "sync": "a", "part": part}
        return fleet.client.send(event)

    assert sync("abcdefghij").code == 0
    for _ in range(2):
        held = sync("abcdefg")
        assert [it["reason"] for it in held.lines] == ["large_change"] * 3
    assert fleet.tfleet("reject", held.lines[0]["change_id"]).code == 0
    assert sync("abcdefg").lines == []

    assert part(2, "def").accepted()["answer"]["set"]["missing_parts"] == [1]
    assert zones(fleet.prod) == set("abcdefghij")
    assert part(1, "abc").statuses() == {"prod/route53/g.example": "applied"}
    assert zones(fleet.prod) == set("abcdefhij")


def test_a_set_of_several_events_is_planned_as_one(fleet):
    fleet.up()
    large = [module(f"m{n}", "#" * 900_000) for n in range(3)]

    planned = fleet.tfleet("submit", "--sync", "a", folder_of(fleet, *large), "--json", "--dry-run")

    assert planned.statuses.keys() == {f"prod/module/m{n}" for n in range(3)}, planned
    assert len({it["change_id"] for it in planned.lines}) == 1
    assert fleet.redis.client.keys("*:parts:*") == []


def test_a_selector_goes_from_a_set_with_the_copies_that_it_has_made_since(fleet):
    fleet.set_deletion("allow")
    fleet.configure(accounts={name: {"labels": {"env": name}} for name in fleet.accounts})
    services = Reloading(fleet)

    def sync(*envs):
        selecting = {"kind": "route53_zone", "name": "s.example", "spec": {"records": []}}
        listed = [selecting | {"accounts": {"env": list(envs)}}] if envs else []
        files = folder_of(fleet, *named("k"), *listed)
        outcome = fleet.tfleet("submit", "--sync", "a", files, "--json")
        assert outcome.code == 0, outcome
        return {it["account"] for it in outcome.lines if it["stack"] == "route53/s.example"}

    assert sync("dev") == {"dev"}
    assert sync("dev", "prod") == {"prod"}
    assert sync("prod") == {"dev"}
    # The set still knows its selector after someone has sent that file without --sync.
    same = {"kind": "route53_zone", "name": "s.example", "spec": {"records": []}}
    assert fleet.submit(same | {"accounts": {"env": ["prod"]}}).code == 0
    fleet.configure(accounts={"staging": {"labels": {"env": "prod"}}})
    services.reload()
    wait_until(lambda: zones(fleet.staging), "the selector to reach staging")
    assert sync() == {"prod", "staging"}
    assert [zones(it) for it in (fleet.prod, fleet.staging, fleet.dev)] == [{"k"}, set(), set()]
    assert fleet.redis.client.hget("tfleet:1:durable:selectors", "route53_zone/s.example").endswith(
        "null"
    )


def test_a_review_approves_its_own_plans_and_holds_any_other(fleet):
    fleet.configure(accounts={name: {"approval": "changes"} for name in fleet.accounts})
    grant(fleet, "token:publisher", "publisher")
    grant(fleet, "token:admin", "admin")
    url = fleet.url(fleet.dispatcher())
    fleet.worker()
    publisher, admin = (sender(fleet, url, it) for it in ("publisher", "admin"))
    review = fleet.folder / "review.json"

    def files(address):
        own = zone("a.example", record("www", "A", address), account="dev")
        return fleet.write(own, zone("b.example"), group("readers"), user("ann"))

    def reasons(outcome):
        return [it["reason"] for it in sorted(outcome.lines, key=lambda it: it["stack"])]

    shown = publisher(files("192.0.2.1"), "--dry-run", "--out", review, "--markdown")
    assert "create in 2 accounts: 3 stacks planned" in shown.stdout, shown
    held = publisher(files("192.0.2.1"), "--reviewed", review, "--json")
    assert reasons(held) == ["change_needs_approval"] * 3
    comment = fleet.tfleet("plan", held.lines[0]["change_id"], "--markdown").stdout
    assert comment.count("To proceed: `tfleet approve") == 3

    applied = admin(files("192.0.2.2"), "--reviewed", review, "--json")
    assert reasons(applied) == ["applied", "differs_from_review", "applied"]
    assert (fleet.prod.users(), zones(fleet.dev)) == ({"ann"}, set())
    assert ("admin", "approve") in fleet.history()

    # The review has been used, so it does not approve the same creation a second time.
    fleet.prod.iam.delete_user(UserName="ann")
    env = {"TFLEET_API_URL": url, "TFLEET_API_TOKEN": token_of("admin")}
    repair = fleet.tfleet("reconcile", "prod/iam", "--repair", "--json", env=env)
    assert repair.result["reason"] == "change_needs_approval"


def test_a_module_is_sent_as_its_files_and_a_planner_s_code_gets_no_secret(fleet):
    fleet.configure(modules={"allowed_senders": ["token:plan", "token:merge"]})
    fleet.configure(accounts={"prod": {"plan_role": f"{fleet.prod.role}-read"}})
    for name, role in [("plan", "planner"), ("merge", "admin"), ("other", "publisher")]:
        grant(fleet, f"token:{name}", role)
    url = fleet.url(fleet.dispatcher())
    fleet.worker()
    plan, merge, other = (sender(fleet, url, it) for it in ("plan", "merge", "other"))
    app = """module "shared" { source = "../shared" }
    output "value" { value = module.shared.value }
    output "password" {
      value     = "hunter2"
      sensitive = true
    }"""
    write_files(fleet.folder / "modules", {"app/main.tf": app, "shared/main.tf": ECHO})
    first, review = module("app", source="../modules/app"), fleet.folder / "review.json"

    def send(who, *resources, flags=("--dry-run", "--send-modules")):
        outcome = who(folder_of(fleet, *resources), "--json", *flags)
        assert outcome.lines, outcome
        return {f"{it['account']}/{it['stack'][7:]}": it for it in outcome.lines}

    assert send(other, first)["prod/app"]["reason"] == "source_not_allowed"
    send(plan, first, flags=["--sync", "a", "--dry-run", "--out", review])
    applied = send(merge, first, flags=["--sync", "a", "--reviewed", review])["prod/app"]
    assert (applied["status"], applied["outputs"]) == ("applied", {"value": "default"})

    def taking(name, origin):
        return module(name, source="../modules/shared", variables_from={"value": origin})

    planned = send(
        plan,
        taking("plain", output_of("app")),
        taking("secret", output_of("app", "password")),
        taking("stored", {"consul": "a", "sensitive": False}),
        module("app", account="dev", source="../modules/app"),
    )
    assert {name: it["reason"] for name, it in planned.items()} == {
        "prod/plain": "dry_run",
        "prod/secret": "secret_not_allowed",
        "prod/stored": "secret_not_allowed",
        "dev/app": "not_confined",
    }
