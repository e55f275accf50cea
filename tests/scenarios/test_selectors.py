"""A resource with `accounts` follows the accounts' labels."""

import json

import pytest

from harness.api import grant
from harness.modules import ECHO, allow_modules, module, output_of
from harness.reloading import Reloading
from harness.resources import command_event, delete_event, put_event, user
from harness.waiting import wait_until
from scenarios.checks import verdict

LIVE = {"env": ["live", "qa"]}
READERS = {"kind": "iam_group", "name": "readers", "accounts": LIVE, "revision": 3}
ANN = user("ann", {"accounts": LIVE, "groups": ["readers"]}, revision=3)


def label(fleet, **envs):
    fleet.configure(accounts={name: {"labels": {"env": env}} for name, env in envs.items()})


def start(fleet):
    label(fleet, prod="live", staging="none", dev="none")
    fleet.configure(dispatcher={"sweep": "100ms"}, worker={"upkeep": "200ms"})
    return Reloading(fleet)


def unasked(fleet, results, stack, status):
    """Waits for a result of what a dispatcher has sent by itself."""

    def found():
        each = (it.json["data"] for it in results)
        return [
            it
            for it in each
            if it["event_id"].startswith("selectors-")
            and (f"{it['account']}/{it['stack']}", it["status"]) == (stack, status)
        ]

    return fleet.client.wait_until(found, f"{stack} to be {status} unasked")[-1]


def warnings(fleet):
    return fleet.client.ask("stack.list", scope="*").get("warnings", [])


def groups(account):
    return [it["GroupName"] for it in account.iam.list_groups()["Groups"]]


def test_an_account_gets_what_it_comes_to_match_and_loses_it_only_with_approval(fleet):
    fleet.set_deletion("allow")
    services, results = start(fleet), fleet.client.subscribe()
    assert fleet.submit(READERS, ANN).statuses == {"prod/iam": "applied"}
    calls_in_prod = len(fleet.calls(fleet.prod))

    label(fleet, staging="qa")
    services.reload()
    unasked(fleet, results, "staging/iam", "applied")
    assert (fleet.staging.users(), groups(fleet.staging)) == ({"ann"}, ["readers"])
    assert len(fleet.calls(fleet.prod)) == calls_in_prod

    label(fleet, prod="none")
    services.reload()
    held = unasked(fleet, results, "prod/iam", "awaiting_approval")
    assert "no longer matches" in held["message"]

    # The same revision can be sent again, and that is no way round the approval.
    again = fleet.submit(READERS, ANN)
    assert again.statuses == {"prod/iam": "awaiting_approval", "staging/iam": "unchanged"}
    assert fleet.prod.users() == {"ann"}

    label(fleet, prod="live")
    services.reload()
    wait_until(lambda: not fleet.status()["prod/iam"].get("plan_id"), "the removal to be withdrawn")
    assert (fleet.prod.users(), groups(fleet.prod)) == ({"ann"}, ["readers"])


def test_a_new_account_waits_for_its_role_and_is_served_although_redis_was_emptied(fleet):
    fleet.configure(worker={"retry_initial": "100ms", "retry_max": "500ms"})
    services, results = start(fleet), fleet.client.subscribe()
    assert fleet.submit(READERS).code == 0
    fleet.redis.client.flushall()

    [lab] = fleet.add_accounts("lab", labels={"env": "qa"})
    with fleet.rule("deny", action="AssumeRole"):
        services.reload()
        assert unasked(fleet, results, "lab/iam", "waiting")["reason"] == "bad_credentials"
        fleet.redis.client.flushall()

    unasked(fleet, results, "lab/iam", "applied")
    assert groups(lab) == ["readers"]


def test_a_selector_reaches_only_where_its_sender_may_publish_today(fleet):
    grant(fleet, "token:team", "publisher", accounts=["prod", "staging"])
    grant(fleet, "token:sre", "admin")
    fleet.configure(access={"open_amqp": True})
    services, results = start(fleet), fleet.client.subscribe()
    assert services.api.signed("team").result(put_event(READERS))["status"] == "applied"

    label(fleet, dev="qa", staging="qa")
    services.reload()

    unasked(fleet, results, "staging/iam", "applied")
    [warning] = warnings(fleet)
    assert warning.startswith("the selector of iam_group/readers is not followed in dev: ")
    assert fleet.calls(fleet.dev) == []

    label(fleet, dev="lab")
    services.reload()
    wait_until(lambda: not warnings(fleet), "no warning")


def test_narrowing_holds_the_removal_and_a_deletion_ends_the_selector(fleet):
    fleet.set_deletion("allow")
    services, results = start(fleet), fleet.client.subscribe()
    label(fleet, staging="qa")
    services.reload()
    others = READERS | {"name": "others"}
    assert fleet.submit(READERS, others).code == 0

    narrower = fleet.client.put(READERS | {"except_accounts": {"env": "qa"}, "revision": 4})
    assert verdict(narrower.results()["staging/iam"]) == (
        "awaiting_approval",
        "deletion_needs_approval",
    )
    assert fleet.tfleet("approve", narrower.results()["staging/iam"]["group_id"]).code == 0
    assert narrower.statuses(final=True)["staging/iam"] == "applied"
    deleted = fleet.tfleet("delete", "iam_group", "readers", "--accounts", "all", "--json")
    assert deleted.statuses == {"prod/iam": "applied"}

    label(fleet, dev="live")
    services.reload()
    unasked(fleet, results, "dev/iam", "applied")
    assert [groups(it) for it in (fleet.prod, fleet.staging, fleet.dev)] == [["others"]] * 3


def test_an_account_that_stops_matching_a_deletion_gets_the_resource_again(fleet):
    fleet.set_deletion("allow")
    services, results = start(fleet), fleet.client.subscribe()
    label(fleet, staging="qa")
    services.reload()
    assert fleet.submit(READERS).code == 0
    assert fleet.tfleet("delete", "iam_group", "readers", "--accounts", "env=qa").code == 0

    label(fleet, staging="live")
    services.reload()

    unasked(fleet, results, "staging/iam", "applied")
    assert groups(fleet.staging) == ["readers"]


@pytest.mark.parametrize("accounts", ["all", "env=qa"])
def test_a_deletion_that_was_rejected_takes_nothing_more_and_leaves_a_warning(fleet, accounts):
    services = start(fleet)
    label(fleet, staging="qa")
    services.reload()
    assert fleet.submit(READERS).code == 0
    held = fleet.tfleet("delete", "iam_group", "readers", "--accounts", accounts, "--json").lines
    assert fleet.tfleet("reject", held[0]["change_id"]).code == 0

    label(fleet, prod="qa", dev="qa")
    services.reload()

    [warning] = wait_until(lambda: warnings(fleet), "a warning")
    assert "not followed in dev: its deletion was stopped" in warning
    wait_until(lambda: not any(it["plans"] for it in fleet.status().values()), "no held plan")


def test_a_deletion_takes_nothing_from_an_account_where_its_sender_may_not_publish(fleet):
    fleet.set_deletion("allow")
    grant(fleet, "token:team", "publisher", accounts=["staging"])
    grant(fleet, "token:sre", "admin")
    fleet.configure(access={"open_amqp": True})
    services = start(fleet)
    label(fleet, staging="qa")
    services.reload()
    assert fleet.submit(READERS).code == 0
    deletion = delete_event("iam_group", "readers")
    deletion["data"] = {"kind": "iam_group", "name": "readers", "accounts": {"env": "qa"}}
    assert services.api.signed("team").result(deletion)["status"] == "applied"

    label(fleet, prod="qa")
    services.reload()

    [warning] = wait_until(lambda: warnings(fleet), "a warning")
    assert "not followed in prod: the sender of its deletion may not" in warning
    assert fleet.status()["prod/iam"]["plans"] == []


@pytest.mark.parametrize("envs", [["qa"], ["none", "live"]])
def test_new_labels_do_not_send_again_a_version_that_was_cancelled(fleet, envs):
    allow_modules(fleet)
    services, results = start(fleet), fleet.client.subscribe()
    label(fleet, staging="qa")
    services.reload()

    def version(number):
        code = ECHO + 'variable "env" {}'
        spec = {"variables": {"value": number}, "variables_from": {"env": {"target": "labels.env"}}}
        return {"kind": "module", "name": "m", "accounts": LIVE} | {
            "spec": spec | {"files": {"main.tf": code}}
        }

    assert fleet.submit(version(1)).code == 0
    fleet.client.ask("stack.pause", scope="prod")
    assert fleet.client.put(version(2)).statuses()["staging/module/m"] == "applied"
    for command in ("stack.cancel", "stack.resume"):
        fleet.client.ask(command, scope="prod")

    for env in envs:
        label(fleet, prod=env)
        services.reload()
        if env == "none":
            unasked(fleet, results, "prod/module/m", "awaiting_approval")

    [warning] = wait_until(lambda: warnings(fleet), "a warning")
    assert "not followed in prod: this version was stopped" in warning
    assert fleet.state(fleet.prod, "module/m")["outputs"]["value"]["value"] == 1


def test_a_version_whose_rollout_was_abandoned_goes_to_no_new_account(fleet):
    fleet.configure(rollout={"size": 1, "wait": "1h"})
    services, results = start(fleet), fleet.client.subscribe()
    label(fleet, staging="qa")
    services.reload()
    sent = fleet.client.put(READERS)
    rollout = sent.accepted()["answer"]["rollout_id"]
    fleet.client.ask("rollout.abandon", rollout_id=rollout)
    fleet.client.send(put_event(READERS | {"name": "others"}) | {"immediate": True}).results()

    label(fleet, dev="qa")
    services.reload()

    unasked(fleet, results, "dev/iam", "applied")
    assert groups(fleet.dev) == ["others"]
    [warning] = warnings(fleet)
    assert "iam_group/readers is not followed in dev: this version was stopped" in warning


def test_a_removal_is_offered_although_the_narrowing_rollout_was_abandoned(fleet):
    fleet.configure(rollout={"size": 1, "wait": "1h"})
    services, results = start(fleet), fleet.client.subscribe()
    label(fleet, staging="qa")
    services.reload()
    fleet.client.send(put_event(READERS) | {"immediate": True}).results()

    narrower = fleet.client.put(READERS | {"except_accounts": {"env": "qa"}, "revision": 4})
    fleet.client.ask("rollout.abandon", rollout_id=narrower.accepted()["answer"]["rollout_id"])

    held = unasked(fleet, results, "staging/iam", "awaiting_approval")
    assert "no longer matches" in held["message"]


def test_a_module_has_a_stack_in_each_region_with_its_own_values(fleet):
    allow_modules(fleet)
    fleet.set_deletion("allow")
    fleet.configure(accounts={"prod": {"regions": ["eu-west-2", "us-east-1"]}})
    services, results = start(fleet), fleet.client.subscribe()
    code = (
        ECHO
        + """
    variable "env" {}
    resource "terraform_data" "where" {
      provisioner "local-exec" { command = "test $AWS_REGION = ${var.value}" }
    }
    output "env" { value = var.env }
    """
    )
    everywhere = {"kind": "module", "accounts": LIVE, "regions": "all"}
    own = {"value": {"target": "region"}, "env": {"target": "labels.env"}}
    base = everywhere | {
        "name": "base",
        "spec": {"files": {"main.tf": code}, "variables_from": own},
    }
    taken = {"value": output_of("base", region="same")}
    app = everywhere | {
        "name": "app",
        "spec": {"files": {"main.tf": ECHO}, "variables_from": taken},
    }

    sent = fleet.client.put(base, app).results(final=True)

    assert {stack: it["outputs"]["value"] for stack, it in sent.items()} == {
        f"prod/module/{name}/{region}": region
        for name in ("base", "app")
        for region in ("eu-west-2", "us-east-1")
    }
    assert json.loads(fleet.tfleet("state", "show", "prod/module/base/us-east-1").stdout)[
        "resources"
    ]
    label(fleet, prod="qa")
    services.reload()
    assert (
        unasked(fleet, results, "prod/module/base/us-east-1", "applied")["outputs"]["env"] == "qa"
    )

    deletion = command_event("resource.delete", kind="module", name="app", accounts=LIVE)
    assert fleet.client.send(deletion).statuses() == {
        "prod/module/app/eu-west-2": "applied",
        "prod/module/app/us-east-1": "applied",
    }


def test_a_module_that_gains_regions_is_not_made_a_second_time(sandbox):
    allow_modules(sandbox)
    assert sandbox.run(module("m", ECHO)).code == 0

    regional = sandbox.run(module("m", ECHO) | {"regions": ["eu-west-2", "us-east-1"]})

    assert [(it["stack"], it["reason"]) for it in regional.lines if it["status"] != "applied"] == [
        ("module/m/eu-west-2", "already_exists")
    ]


@pytest.mark.parametrize("flags", [[], ["--sync", "a"]])
def test_a_late_revision_reaches_no_account_and_replaces_no_selector(fleet, flags):
    label(fleet, prod="live", staging="qa", dev="none")
    services, results = Reloading(fleet), fleet.client.subscribe()
    assert (
        fleet.submit(READERS | {"accounts": {"env": "live"}, "revision": 5}, flags=flags).code == 0
    )

    late = fleet.submit(READERS | {"spec": {"managed_policies": ["ReadOnlyAccess"]}}, flags=flags)

    assert {it["status"] for it in late.lines if "status" in it} == {"superseded"}
    label(fleet, dev="live")
    services.reload()
    unasked(fleet, results, "dev/iam", "applied")
    attached = fleet.dev.iam.list_attached_group_policies(GroupName="readers")["AttachedPolicies"]
    assert (groups(fleet.staging), attached) == ([], [])


def test_an_undo_is_no_way_round_a_held_removal(fleet):
    fleet.set_deletion("allow")
    services, results = start(fleet), fleet.client.subscribe()
    label(fleet, staging="qa")
    services.reload()
    assert fleet.submit(user("ann", {"accounts": LIVE})).code == 0
    label(fleet, staging="none")
    services.reload()
    unasked(fleet, results, "staging/iam", "awaiting_approval")
    second = fleet.client.put(user("ann", {"accounts": LIVE}, tags={"team": "a"})).results()

    undone = fleet.client.command("change.undo", change_id=second["prod/iam"]["change_id"])

    assert undone.statuses() == {"prod/iam": "applied", "staging/iam": "awaiting_approval"}


def test_a_sync_is_no_way_round_a_removal_that_waits_for_a_rollout(fleet):
    fleet.set_deletion("allow")
    fleet.configure(rollout={"size": 1, "wait": "1h"})
    services = start(fleet)
    label(fleet, staging="qa", dev="qa")
    services.reload()

    def sync(revision, **attributes):
        event = put_event(READERS | {"revision": revision}) | {"sync": "a", **attributes}
        return fleet.client.send(event)

    sync(1, immediate=True).results()
    sync(2).accepted()
    label(fleet, staging="none")
    services.reload()

    assert sync(3, immediate=True).statuses()["staging/iam"] == "awaiting_approval"


def test_what_is_sent_before_the_ledger_is_rebuilt_loses_no_selector(fleet):
    label(fleet, prod="live", staging="qa", dev="none")
    dispatcher, worker = fleet.dispatcher(), fleet.worker()
    assert fleet.submit(READERS | {"accounts": {"env": "live"}}).code == 0
    for service in (worker, dispatcher):
        service.close()
    fleet.redis.client.flushall()
    label(fleet, dev="live")
    fleet.dispatcher()
    results = fleet.client.subscribe()

    deleted = fleet.tfleet("delete", "iam_group", "readers", "--accounts", "all")
    assert "rebuilt the ledger" in deleted.stderr
    fleet.client.put(READERS | {"accounts": {"env": "qa"}}).accepted()
    fleet.worker()

    unasked(fleet, results, "dev/iam", "applied")


def test_a_removal_that_redis_has_lost_is_offered_again(fleet):
    services, results = start(fleet), fleet.client.subscribe()
    label(fleet, staging="qa")
    services.reload()
    assert fleet.submit(READERS).code == 0
    fleet.client.ask("stack.pause", scope="staging")
    label(fleet, staging="none", dev="qa")
    services.reload()
    unasked(fleet, results, "dev/iam", "applied")

    fleet.redis.client.flushall()
    wait_until(lambda: "staging/iam" in fleet.status(), "a rebuild")
    fleet.client.ask("stack.resume", scope="staging")

    unasked(fleet, results, "staging/iam", "awaiting_approval")


@pytest.mark.parametrize("how", ["forgotten", "deleted by name"])
def test_new_labels_do_not_bring_back_a_copy_that_a_person_has_let_go(fleet, how):
    fleet.set_deletion("allow")
    services, results = start(fleet), fleet.client.subscribe()
    label(fleet, staging="qa")
    services.reload()
    readers = {key: it for key, it in READERS.items() if key != "revision"}
    delete = ["delete", "iam_group", "readers"]
    assert fleet.submit(readers).code == 0
    if how == "forgotten":
        assert fleet.tfleet(*delete, "--accounts", "env=qa", "--forget").code == 0
    else:
        assert fleet.tfleet(*delete, "--accounts", "env=qa").code == 0
        assert fleet.submit(readers).code == 0
        assert fleet.tfleet(*delete, "--account", "staging").code == 0

    label(fleet, staging="none", dev="live")
    services.reload()
    unasked(fleet, results, "dev/iam", "applied")
    assert fleet.submit(readers | {"name": "others"}).code == 0
    label(fleet, staging="live")
    services.reload()

    made = unasked(fleet, results, "staging/iam", "applied")["resources"]
    assert [it["address"] for it in made] == ["aws_iam_group.others"]


def test_a_deletion_passes_no_selector_s_revision_to_the_one_beside_it(fleet):
    label(fleet, prod="live", dev="dev")
    fleet.set_deletion("allow")
    fleet.up()

    def version(env, revision):
        return READERS | {"accounts": {"env": env}, "revision": revision}

    assert fleet.submit(version("live", 50), version("dev", 2)).code == 0
    assert fleet.tfleet("delete", "iam_group", "readers", "--accounts", "all").code == 0

    assert fleet.submit(version("dev", 3)).statuses == {"dev/iam": "applied"}
