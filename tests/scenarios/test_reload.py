"""The configuration changes under running services."""

import signal

import tomli_w

from harness.api import Api, grant
from harness.net import free_port
from harness.resources import put_event, user
from harness.sandbox import merged
from harness.waiting import wait_until

REFUSED = 'tfleet_config_reloads_total{outcome="refused"}'


class ConfigMap:
    """A file that is replaced as Kubernetes replaces it: by swapping a link to its folder."""

    def __init__(self, fleet, name):
        self.fleet, self.folder, self.editions = fleet, fleet.folder / name, 0
        self.folder.mkdir()
        (self.folder / "tfleet.toml").symlink_to("..data/tfleet.toml")
        self.update()

    def update(self, text=None, **changes):
        self.editions += 1
        (edition := self.folder / f"..{self.editions}").mkdir()
        (edition / "tfleet.toml").write_text(
            text or tomli_w.dumps(merged(self.fleet.config, changes))
        )
        (self.folder / "..next").symlink_to(edition.name)
        (self.folder / "..next").replace(self.folder / "..data")


def start(fleet, command, config):
    port = free_port()
    listen = "TFLEET_HTTP_LISTEN" if command == "dispatcher" else "TFLEET_WORKER_LISTEN"
    env = {"TFLEET_CONFIG": str(config.folder / "tfleet.toml"), listen: f"127.0.0.1:{port}"}
    service = fleet.start(command, env=env)
    service.wait_for_log(f"{command} ready")
    return service, Api(f"http://127.0.0.1:{port}")


def test_an_account_is_added_during_a_run_even_if_the_worker_reloads_last(fleet):
    fleet.configure(dispatcher={"resend_after": "300ms", "sweep": "100ms"})
    maps = ConfigMap(fleet, "dispatcher"), ConfigMap(fleet, "worker")
    (dispatcher, api), (worker, _) = (
        start(fleet, "dispatcher", maps[0]),
        start(fleet, "worker", maps[1]),
    )

    api = api.with_headers(fleet.own_token)

    with (
        fleet.rule("hold_before", fleet.prod, action="CreateUser") as hold,
        api.stream("changes") as changes,
    ):
        running = fleet.client.put(user("ann"), user("bob"))
        hold.wait()
        fleet.client.put(user("cat", "lab")).rejected()

        fleet.add_accounts("lab")
        maps[0].update()
        assert "lab" in [it["name"] for it in changes.until("fleet")["accounts"]]
        newcomer = fleet.client.put(user("cat", "lab"))
        worker.wait_for_log("job left until the configuration has its account")
        maps[1].update(worker={"concurrency": 9})
        assert newcomer.result()["status"] == "applied"

    assert (running.result()["status"], running.result()["attempts"]) == ("applied", 1)
    assert worker.logs("the change to [worker] takes effect at the next start")
    assert len(dispatcher.logs("configuration reloaded")) == 1

    # Both services refuse a bad file, with its line, and keep the last good one.
    for config in maps:
        config.update("[accounts.prod]\nid = 7\n")
    for service in (dispatcher, worker):
        assert "tfleet.toml:2" in service.wait_for_log("configuration refused")["error"]
    assert api.metrics()[REFUSED] == api.metrics()["tfleet_config_refused"] == 1
    wait_until(lambda: len(api.get("overview").ok["warnings"]) == 2, "both services to say so")
    assert "tfleet.toml:2" in fleet.tfleet("status").stderr
    receipt = api.post(
        "events", put_event(user("cat", "lab", "prod", tags={"a": "b"})), wait=300
    ).ok
    assert [result["status"] for result in receipt["results"]] == ["applied"] * 2
    for config in maps:
        config.update()
    wait_until(lambda: not api.get("overview").ok["warnings"], "the warnings to end")


def test_a_revoked_token_loses_its_streams_and_sighup_reloads_at_once(fleet):
    grant(fleet, "token:leaver", "viewer")
    grant(fleet, "token:stayer", "viewer")
    config = ConfigMap(fleet, "dispatcher")
    dispatcher, api = start(fleet, "dispatcher", config)
    dispatcher.signal(signal.SIGHUP)
    dispatcher.wait_for_log("configuration reloaded")

    with api.signed("leaver").stream("results") as stream:
        config.update(access={"tokens": {"leaver": None}})  # Its grant is left behind.
        assert list(stream) == []
    assert [api.signed(name).get("me").status for name in ("leaver", "stayer")] == [401, 200]

    config.update("# emptied by mistake\n")
    assert "no account" in dispatcher.wait_for_log("configuration refused")["error"]
    api.get("me").problem(401)


def test_a_new_drift_schedule_reaches_the_stacks_that_exist(fleet):
    config = ConfigMap(fleet, "dispatcher")
    dispatcher, _ = start(fleet, "dispatcher", config)
    fleet.client.put(user("ann")).accepted()
    wait_until(lambda: not fleet.redis.client.exists("tfleet:1:drift_timers"), "no timer to be set")

    config.update(drift={"report": "6h"})
    dispatcher.signal(signal.SIGHUP)
    wait_until(lambda: fleet.status()["prod/iam"]["next_check"], "a check to be planned")
