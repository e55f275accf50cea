"""Real GnuPG, with a home of its own, in the part of the people who receive passwords."""

import base64
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.paths import clean_environment
from harness.waiting import DEADLINE


class Keyring:
    """A context manager."""

    def __init__(self, home: Path) -> None:
        home.mkdir(mode=0o700)
        self.home = home
        self._env = clean_environment(home) | {"GNUPGHOME": str(home)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends the agent that gpg started for this home."""
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], env=self._env, timeout=DEADLINE)

    def curve25519(self, name: str) -> "Key":
        """What GnuPG has made by default since 2.3."""
        return self._generate(name, "future-default", "default", "never")

    def rsa(self, name: str) -> "Key":
        key = self._generate(name, "rsa2048", "sign", "never")
        self.gpg("--quick-add-key", key.fingerprint, "rsa2048", "encr", "never")
        return key

    def brainpool(self, name: str) -> "Key":
        key = self._generate(name, "brainpoolP256r1", "sign", "never")
        self.gpg("--quick-add-key", key.fingerprint, "brainpoolP256r1", "encr", "never")
        return key

    def sign_only(self, name: str) -> "Key":
        return self._generate(name, "ed25519", "sign", "never")

    def expired(self, name: str) -> "Key":
        long_ago = "--faked-system-time=20200101T000000"
        return self._generate(name, "future-default", "default", "1y", options=(long_ago,))

    def revoked(self, name: str) -> "Key":
        key = self.curve25519(name)
        certificate = (self.home / "openpgp-revocs.d" / f"{key.fingerprint}.rev").read_bytes()
        # A colon guards the stored certificate against being imported by accident.
        self.gpg("--import", input=certificate.replace(b":-----BEGIN", b"-----BEGIN"))
        return key

    def decrypt(self, ciphertext: str) -> str:
        """`base64 -d | gpg --decrypt`, as the manual says."""
        return self.gpg("--decrypt", input=base64.b64decode(ciphertext, validate=True)).decode()

    def gpg(self, *arguments: str, input: bytes = b"") -> bytes:
        command = ["gpg", "--batch", "--pinentry-mode=loopback", "--passphrase=", *arguments]
        done = subprocess.run(
            command, input=input, env=self._env, capture_output=True, timeout=DEADLINE
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def _generate(self, name: str, *kind: str, options: tuple[str, ...] = ()) -> "Key":
        arguments = ["--status-fd=1", "--quick-generate-key", f"<{name}@example.org>", *kind]
        status = self.gpg(*options, *arguments).decode().splitlines()
        [created] = (line.split() for line in status if "KEY_CREATED" in line)
        return Key(self, fingerprint=created[3])


@dataclass(frozen=True)
class Key:
    keyring: Keyring
    fingerprint: str

    @property
    def armoured(self) -> str:
        return self.keyring.gpg("--armor", "--export", self.fingerprint).decode()

    @property
    def base64(self) -> str:
        return base64.b64encode(self.keyring.gpg("--export", self.fingerprint)).decode()

    @property
    def secret(self) -> str:
        return self.keyring.gpg("--armor", "--export-secret-keys", self.fingerprint).decode()
