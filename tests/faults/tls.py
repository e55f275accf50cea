"""A private certificate authority, and a certificate from it for 127.0.0.1."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.paths import BIN


@dataclass(frozen=True)
class Certificates:
    authority: Path
    certificate: Path
    key: Path


def issue(folder: Path) -> Certificates:
    folder.mkdir()
    _create(folder, "authority", "-addext", "keyUsage=keyCertSign")
    _create(
        folder,
        "server",
        *("-CA", "authority.pem", "-CAkey", "authority.key"),
        *("-addext", "subjectAltName=IP:127.0.0.1"),
        *("-addext", "basicConstraints=CA:FALSE"),
    )
    return Certificates(folder / "authority.pem", folder / "server.pem", folder / "server.key")


def _create(folder: Path, name: str, *options: str) -> None:
    command = [
        *(str(BIN / "openssl"), "req", "-x509", "-days", "1", "-subj", f"/CN={name}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"),
        *("-keyout", f"{name}.key", "-out", f"{name}.pem", *options),
    ]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
