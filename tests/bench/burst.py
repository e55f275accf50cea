"""Runs caused by 1,000 events on one stack."""

from bench.common import TIMEOUT, Setup, applied, check_tag, tagged
from bench.figures import AtMost, Figure, Series
from harness.fleet import Fleet
from harness.resources import put_event


def measure(setup: Setup) -> list[Figure]:
    count = setup.size(1000, 20)
    runs, elapsed = Series("tfleet", "runs"), Series("from first event to last result", "s")

    with Fleet(setup.services) as fleet:
        [worker] = fleet.up()
        applied(fleet.client.put(tagged("bot", "warm-up", fleet.prod)))

        for turn in range(setup.rounds):
            events = [put_event(tagged("bot", f"{turn}-{n}", fleet.prod)) for n in range(count)]
            before = len(worker.logs("run started"))
            with elapsed.timing():
                burst = [fleet.client.send(event, confirm=False) for event in events]
                statuses = {sent.result(timeout=TIMEOUT)["status"] for sent in burst}
            runs.samples.append(len(worker.logs("run started")) - before)
            assert statuses <= {"applied", "superseded"}, statuses
            check_tag("bot", f"{turn}-{count - 1}", fleet.prod)

    one_each = Series("one run an event", "runs", [count])
    work = f"{count} events on one stack in a burst, every one answered"
    return [Figure(work, runs, one_each, AtMost(5, 2), [str(elapsed)])]
