"""Results reach webhooks signed, in order and at least once."""

import json
import re
from base64 import b64encode

from harness.paths import ROOT
from harness.receiver import Receiver
from harness.resources import user
from harness.stand_in import Answer, stand_in
from harness.waiting import wait_until

KEY = b"the key of the tests' webhook"
QUICK = {"retry_initial": "20ms", "retry_max": "50ms", "timeout": "2s"}


def test_a_webhook_that_is_down_misses_nothing_and_holds_up_no_other(fleet, enter):
    down, chat = enter(Receiver(lambda _: (503, None))), enter(Receiver())
    secret = f"whsec_{b64encode(KEY).decode()}"
    webhooks = {
        "audit": {"url": f"{down.url}/hush", "secret": secret, **QUICK},
        "chat": {"url": chat.url, "format": "slack", "accounts": ["dev"], "statuses": ["waiting"]},
    }
    fleet.configure(webhooks=webhooks, dispatcher={"sweep": "50ms"})
    first = fleet.dispatcher()
    wait_until(lambda: fleet.redis.client.hlen("tfleet:1:cursors") == 2, "the webhooks to start")
    fleet.client.ask("stack.pause", scope="*", reason="<!channel> ```")
    sent = [
        fleet.client.put(user(f"u{n}", account))
        for n, account in enumerate(["prod", "dev", "staging"])
    ]
    results = [it.result() for it in sent]

    [message] = wait_until(lambda: chat.received, "the chat message")
    assert json.loads(message.body)["text"].startswith("*waiting* `dev/iam`")
    assert "&lt;!channel&gt; '''" in json.loads(message.body)["text"]
    wait_until(lambda: len(down.received) >= 3, "retries")
    assert len({it.headers["webhook-id"] for it in down.received}) == 1

    # Two other dispatchers go on, and the receiver will never take dev's result.
    first.kill()
    others = [fleet.api(fleet.dispatcher()) for _ in range(2)]
    taken = []
    down.answer = lambda it: (422 if b'"dev"' in it.body else 200, taken.append(it))

    def counted(outcome):
        series = f'tfleet_webhook_deliveries_total{{outcome="{outcome}"}}'
        return sum(api.metrics()[series] for api in others)

    wait_until(lambda: (counted("delivered"), counted("dropped")) == (2, 1), "the deliveries")
    bodies = [json.loads(it.body)["data"] for it in taken]
    assert sorted(bodies, key=str) == sorted(results, key=str)
    stored = fleet.redis.client.xrange("tfleet:1:results")
    assert [it["event_id"] for it in bodies] == [
        json.loads(it["answer"])["event_id"] for _, it in stored
    ]
    manual = {}
    exec(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/messages.md").read_text(), re.S)[0], manual
    )
    for it in taken:
        assert manual["is_from_tfleet"](it.headers, it.body, KEY)
        assert not manual["is_from_tfleet"](it.headers, it.body + b" ", KEY)
    assert not any("hush" in it.stderr or secret in it.stderr for it in fleet.processes)


def test_a_receiver_that_asks_for_a_pause_gets_it_and_one_that_is_gone_is_not_retried(fleet, enter):
    busy = enter(stand_in(lambda _: Answer(status=429, headers={"Retry-After": "3600"})))
    gone, down = (enter(stand_in(lambda _, it=it: Answer(status=it))) for it in (410, 503))
    receivers = {"busy": busy, "gone": gone, "down": down}
    secret = b64encode(KEY).decode()
    webhooks = {name: {"url": it.url, "secret": secret, **QUICK} for name, it in receivers.items()}
    fleet.configure(webhooks=webhooks, dispatcher={"sweep": "50ms"})
    fleet.dispatcher()
    wait_until(lambda: fleet.redis.client.hlen("tfleet:1:cursors") == 3, "the webhooks to start")
    fleet.client.ask("stack.pause", scope="*")

    fleet.client.put(user("ann")).result()

    wait_until(lambda: len(down.asked) >= 10 and busy.asked and gone.asked, "retries")
    assert (len(busy.asked), len(gone.asked)) == (1, 1)
