"""A module's run is cut short: its worker dies or outlives its lease, or someone cancels it."""

from signal import SIGCONT, SIGSTOP

from harness.modules import ECHO, allow_modules, module, output_of, write_files
from harness.results import applies, assert_nothing_to_do
from harness.waiting import wait_until


def stalling(fleet, more=""):
    """Code whose apply stops until the second file exists, and the file it makes on its way."""
    reached, go = fleet.outside / "reached", fleet.outside / "go"
    command = f"touch {reached}; until [ -e {go} ]; do sleep 0.1; done"
    code = f'''resource "terraform_data" "slow" {{
      provisioner "local-exec" {{ command = "{command}" }}
    }}'''
    return ECHO + code + "\n" + more, reached, go


def test_an_approved_upgrade_outlives_its_worker_and_its_step_and_dependants_follow(fleet):
    sources = allow_modules(fleet)
    step = {"command": ["sh", "-c", "echo ran >> steps"]}
    fleet.configure(accounts={"prod": {"deletion": "approve"}}, modules={"steps": {"note": step}})
    code, reached, go = stalling(fleet)
    old = module("a", source=write_files(sources / "v1", {"main.tf": ECHO}))
    new = module(
        "a",
        source=write_files(sources / "v2", {"main.tf": code}),
        variables={"value": "new"},
        after_apply=["note"],
    )
    dependant = module("b", ECHO, variables_from={"value": output_of("a")})
    [doomed] = fleet.up()
    assert set(fleet.client.put(old, dependant).statuses().values()) == {"applied"}

    upgrade = fleet.client.put(new)
    assert fleet.tfleet("approve", upgrade.result()["plan_id"]).code == 0
    wait_until(reached.exists, "the apply")
    doomed.kill()
    go.touch()
    (sources / "v2/main.tf").write_text("what was approved is what runs")
    fleet.worker()

    assert upgrade.result(final=True)["status"] == "applied"
    assert (fleet.folder / "steps").read_text() == "ran\n"
    wait_until(
        lambda: fleet.status()["prod/module/b"]["result"]["outputs"] == {"value": "new"},
        "the dependant",
    )
    assert_nothing_to_do(fleet, dependant)


def test_a_resumed_worker_starts_no_change_through_any_provider(fleet):
    allow_modules(fleet)
    code, reached, go = stalling(
        fleet, 'resource "random_pet" "after" { depends_on = [terraform_data.slow] }'
    )
    [sleeper] = fleet.up()
    sent = fleet.client.put(module("a", code))
    wait_until(reached.exists, "the apply")
    stale = sleeper.wait_for_log("applying")["run"]
    sleeper.signal(SIGSTOP)
    go.touch()
    fleet.worker()
    assert sent.result()["status"] == "applied"
    state = fleet.state(fleet.prod, "module/a")

    sleeper.signal(SIGCONT)
    sleeper.wait_for_log("lease lost")
    assert sleeper.stop() == 0

    log = fleet.tfleet("logs", stale).stdout
    assert (
        "terraform_data.slow: Creating" in log,
        "random_pet.after: Creation complete" in log,
    ) == (True, False)
    assert fleet.state(fleet.prod, "module/a") == state


def test_a_cancelled_module_stays_unchanged_and_its_dependant_gets_a_result(fleet):
    allow_modules(fleet)
    code, reached, go = stalling(fleet)
    base = module("base", ECHO)
    slow = module("a", code, variables_from={"value": output_of("base")})
    fleet.up()
    applies(fleet, base)
    sent = fleet.client.put(slow, module("b", ECHO, depends_on=["a"]))
    wait_until(reached.exists, "the apply")

    assert fleet.tfleet("cancel", "prod/module/a").code == 0

    assert sent.statuses() == {"prod/module/a": "cancelled", "prod/module/b": "waiting"}
    reached.unlink()
    go.touch()
    runs = len(fleet.logs("run finished", stack="module/a"))
    applies(fleet, module("base", ECHO, variables={"value": "new"}))
    wait_until(lambda: len(fleet.logs("run finished", stack="module/a")) > runs, "a to hear of it")
    assert not reached.exists()
    applies(fleet, slow)
    assert sent.results(final=True)["prod/module/b"]["status"] == "applied"
