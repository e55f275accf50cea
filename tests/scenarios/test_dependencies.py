"""Resources wait for what they need, follow its outputs, and are deleted before it."""

import pytest
import yaml

from harness.modules import ECHO, allow_modules, module, output_of
from harness.paths import ROOT
from harness.resources import group, user
from harness.results import actions, applies, assert_nothing_to_do

EXAMPLES = ROOT / "examples"


def taking(name, origin, account="prod"):
    return module(name, ECHO, account, variables_from={"value": origin})


def announced(fleet, results, stack, **fields):
    """Waits for a published result, which may belong to no event."""

    def found():
        all = [it.json["data"] for it in results]
        return [it for it in all if it["stack"] == stack and fields.items() <= it.items()]

    return fleet.client.wait_until(found, f"{stack} with {fields}")[0]


@pytest.mark.slow
def test_the_example_chain_converges_in_reverse_order_and_follows_a_change(fleet):
    allow_modules(fleet, str(EXAMPLES / "modules"))
    fleet.up()
    record, app, network, zone = yaml.safe_load_all((EXAMPLES / "chain.yaml").read_text())
    for it in (app, network):
        it["spec"]["source"] = str(EXAMPLES / it["spec"]["source"])
    results = fleet.client.subscribe()

    sent = []
    for resource, needed in ((record, "shop"), (app, "network")):
        sent.append(fleet.client.put(resource))
        first = sent[-1].result()
        assert (first["status"], first["reason"]) == ("waiting", "missing_dependency")
        assert f"module {needed} in dev, which does not exist yet" in first["message"]
    status = fleet.status()["dev/module/shop"]
    assert "network" in status["result"]["message"]
    assert status["needs"] == [{"account": "dev", "stack": "module/network"}]
    sent += [fleet.client.put(network), fleet.client.put(zone)]

    assert [it.result(final=True)["status"] for it in sent] == ["applied"] * 4
    assert fleet.staging.values("apps.example.org")["shop.apps.example.org", "A"] == ["10.42.0.10"]

    app["spec"]["variables"]["host"] = 11
    applies(fleet, app)
    followed = announced(fleet, results, "route53/apps.example.org", message="1 update")
    assert actions(followed) == {"aws_route53_record.shop_A": "update"}
    assert fleet.staging.values("apps.example.org")["shop.apps.example.org", "A"] == ["10.42.0.11"]
    assert_nothing_to_do(fleet, record, app, network, zone)


def test_one_event_is_answered_once_its_dependencies_have_run_and_a_change_flows_on(fleet):
    allow_modules(fleet)
    fleet.up()
    results = fleet.client.subscribe()
    bot = user("bot", tags={"owner": {"variable": "owner"}})
    bot["spec"] |= {
        "variables_from": {"owner": output_of("b", account="dev")},
        "depends_on": [{"iam_group": "g"}],
    }
    a = module("a", ECHO, variables={"value": "one"}, depends_on=[{"iam_group": "g"}])
    # The stack prod/iam comes both first and last.
    chain = [bot, taking("b", output_of("a", account="prod"), "dev"), a, group("g")]

    assert set(fleet.client.put(*chain).statuses().values()) == {"applied"}
    assert fleet.prod.tags("bot")["owner"] == "one"

    a["spec"]["variables"]["value"] = "two"
    applies(fleet, a)
    announced(fleet, results, "iam", message="1 update")
    assert fleet.prod.tags("bot")["owner"] == "two"

    # After a rebuild, the template still has its variables, not their values.
    fleet.redis.client.flushall()
    assert fleet.tfleet("rebuild").code == 0
    a["spec"]["variables"]["value"] = "three"
    applies(fleet, a)
    fleet.client.wait_until(lambda: fleet.prod.tags("bot")["owner"] == "three", "the tag to follow")
    assert_nothing_to_do(fleet, *chain)


def test_a_variable_can_be_used_in_just_one_of_a_users_accounts(fleet):
    allow_modules(fleet)
    fleet.up()
    bot = user("bot", {"account": "dev", "groups": [{"variable": "group"}]}, "prod")
    bot["spec"]["variables_from"] = {"group": output_of("a", account="prod")}
    all = [bot, group("team", "dev"), module("a", ECHO, variables={"value": "team"})]

    assert set(fleet.client.put(*all).statuses().values()) == {"applied"}

    members = fleet.dev.iam.get_group(GroupName="team")["Users"]
    assert ([it["UserName"] for it in members], fleet.prod.users()) == (["bot"], {"bot"})
    assert_nothing_to_do(fleet, *all)


def test_a_failed_dependency_is_reported_at_once_and_by_name(fleet):
    allow_modules(fleet)
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, module("a", ECHO))

    missing = fleet.client.put(taking("b", output_of("a", "valeu"))).result()
    assert (missing["status"], missing["reason"]) == ("failed", "missing_output")
    assert missing["message"] == "the module a in prod has no output valeu; it has: value"

    applies(fleet, taking("b", output_of("a")))
    [cycle] = fleet.client.put(taking("a", output_of("b"))).rejected()["errors"]
    assert cycle["message"].endswith("module a in prod → module b in prod → module a in prod")

    both = fleet.client.put(module("broken", "resource {"), taking("c", output_of("broken")))
    assert both.statuses() == {"prod/module/broken": "failed", "prod/module/c": "waiting"}
    assert (
        both.results()["prod/module/c"]["message"]
        == "it needs the module broken in prod, which has failed"
    )
    applies(fleet, module("broken", ECHO))
    assert both.results(final=True)["prod/module/c"]["status"] == "applied"

    # A run that fails after waiting also gives a result.
    late = fleet.client.put(module("late", "resource {", depends_on=["last"]))
    assert late.result()["status"] == "waiting"
    assert fleet.tfleet("pause", "prod/module/a").code == 0
    paused = fleet.client.put(module("a", ECHO), module("last", ECHO, depends_on=["a"]))
    assert set(paused.statuses().values()) == {"waiting"}
    assert fleet.tfleet("resume", "prod/module/a").code == 0
    assert late.result(final=True)["reason"] == "terraform_failed"

    deletion = fleet.client.delete("module", "broken", "prod")
    assert (deletion.result()["status"], deletion.result()["reason"]) == (
        "waiting",
        "has_dependants",
    )
    assert "module/prod/c" in deletion.result()["message"]
    assert fleet.state(fleet.prod, "module/broken")["resources"]
    assert fleet.client.delete("module", "c", "prod").result()["status"] == "applied"
    assert actions(deletion.result(final=True)) == {"terraform_data.held": "delete"}


def test_a_rollout_reaches_a_dependant_no_earlier_than_its_dependency(fleet):
    allow_modules(fleet)
    fleet.configure(
        accounts={"dev": {"labels": {"env": "test"}}}, rollout={"waves": [{"env": "test"}]}
    )
    fleet.up()

    sent = fleet.client.put(
        module("canary", ECHO, "dev"),
        module("a", ECHO),
        taking("b", output_of("a", account="prod"), "dev"),
    )

    assert "rollout_id" in sent.accepted()["answer"]
    assert set(sent.statuses().values()) == {"applied"}


def test_run_orders_its_files_and_refuses_a_cycle_with_what_it_applied_before(sandbox):
    allow_modules(sandbox)
    a, b = module("z", ECHO, variables={"value": 7}), taking("b", output_of("z"))

    run = sandbox.run(taking("a", output_of("b")), b, a)
    assert [(it["stack"], it["outputs"]) for it in run.lines] == [
        (f"module/{it}", {"value": 7}) for it in "zba"
    ]

    for files in (
        [taking("z", output_of("a"))],
        [taking("p", output_of("q")), taking("q", output_of("p"))],
    ):
        refused = sandbox.run(*files)
        assert (refused.code, "form a cycle" in refused.stderr) == (2, True)
    assert sandbox.run(module("z", "resource {"), b).statuses == {
        "prod/module/z": "failed",
        "prod/module/b": "waiting",
    }
    early = sandbox.tfleet(
        "delete", "module", "b", "--account", "prod", "--local", "--allow-deletion", "--json"
    )
    assert (early.code, early.result["reason"]) == (3, "has_dependants")
