"""A replica of a fleet's Redis, and a sentinel that promotes it."""

from harness.fleet import Fleet
from harness.net import free_port, listening
from harness.redis_server import ADMIN, PASSWORD, RedisServer
from harness.waiting import wait_until


class Sentinel:
    """Both servers end with the fleet."""

    def __init__(self, fleet: Fleet) -> None:
        self._primary = fleet.redis
        self._primary.client.config_set("repl-diskless-sync-delay", 0)
        follow = {"replicaof": f"127.0.0.1 {self._primary.port}"}
        self.replica = fleet.cleanup.enter_context(RedisServer(fleet.folder / "replica", follow))
        # A sentinel that starts before the replica has joined takes ten seconds to find it.
        self.wait_for_replication()

        port = free_port()
        self.url = f"redis://127.0.0.1:{port}"
        config = fleet.folder / "sentinel.conf"
        config.write_text(
            f"bind 127.0.0.1\nport {port}\n"
            f"sentinel monitor tfleet 127.0.0.1 {self._primary.port} 1\n"
            f"sentinel auth-user tfleet {ADMIN}\nsentinel auth-pass tfleet {PASSWORD}\n"
            "sentinel down-after-milliseconds tfleet 2000\n"
            "sentinel failover-timeout tfleet 5000\n"
        )
        process = fleet.spawn("sentinel", ["redis-server", config, "--sentinel"])
        process.wait_until(lambda: listening(port), "it listened")
        process.wait_until(lambda: "+slave" in process.stdout, "it found the replica")

    def wait_for_replication(self) -> None:
        """Waits until the replica has all that the primary has now."""

        def offset(server: RedisServer) -> int:
            return int(server.client.info("replication")["master_repl_offset"])

        written = offset(self._primary)
        wait_until(
            lambda: (
                self.replica.client.info("replication")["master_link_status"] == "up"
                and offset(self.replica) >= written
            ),
            "the replica to catch up",
        )

    def wait_for_promotion(self) -> None:
        wait_until(lambda: self.replica.client.role()[0] == "master", "the replica's promotion")
