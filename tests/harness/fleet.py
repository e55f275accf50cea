"""A sandbox with a virtual host and a Redis server, in which dispatchers and workers run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from harness.api import Api
from harness.client import Client
from harness.net import free_port, http
from harness.process import Json, Process
from harness.rabbitmq import Broker
from harness.redis_server import RedisServer
from harness.sandbox import Outcome, Sandbox, merged
from harness.services import Services

GUEST = "//guest:guest@"


class Fleet(Sandbox):
    """`brokers` are the nodes of a private RabbitMQ, for a test that would disturb others."""

    def __init__(
        self,
        services: Services,
        *,
        brokers: Sequence[Broker] = (),
        redis_config: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(services)
        self.vhost = self.name
        self.brokers = list(brokers or [services.broker])
        self.broker = self.brokers[0]
        self.broker_urls = [broker.url(self.vhost) for broker in self.brokers]
        self.redis = RedisServer(self.folder / "redis", redis_config)
        self._listening: dict[Process, str] = {}
        self._settings: dict[Process, Json | None] = {}
        """The configuration of each service that was started with nothing of its own."""
        self.configure(
            broker={"url": self.broker_urls[0], "fallback_urls": self.broker_urls[1:] or None},
            redis={"url": self.redis.url},
            # So that `client` can send commands. A grant takes it back.
            access={"open_amqp": True},
            http={"token_file": str(self.folder / "api-token")},
        )

    def __enter__(self) -> Self:
        self.broker.add_vhost(self.vhost)
        self.cleanup.callback(self._delete_vhost)
        self.cleanup.enter_context(self.redis)
        return self

    def up(self, workers: int = 1) -> list[Process]:
        """Starts a dispatcher and `workers` workers, and returns the workers."""
        self.dispatcher()
        return [self.worker() for _ in range(workers)]

    def dispatcher(self, env: Mapping[str, str] | None = None, **overrides: Json) -> Process:
        return self._service("dispatcher", "http", env, overrides)

    def worker(self, env: Mapping[str, str] | None = None, **overrides: Json) -> Process:
        return self._service("worker", "worker", env, overrides)

    def start(
        self, *arguments: str | Path, env: Mapping[str, str] | None = None, **overrides: Json
    ) -> Process:
        """A service signs in to RabbitMQ as its own user of deploy/rabbitmq, in place of guest."""
        if arguments[:1] in (("dispatcher",), ("worker",)):
            broker, user = merged(self.config, overrides)["broker"], f"tfleet-{arguments[0]}"
            urls = {
                "TFLEET_BROKER_URL": broker.get("url", ""),
                "TFLEET_BROKER_FALLBACK_URLS": ",".join(broker.get("fallback_urls", [])),
            }
            own = {
                name: url.replace(GUEST, f"//{user}:{user}@")
                for name, url in urls.items()
                if GUEST in url and f"{name}_FILE" not in (env or {})
            }
            env = {**own, **(env or {})}
        return super().start(*arguments, env=env, **overrides)

    def url(self, service: Process) -> str:
        return f"http://{self._listening[service]}"

    @property
    def own_token(self) -> dict[str, str]:
        """The header with the token that a dispatcher makes if there is no other way to sign in."""
        return {"Authorization": f"Bearer {(self.folder / 'api-token').read_text().strip()}"}

    def api(self, dispatcher: Process) -> Api:
        return Api(self.url(dispatcher), self.own_token)

    def sign_in_link(self, dispatcher: Process) -> str:
        printed = self.tfleet("dashboard", http={"listen": self._listening[dispatcher]})
        assert printed.code == 0, printed
        return printed.stdout.strip()

    def probe(self, service: Process, path: str = "/readyz") -> int:
        return http("GET", f"{self.url(service)}{path}")[0]

    @cached_property
    def client(self) -> Client:
        return self.new_client()

    def new_client(self) -> Client:
        client = Client(*self.broker_urls)
        self.cleanup.callback(client.close)
        return client

    def submit(self, *resources: Json, flags: Sequence[str] = (), **overrides: Any) -> Outcome:
        return self.tfleet("submit", self.write(*resources), "--json", *flags, **overrides)

    def status(self) -> dict[str, Json]:
        """`tfleet status`, under `<account>/<stack>`."""
        status = self.tfleet("status", "--json")
        assert status.code == 0, status
        return {f"{line['account']}/{line['stack']}": line for line in status.lines}

    def assert_converged(self, *resources: Json, **overrides: Any) -> None:
        """Where an ordinary fleet is up it makes the plan, which spares starting a provider."""
        up = [service for service in self._settings if service.running]
        is_ordinary = all(self._settings[service] == self.config for service in up)
        if overrides or not is_ordinary or {it.command[1] for it in up} != {"dispatcher", "worker"}:
            super().assert_converged(*resources, **overrides)
            return
        plan = self.submit(*resources, flags=["--dry-run"])
        assert (plan.code, bool(plan.lines)) == (0, True), plan
        assert not any(result["resources"] for result in plan.lines), plan.stdout

    def history(self, *arguments: str) -> list[tuple[str, str]]:
        """Who did what, oldest first, without the runs."""
        entries = self.tfleet("history", "--json", *arguments).lines
        return [(entry["actor"], entry["action"]) for entry in entries if entry["action"] != "run"]

    def logs(self, message: str = "", **fields: object) -> list[Json]:
        """The matching log lines of every service, dead or alive."""
        return [line for service in self._listening for line in service.logs(message, **fields)]

    def _service(
        self, command: str, section: str, env: Mapping[str, str] | None, overrides: Json
    ) -> Process:
        address, settings = f"127.0.0.1:{free_port()}", None if env or overrides else self.config
        overrides = overrides | {section: {"listen": address, **overrides.get(section, {})}}
        service = self.start(command, env=env, **overrides)
        self._listening[service], self._settings[service] = address, settings
        service.wait_for_log(f"{command} ready")
        return service

    def _delete_vhost(self) -> None:
        with suppress(OSError, RuntimeError):  # A private broker may have gone first.
            self.broker.api("DELETE", f"vhosts/{self.vhost}")
