"""A small file system that can be filled."""

import errno
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class CannotMountError(Exception):
    """Mounting takes privileges that not every machine grants."""


@contextmanager
def small_disk(folder: Path) -> Iterator[Path]:
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs", str(folder)]
    mounted = subprocess.run(command, capture_output=True, text=True)
    if mounted.returncode != 0:
        raise CannotMountError(f"cannot mount a tmpfs: {mounted.stderr.strip()}")
    try:
        yield folder
    finally:
        # Lazily, since a worker may still have files open on it.
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk: Path, spare: int = 0) -> Iterator[None]:
    """Leaves only `spare` bytes free."""
    assert disk.is_mount(), "only a disk from `small_disk` may be filled"
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        file.truncate(max(file.tell() - spare, 0))
    try:
        yield
    finally:
        ballast.unlink()
