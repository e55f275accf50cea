"""A dispatcher and a worker that follow the fleet's configuration while they run."""

import tomli_w

from harness.api import Api
from harness.fleet import Fleet
from harness.net import free_port


class Reloading:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._path, self._reloads = fleet, fleet.folder / "reloading.toml", 0
        self._write()
        http, health = (f"127.0.0.1:{free_port()}" for _ in range(2))
        env = {
            "TFLEET_CONFIG": str(self._path),
            "TFLEET_HTTP_LISTEN": http,
            "TFLEET_WORKER_LISTEN": health,
        }
        self.dispatcher, self.worker = (fleet.start(it, env=env) for it in ("dispatcher", "worker"))
        self.dispatcher.wait_for_log("dispatcher ready")
        self.worker.wait_for_log("worker ready")
        self.api = Api(f"http://{http}")

    def reload(self) -> None:
        """Returns once both have the configuration as it is now."""
        self._write()
        self._reloads += 1
        for service in (self.worker, self.dispatcher):
            service.wait_for_log("configuration reloaded", count=self._reloads)

    def _write(self) -> None:
        draft = self._path.with_suffix(".draft")
        draft.write_text(tomli_w.dumps(self._fleet.config))
        draft.replace(self._path)
