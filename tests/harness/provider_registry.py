"""A private provider registry on loopback, whose one provider starts the real `random`."""

import hashlib
import io
import zipfile
from dataclasses import dataclass

from harness.paths import PROVIDER_MIRROR
from harness.pgp import Key
from harness.stand_in import Answer, Asked

HOST = "registry.example.org"
SOURCE = f"{HOST}/acme/random"


@dataclass
class ProviderRegistry:
    """`answer` is for a `stand_in`. It has the versions 1.0.0 and 2.0.0."""

    key: Key
    token: str
    is_down: bool = False

    def __post_init__(self) -> None:
        [real] = PROVIDER_MIRROR.glob("*/hashicorp/random/*/*/terraform-provider-*")
        self.platform = real.parent.name
        self.launcher = f'#!/bin/sh\nexec "{real}" "$@"\n'
        packed, entry = io.BytesIO(), zipfile.ZipInfo("terraform-provider-random")
        entry.external_attr = 0o100755 << 16
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(entry, self.launcher)
        self.package = packed.getvalue()
        self.checksum = hashlib.sha256(self.package).hexdigest()

    def answer(self, asked: Asked) -> Answer:
        sums, files = f"{self.checksum}  random.zip\n".encode(), f"http://{asked.headers['host']}"
        system, processor = self.platform.split("_")
        platform = {"os": system, "arch": processor}
        match asked.path.strip("/").split("/"):
            case ["random.zip"]:
                return Answer(self.package)
            case ["sums"]:
                return Answer(sums)
            case ["signature"]:
                signer = f"--local-user={self.key.fingerprint}"
                return Answer(self.key.keyring.gpg(signer, "--detach-sign", input=sums))
            case _ if self.is_down:
                return Answer(status=503, headers={"Retry-After": "0"})
            case _ if asked.headers.get("authorization") != f"Bearer {self.token}":
                return Answer(status=401)
            case [*_, "versions"]:
                common = {"protocols": ["5.0"], "platforms": [platform]}
                return Answer({"versions": [common | {"version": f"{n}.0.0"} for n in (1, 2)]})
            case _:
                keys = [{"key_id": self.key.fingerprint[-16:], "ascii_armor": self.key.armoured}]
                package = {
                    "protocols": ["5.0"],
                    "filename": "random.zip",
                    "download_url": f"{files}/random.zip",
                    "shasum": self.checksum,
                    "shasums_url": f"{files}/sums",
                    "shasums_signature_url": f"{files}/signature",
                    "signing_keys": {"gpg_public_keys": keys},
                }
                return Answer(package | platform)
