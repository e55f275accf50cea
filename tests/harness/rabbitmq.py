"""RabbitMQ on loopback: one node or a cluster."""

import json
import secrets
import subprocess
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness.net import free_port, http, listening
from harness.paths import BIN, ROOT, clean_environment
from harness.process import Process

# One scheduler of each kind, none pinned to a core and none spinning while it waits for work.
SMALL_VM = "+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none +P 65536 +pc unicode"

DEFINITIONS = json.loads((ROOT / "deploy/rabbitmq/definitions.json").read_text())


@dataclass(frozen=True)
class Broker:
    """A running node's address, which other processes can be given."""

    port: int
    management_port: int

    def url(self, vhost: str, user: str = "guest") -> str:
        """Each user's password is its name."""
        return f"amqp://{user}:{user}@127.0.0.1:{self.port}/{vhost}"

    def add_users(self) -> None:
        for name in (user["name"] for user in DEFINITIONS["users"]):
            self.api("PUT", f"users/{name}", {"password": name, "tags": ""})

    def add_vhost(self, vhost: str) -> None:
        """`guest` may do anything in it, and each user of deploy/rabbitmq what it says there."""
        self.api("PUT", f"vhosts/{vhost}", {})
        for it in DEFINITIONS["permissions"]:
            self.api("PUT", f"permissions/{vhost}/{it['user']}", it | {"vhost": vhost})

    def api(self, method: str, path: str, body: object = None) -> Any:
        """Calls the management API, which takes milliseconds where rabbitmqctl takes a second."""
        status, reply = http(
            method,
            f"http://127.0.0.1:{self.management_port}/api/{path}",
            None if body is None else json.dumps(body).encode(),
            {
                "Authorization": f"Basic {b64encode(b'guest:guest').decode()}",
                "Content-Type": "application/json",
            },
        )
        if status >= 300:
            raise RuntimeError(f"{method} {path} answered {status}: {reply.decode()}")
        return json.loads(reply) if reply else None


class Node:
    def __init__(self, folder: Path, shared_env: Mapping[str, str]) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.broker = Broker(free_port(), free_port())
        self.name = f"rabbit{self.broker.port}@localhost"
        self.process: Process | None = None
        self._env = {
            **shared_env,
            "RABBITMQ_NODENAME": self.name,
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_SERVER_ERL_ARGS": SMALL_VM,
            # The start script then becomes the VM, so signals reach it and not a shell.
            "RUNNING_UNDER_SYSTEMD": "true",
        }

    def configure(self, peers: Sequence["Node"], config: Mapping[str, str], advanced: str) -> None:
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.broker.port}",
            "management.tcp.ip": "127.0.0.1",
            "management.tcp.port": str(self.broker.management_port),
            "distribution.listener.interface": "127.0.0.1",
            "log.console": "true",
            "log.file": "false",
        }
        if len(peers) > 1:
            settings["cluster_formation.peer_discovery_backend"] = "classic_config"
            for number, peer in enumerate(peers, 1):
                settings[f"cluster_formation.classic_config.nodes.{number}"] = peer.name
        lines = (f"{key} = {value}\n" for key, value in {**settings, **config}.items())
        (self.folder / "rabbitmq.conf").write_text("".join(lines))
        (self.folder / "advanced.config").write_text(advanced)
        (self.folder / "enabled_plugins").write_text("[rabbitmq_management].")

    def launch(self) -> None:
        self.close()
        command = [BIN / "rabbitmq-server"]
        self.process = Process("rabbitmq", command, folder=self.folder, env=self._env)

    def wait_ready(self) -> None:
        assert self.process is not None
        ports = (self.broker.port, self.broker.management_port)
        self.process.wait_until(lambda: all(map(listening, ports)), "it listened")

    def start(self) -> None:
        """Starts it again, on the same ports and data."""
        self.launch()
        self.wait_ready()

    def stop(self) -> None:
        """An orderly shutdown. `close` is a crash."""
        assert self.process is not None
        self.process.stop()

    def close(self) -> None:
        if self.process is not None:
            self.process.close()

    def ctl(self, *arguments: str) -> str:
        command = [str(BIN / "rabbitmqctl"), *arguments]
        return subprocess.check_output(command, env=self._env, text=True, timeout=120)


class RabbitMQ:
    """A context manager that runs `nodes` nodes as one cluster, with a port mapper of its own.

    `config` adds to rabbitmq.conf, and `advanced` is the text of advanced.config.
    """

    def __init__(
        self,
        folder: Path,
        *,
        nodes: int = 1,
        config: Mapping[str, str] | None = None,
        advanced: str = "[].",
    ) -> None:
        self._folder = folder
        self._has_own_users = "definitions.local.path" in (config or {})
        self._epmd_port = free_port()
        self._env = {
            **clean_environment(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            # Also for the short-lived helper VMs, which would listen on every interface.
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        }
        self.nodes = [Node(folder / f"node{n}", self._env) for n in range(1, nodes + 1)]
        self.broker = self.nodes[0].broker
        for node in self.nodes:
            node.configure(self.nodes, config or {}, advanced)
        cookie = folder / ".erlang.cookie"
        cookie.touch(mode=0o600)
        cookie.write_text(secrets.token_hex(16))

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            epmd = Process("epmd", [BIN / "epmd"], folder=self._folder, env=self._env)
            stack.enter_context(epmd)
            epmd.wait_until(lambda: listening(self._epmd_port), "it listened")
            for node in self.nodes:
                stack.callback(node.close)
                node.launch()
            for node in self.nodes:
                node.wait_ready()
            if not self._has_own_users:
                self.broker.add_users()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
