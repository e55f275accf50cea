"""A Redis server on loopback, with the settings and the users that deploy/redis ships."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from harness.net import free_port
from harness.paths import BIN, OLDEST_REDIS, ROOT, clean_environment
from harness.process import Process

SHIPPED = ROOT / "deploy/redis"
ADMIN = "tests"
PASSWORD = "the-ledger-s-password"


class RedisServer:
    """A context manager. `config` adds to redis.conf, or overrides it.

    `url` signs in as the shipped user. `client` signs in as `ADMIN`, who may do anything.
    """

    def __init__(self, folder: Path, config: Mapping[str, str] | None = None) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.port = free_port()
        self.url = self.url_at(self.port)
        self.program = BIN / "redis-server"
        self.process: Process | None = None
        shipped = (SHIPPED / "users.acl").read_text().rstrip()
        users = f"{shipped} >{PASSWORD}\nuser {ADMIN} on >{PASSWORD} ~* &* +@all\n"
        (folder / "users.acl").write_text(users)
        settings = {
            "include": str(SHIPPED / "redis.conf"),
            "aclfile": str(folder / "users.acl"),
            "masteruser": ADMIN,
            "masterauth": PASSWORD,
            "bind": "127.0.0.1",
            "port": str(self.port),
            **(config or {}),
        }
        (folder / "redis.conf").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
        self.client = redis.Redis(
            "127.0.0.1",
            self.port,
            username=ADMIN,
            password=PASSWORD,
            decode_responses=True,
            retry=Retry(NoBackoff(), 1),
        )

    def url_at(self, port: int) -> str:
        """Through a proxy on that port."""
        return f"redis://tfleet:{PASSWORD}@127.0.0.1:{port}"

    def start(self) -> None:
        """Also starts it again, on the same port and data."""
        self.close()
        self.process = Process(
            "redis",
            [self.program, self.folder / "redis.conf"],
            folder=self.folder,
            env=clean_environment(self.folder),
        )
        self.process.wait_until(self._answers, "it answered")

    def downgrade(self) -> None:
        """Starts again with no data, as the oldest version that the manual promises."""
        self.close()
        shutil.rmtree(self.folder / "appendonlydir")
        self.program = OLDEST_REDIS
        self.start()

    def stop(self) -> None:
        """An orderly shutdown. `close` is a crash."""
        assert self.process is not None
        self.process.stop()

    def close(self) -> None:
        self.client.close()
        if self.process is not None:
            self.process.close()

    def _answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.ConnectionError:
            return False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
