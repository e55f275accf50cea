"""History expires, so that a steady load uses constant memory."""

from faults.checks import assert_settled, succeeds
from harness.resources import user
from harness.waiting import wait_until

SIZE = {"hash": "HLEN", "set": "SCARD", "zset": "ZCARD", "list": "LLEN", "stream": "XLEN"}


def lasting(redis):
    """The number of members of each key that is not about to expire."""
    keys = {key: redis.type(key) for key in redis.scan_iter() if not 0 <= redis.pttl(key) <= 5000}
    return {k: redis.execute_command(SIZE.get(kind, "EXISTS"), k) for k, kind in keys.items()}


def test_redis_stops_growing_under_a_steady_load(fleet):
    fleet.configure(retention={"events": "2s", "runs": "2s", "versions": "2s", "plans": "1s"})
    fleet.up()
    client, redis = fleet.client, fleet.redis.client

    def load():
        for number in range(3):
            burst = [client.put(user("ann", tags={"n": f"{number}-{n}"})) for n in range(5)]
            for sent in burst:
                succeeds(sent)
        assert client.put(user("bob"), dryrun=True).result()["status"] == "planned"
        wait_until(lambda: not redis.exists("tfleet:1:outbox"), "the results to count as sent")
        wait_until(lambda: not redis.xlen("tfleet:1:history"), "the history to be archived")
        wait_until(lambda: not redis.exists("tfleet:1:drift_timers"), "the timers to be set")
        wait_until(lambda: not redis.keys("tfleet:1:live:*"), "the logs to be closed")
        return lasting(redis)

    assert load() == load()
    wait_until(lambda: not redis.keys("*:event:*") + redis.keys("*:run:*"), "history to expire")
    assert_settled(fleet, user("ann", tags={"n": "2-4"}))


def test_old_state_versions_are_removed_but_never_the_newest(fleet):
    fleet.configure(retention={"state_versions": "1s", "sweep": "500ms"})
    fleet.up()
    users = [user(name) for name in ("ann", "bob", "cat", "dan")]
    for each in users:
        succeeds(fleet.client.put(each))

    wait_until(lambda: "".join(fleet.stored_keys()).count(".versions/") == 1, "all but one to go")

    [kept] = fleet.tfleet("state", "list", "prod/iam", "--json").lines
    assert "cat" in fleet.tfleet("state", "show", "prod/iam", kept["version"]).stdout
    assert_settled(fleet, *users)
