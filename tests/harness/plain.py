"""Terraform as a person runs it, with its own S3 backend, on a state that tfleet wrote."""

import json
from pathlib import Path

from harness.account import Account
from harness.process import Json, Process
from harness.sandbox import Outcome, Sandbox, finish
from harness.services import BUCKET


class Plain:
    def __init__(
        self, sandbox: Sandbox, account: Account, stack: str, rendered: Json, binary: str = "tofu"
    ) -> None:
        """`rendered` is the stack's configuration, as `Sandbox.render` gives it."""
        self.folder = sandbox.folder / f"plain-{binary}" / account.name / stack
        self.folder.mkdir(parents=True)
        self.env = sandbox.cloud.environment(account.id) | cli_environment(sandbox)
        self._sandbox = sandbox
        self._binary = binary
        self.write(rendered)
        backend = {
            "bucket": BUCKET,
            "key": sandbox.key(account, stack),
            "use_lockfile": True,
            "use_path_style": True,
            "skip_credentials_validation": True,
            "skip_requesting_account_id": True,
        }
        override = {"terraform": {"backend": {"s3": backend}}}
        (self.folder / "backend_override.tf.json").write_text(json.dumps(override))

    def write(self, rendered: Json) -> None:
        (self.folder / "main.tf.json").write_text(json.dumps(rendered))

    def start(self, *arguments: str) -> Process:
        return self._sandbox.spawn("plain", [self._binary, *arguments], self.env, cwd=self.folder)

    def run(self, *arguments: str) -> Outcome:
        return finish(self.start(*arguments))

    def check(self, *arguments: str) -> None:
        outcome = self.run(*arguments)
        assert outcome.code == 0, outcome

    def init(self) -> None:
        self.check("init")


def cli_environment(sandbox: Sandbox) -> dict[str, str]:
    """Has either CLI link its providers from the local mirror, and never ask a registry."""
    config = sandbox.folder / "terraformrc"
    if not config.exists():
        mirror = _mirror_for_both_registries(sandbox.provider_mirror, sandbox.folder / "mirror")
        config.write_text(f'provider_installation {{ filesystem_mirror {{ path = "{mirror}" }} }}')
    return {"TF_CLI_CONFIG_FILE": str(config), "TF_INPUT": "0", "TF_CLI_ARGS": "-no-color"}


def _mirror_for_both_registries(source: Path, mirror: Path) -> Path:
    packaged = source / "registry.terraform.io"
    for package in packaged.glob("*/*/*/*"):
        for registry in ("registry.terraform.io", "registry.opentofu.org"):
            # A mirror may hold links only at its last level.
            link = mirror / registry / package.relative_to(packaged)
            link.parent.mkdir(parents=True)
            link.symlink_to(package)
    return mirror
