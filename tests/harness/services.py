"""What is too costly to start for each test, and so is shared."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from emulator.identity import DEFAULT_ACCOUNT
from harness.cloud import Cloud, emulator
from harness.paths import PROVIDER_MIRROR
from harness.rabbitmq import Broker, RabbitMQ

BUCKET = "tfleet-state"


@dataclass(frozen=True)
class Services:
    """Only addresses, so that it can be handed to other processes."""

    broker: Broker
    cloud: Cloud
    folder: Path
    provider_mirror: Path = PROVIDER_MIRROR
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the environment of every sandbox."""

    @property
    def data_dir(self) -> Path:
        """Shared by default, since filling one costs several seconds of CPU."""
        return self.folder / "data"


@contextmanager
def running_services() -> Iterator[Services]:
    # A short path, since Unix sockets are made under it.
    with tempfile.TemporaryDirectory(prefix="tfleet-", ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary).resolve()
        with emulator(folder / "emulator") as cloud, RabbitMQ(folder / "rabbitmq") as rabbitmq:
            cloud.client("s3", DEFAULT_ACCOUNT).create_bucket(Bucket=BUCKET)
            yield Services(rabbitmq.broker, cloud, folder)
