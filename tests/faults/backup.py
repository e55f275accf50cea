"""Taking Redis back in time, as a restore or a failover to a lagging replica does."""

import shutil
import tempfile
from pathlib import Path

from harness.redis_server import RedisServer


class Backup:
    def __init__(self, redis: RedisServer) -> None:
        self._redis = redis
        self._live = redis.folder / "appendonlydir"
        self._copy = Path(tempfile.mkdtemp(dir=redis.folder))
        # The copy may end in mid-command. Redis drops such a tail, as it does after a power cut.
        shutil.copytree(self._live, self._copy, dirs_exist_ok=True)

    def restore(self) -> None:
        self._redis.close()
        shutil.rmtree(self._live)
        self._copy.rename(self._live)
        self._redis.start()
