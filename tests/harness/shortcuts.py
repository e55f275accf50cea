"""Spares the scenarios CPU that tests nothing. The benchmark and the demo do without."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import certifi

from harness.paths import PROVIDER_MIRROR
from harness.services import Services

PEM_END = "-----END CERTIFICATE-----\n"


def with_shortcuts(services: Services) -> Services:
    return replace(
        services,
        provider_mirror=_mirror_with_aws_launcher(services.folder / "mirror"),
        env={
            "SSL_CERT_FILE": str(_one_root_certificate(services.folder / "roots.pem")),
            # Collecting garbage is a quarter of each start of terraform or a provider.
            "GOGC": "400",
        },
    )


def _mirror_with_aws_launcher(mirror: Path) -> Path:
    """The real providers, with a script that starts the AWS one.

    Without the provider proxy, each terraform command hashes the provider: now the script, and not
    1.3 GB.
    """
    for package in PROVIDER_MIRROR.glob("*/*/*/*/*"):
        folder = mirror / package.relative_to(PROVIDER_MIRROR)
        folder.parent.mkdir(parents=True, exist_ok=True)
        if real := next(package.glob("terraform-provider-aws_*"), None):
            folder.mkdir()
            (folder / real.name).write_text(f'#!/bin/sh\nexec "{real}" "$@"\n')
            (folder / real.name).chmod(0o755)
        else:
            shutil.copytree(package, folder, copy_function=os.symlink)
    return mirror


def _one_root_certificate(path: Path) -> Path:
    """Each of tfleet's HTTP clients parses all of the system's, which is slow in a debug build."""
    path.write_text(certifi.contents().partition(PEM_END)[0] + PEM_END)
    return path
