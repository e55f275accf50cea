"""Help, configuration, and what a person is told when something that tfleet needs is missing."""

import json
import re

import pytest

from harness.net import free_port
from harness.paths import ROOT
from harness.resources import user
from scenarios.checks import assert_one_sentence, verdict

COMMANDS = [
    "validate",
    "render",
    "run",
    "submit",
    "delete",
    "dispatcher",
    "worker",
    "status",
    "doctor",
]


def test_every_command_has_help_with_an_example(sandbox):
    overview = sandbox.tfleet("--help").stdout

    for command in COMMANDS:
        assert command in overview
        assert "Example" in sandbox.tfleet(command, "--help").stdout, command


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_the_commands(sandbox, shell):
    script = sandbox.tfleet("completions", shell)

    assert script.code == 0
    assert all(command in script.stdout for command in COMMANDS)


@pytest.mark.parametrize("arguments", [[], ["launch"], ["run"], ["run", "--jobs", "0", "."]])
def test_bad_usage_exits_with_2(sandbox, arguments):
    assert sandbox.tfleet(*arguments).code == 2


def test_an_unknown_setting_suggests_the_nearest_known_one(sandbox):
    outcome = sandbox.run(user("ann"), worker={"concurency": 2})

    assert_one_sentence(outcome, 2, "concurency", "concurrency")


def test_the_environment_overrides_the_file(sandbox):
    outcome = sandbox.run(user("ann"), env={"TFLEET_STATE_URL": f"file://{sandbox.folder}/state"})

    assert outcome.code == 0
    assert (sandbox.folder / "state" / sandbox.prod.id / "iam.tfstate").exists()


def test_the_config_flag_overrides_the_environment(sandbox):
    arguments = ["validate", sandbox.write(user("ann"))]
    env = {"TFLEET_CONFIG": "absent.toml"}

    assert_one_sentence(sandbox.tfleet(*arguments, env=env), 2, "absent.toml")
    assert sandbox.tfleet(*arguments, "--config", "tfleet.toml", env=env).code == 0


def test_a_missing_terraform_is_named_with_the_setting_to_change(sandbox):
    outcome = sandbox.run(user("ann"), terraform={"binary": "no-such-tofu"})

    assert_one_sentence(outcome, 1, "no-such-tofu", "terraform.binary")


@pytest.mark.parametrize("command", ["dispatcher", "worker", "submit"])
def test_an_unreachable_broker_is_named_without_its_password(fleet, command):
    address = f"127.0.0.1:{free_port()}"
    arguments = [command, fleet.write(user("ann"))] if command == "submit" else [command]

    outcome = fleet.tfleet(
        *arguments,
        broker={"url": f"amqp://guest:hunter2@{address}/%2f"},
        http={"listen": f"127.0.0.1:{free_port()}"},
    )

    assert_one_sentence(outcome, 1, address)
    assert "hunter2" not in outcome.stderr


@pytest.mark.parametrize("command", ["dispatcher", "worker", "status"])
def test_an_unreachable_redis_is_named(fleet, command):
    fleet.redis.close()

    outcome = fleet.tfleet(command, http={"listen": f"127.0.0.1:{free_port()}"})

    assert_one_sentence(outcome, 1, f"127.0.0.1:{fleet.redis.port}")


def test_bad_credentials_fail_at_once_and_say_so(sandbox):
    sandbox.rule("bad_credentials", service="sts")

    outcome = sandbox.run(user("ann"))

    assert (outcome.code, verdict(outcome.result)) == (1, ("failed", "bad_credentials"))
    assert outcome.result["attempts"] == 1
    assert "\n" not in outcome.result["message"]


def test_doctor_passes_a_healthy_fleet(fleet):
    assert fleet.tfleet("doctor").code == 0


def test_doctor_names_each_thing_that_is_wrong(fleet):
    fleet.redis.close()

    doctor = fleet.tfleet("doctor", terraform={"binary": "no-such-tofu"})

    assert doctor.code == 1
    assert "no-such-tofu" in doctor.stdout + doctor.stderr
    assert str(fleet.redis.port) in doctor.stdout + doctor.stderr


def test_the_settings_in_the_manual_s_page_on_control_are_a_valid_configuration(sandbox):
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/control.md").read_text(), re.DOTALL)
    [selecting, _] = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/selectors.md").read_text(), re.DOTALL
    )
    (sandbox.folder / "tfleet.toml").write_text("\n".join(blocks))
    (sandbox.folder / "group.yaml").write_text(selecting)

    assert json.loads(sandbox.tfleet("render", "group.yaml").stdout).keys() == {"sandbox/iam"}
