"""A change to many accounts is applied in waves, and halts at a failure."""

from harness.resources import group, put_event, user
from harness.results import assert_nothing_to_do
from scenarios.checks import assert_one_sentence, verdict

WAVES = [{"ring": "canary"}]


def everywhere(name, **tags):
    return user(name, {"accounts": {"env": "live"}}, tags=tags)


def label(fleet, wait="0s"):
    """`dev` is the canary for `staging` and `prod`."""
    live = {"labels": {"env": "live"}}
    canary = {"labels": {"env": "live", "ring": "canary"}}
    fleet.configure(
        accounts={"dev": canary, "staging": live, "prod": live},
        rollout={"waves": WAVES, "wait": wait},
        dispatcher={"sweep": "250ms"},
    )


def test_a_rollout_over_twelve_accounts_stops_at_a_broken_canary_until_it_is_resumed(fleet):
    canaries = fleet.add_accounts("c1", "c2", labels={"env": "live", "ring": "canary"})
    others = fleet.add_accounts(*(f"a{n}" for n in range(10)), labels={"env": "live"})
    fleet.configure(rollout={"waves": WAVES, "size": 6}, dispatcher={"sweep": "250ms"})
    fleet.up()
    readers = {"kind": "iam_group", "name": "readers", "accounts": {"env": "live"}}

    with fleet.rule("deny", canaries[1], action="CreateGroup"):
        sent = fleet.client.put(readers)
        results = sent.results()

    assert (results["c1/iam"]["status"], results["c2/iam"]["status"]) == ("applied", "failed")
    assert {verdict(results[f"{it.name}/iam"]) for it in others} == {("waiting", "rollout_halted")}
    assert [call for account in others for call in fleet.calls(account)] == []
    [halted] = fleet.tfleet("rollout", "list", "--json").lines
    assert halted["rollout_id"] == sent.accepted()["answer"]["rollout_id"]
    assert (halted["state"], [len(wave) for wave in halted["waves"]]) == ("halted", [2, 6, 4])
    assert "halted at c2/iam: failed" in fleet.tfleet("status").stdout

    assert fleet.tfleet("rollout", "resume", halted["rollout_id"], "--actor", "sre").code == 0

    assert {sent.statuses(final=True)[f"{it.name}/iam"] for it in others} == {"applied"}
    created = [call.account for call in fleet.calls(action="CreateGroup") if call.status < 300]
    waves = [{fleet.accounts[it["account"]].id for it in wave} for wave in halted["waves"]]
    assert [set(created[:2]), set(created[2:8]), set(created[8:])] == waves
    assert fleet.history()[1:] == [("tfleet", "halt_rollout"), ("sre", "resume_rollout")]
    assert_one_sentence(fleet.tfleet("rollout", "resume", halted["rollout_id"]), 2, "no rollout")
    assert_nothing_to_do(fleet, group("readers", "c2"))


def test_accounts_that_were_not_reached_keep_the_old_desired_state_for_repairs_too(fleet):
    label(fleet, wait="1h")
    fleet.up()
    client = fleet.client
    first = client.send(put_event(everywhere("ann", v="1")) | {"immediate": True})
    assert set(first.statuses().values()) == {"applied"}

    sent = client.put(everywhere("ann", v="2"))

    def resting():
        return [it for it in client.ask("rollout.list")["rollouts"] if it["state"] == "resting"]

    [rollout] = client.wait_until(resting, "the rollout to rest after its canary")
    assert client.ask("stack.cancel", scope="prod")["halted_rollouts"] == [rollout["rollout_id"]]
    client.ask("rollout.abandon", rollout_id=rollout["rollout_id"])
    assert verdict(sent.results(final=True)["prod/iam"]) == ("cancelled", "rollout_abandoned")
    fleet.prod.iam.untag_user(UserName="ann", TagKeys=["v"])
    assert fleet.tfleet("reconcile", "prod", "--repair").code == 0
    assert (fleet.dev.tags("ann"), fleet.prod.tags("ann")) == ({"v": "2"}, {"v": "1"})

    # Sending the change again does not shorten the bake time, but `rollout resume` does.
    again = client.put(everywhere("ann", v="2"))
    [rollout] = client.wait_until(resting, "the second rollout to rest")
    client.ask("rollout.resume", rollout_id=rollout["rollout_id"])
    assert again.statuses() == {
        "dev/iam": "unchanged",
        "staging/iam": "applied",
        "prod/iam": "applied",
    }
    assert_nothing_to_do(fleet, everywhere("ann", v="2"))


def test_a_halted_rollout_never_delivers_what_a_newer_version_has_replaced(fleet):
    label(fleet)
    fleet.set_deletion("allow")
    fleet.up()
    client = fleet.client
    with fleet.rule("deny", fleet.dev, action="CreateUser"):
        both = client.put(everywhere("ann"), everywhere("bob"))
        alone = client.put(everywhere("cat"))
        assert both.statuses()["prod/iam"] == alone.statuses()["prod/iam"] == "waiting"
        for name in ("bob", "cat"):
            client.delete("iam_user", name).results()

        assert alone.statuses(final=True)["prod/iam"] == "superseded"
        rollout_id = both.accepted()["answer"]["rollout_id"]
        client.ask("rollout.resume", rollout_id=rollout_id, skip_failed=True)

        assert both.statuses(final=True)["prod/iam"] == "applied"
    assert (fleet.prod.users(), fleet.dev.users()) == ({"ann"}, set())
    assert client.ask("rollout.list") == {"rollouts": []}


def test_a_broken_canary_holds_up_only_its_own_resource(fleet):
    label(fleet)
    fleet.up()
    ops = {"kind": "iam_group", "name": "ops", "accounts": {"env": "live"}}
    cat = user("cat", {"accounts": {"env": "live"}, "groups": ["ops"]})
    results = fleet.client.subscribe(pattern="*.iam.applied")

    with fleet.rule("deny", fleet.dev, action="CreateGroup"):
        sent = fleet.client.put(ops, cat, everywhere("ann"))
        assert sent.statuses() == {
            "dev/iam": "failed",
            "staging/iam": "waiting",
            "prod/iam": "waiting",
        }
        fleet.client.wait_until(lambda: len(results) == 2, "ann to go ahead")
    assert fleet.prod.users() == fleet.staging.users() == {"ann"}

    fleet.client.ask("rollout.resume", rollout_id=sent.accepted()["answer"]["rollout_id"], wave=1)
    assert sent.statuses(final=True)["prod/iam"] == "applied"
    assert fleet.prod.users() == {"ann", "cat"}


def test_an_abandoned_rollout_goes_no_further_in_the_accounts_that_it_has_reached(fleet):
    canary = {"labels": {"ring": "canary"}}
    [paused, held] = fleet.add_accounts("paused", "held", **canary)
    fleet.configure(accounts={"dev": canary, "held": {"approval": "changes"}})
    fleet.configure(rollout={"waves": WAVES}, dispatcher={"sweep": "100ms"})
    fleet.up()
    client = fleet.client
    client.ask("stack.pause", scope="paused")
    with fleet.rule("deny", fleet.dev, action="CreateUser"):
        sent = client.put(user("ann", {"accounts": {}}))
        plan = sent.results()["held/iam"]["plan_id"]

    client.ask("rollout.abandon", rollout_id=sent.accepted()["answer"]["rollout_id"])

    assert set(sent.statuses(final=True).values()) == {"failed", "cancelled"}
    assert client.ask("plan.show", plan_id=plan)["state"] == "rejected"
    client.ask("stack.resume", scope="paused")
    other = client.put(user("bob", "dev", "paused"))
    assert set(other.statuses().values()) == {"applied"}
    assert (fleet.dev.users(), paused.users(), held.users()) == ({"bob"}, {"bob"}, set())
