"""One large or odd message is refused or trimmed, and delays no other."""

import json
import resource

import psutil
import pytest

from faults.checks import succeeds
from faults.large import DISPATCHER_MEMORY, PAST_A_LIMIT, add_live_accounts
from harness.modules import allow_modules, module
from harness.resources import user

MAX_REPLY_BYTES = 8 << 20


@pytest.mark.slow
def test_what_is_past_a_limit_is_refused_within_the_dispatcher_s_memory(fleet):
    add_live_accounts(fleet)
    dispatcher = fleet.dispatcher()
    psutil.Process(dispatcher.pid).rlimit(resource.RLIMIT_DATA, (DISPATCHER_MEMORY,) * 2)

    for name, resources in PAST_A_LIMIT.items():
        rejection = fleet.client.put(*resources()).rejected()
        assert len(json.dumps(rejection)) < MAX_REPLY_BYTES, name

    assert fleet.client.put(user("ann")).accepted()["stacks"]
    assert (fleet.client.depth("tfleet.dead"), dispatcher.running) == (0, True)
    checked = fleet.tfleet("validate", fleet.write(*PAST_A_LIMIT["users in each account"]()))
    assert (checked.code, "give fewer at once" in checked.stderr) == (2, True), checked.stderr[:500]


@pytest.mark.slow
def test_a_result_too_large_for_a_message_is_delivered_and_points_to_the_api(fleet):
    allow_modules(fleet)
    # An unoptimised build on a busy machine takes seconds to encode this much.
    fleet.configure(redis={"timeout": "1m"}, worker={"lease": "2m"})
    api = fleet.api(fleet.dispatcher())
    fleet.worker()

    text = 'join("", [for _ in range(1000) : format("%017000d", 0)])'
    large = module("a", f'output "large" {{ value = {text} }}')
    result = fleet.client.put(large).result()

    assert (result["status"], result["outputs"]) == ("applied", {}), result["message"]
    assert f"/api/v1/runs/{result['run_id']}" in result["message"]
    assert len(api.get(f"runs/{result['run_id']}").ok["outputs"]["large"]) == 17_000_000
    succeeds(fleet.client.put(user("ann")))


def test_a_question_that_waits_for_the_bucket_delays_no_command(fleet):
    fleet.dispatcher()
    with fleet.rule("hold_before", action="ListObjectsV2", key=".*/history/?") as rule:
        question = fleet.client.command("history.read", scope="*")
        rule.wait()
        assert fleet.client.ask("stack.pause", scope="prod")["scope"] == "prod"
        assert question.received("accepted") == []
    assert question.accepted()
