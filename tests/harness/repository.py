"""A team's own terraform: a repository, a bucket for its states, and a table for their locks."""

import json
from pathlib import Path

from harness.modules import allow_modules, write_files
from harness.plain import cli_environment
from harness.process import Json, Process
from harness.sandbox import Outcome, Sandbox, finish

REGION = "us-east-1"
TABLE = "locks"


class Repository:
    """Its bucket and its table are in the account of tfleet's own credentials."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.bucket = sandbox, f"team-{sandbox.name}"
        self.folder = allow_modules(sandbox)
        self.s3, self.table = (sandbox.cloud.client(it, sandbox.home) for it in ("s3", "dynamodb"))
        self.s3.create_bucket(Bucket=self.bucket)
        self.table.create_table(
            TableName=TABLE,
            KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        sandbox.configure(accounts={"prod": {"allowed_states": [f"s3://{self.bucket}"]}})

    def settings(self, key: str) -> str:
        """A backend's, as HCL."""
        settings: Json = {
            "bucket": self.bucket,
            "key": key,
            "region": REGION,
            "dynamodb_table": TABLE,
        }
        settings |= {"use_path_style": True, "skip_credentials_validation": True}
        return "".join(f"{name} = {json.dumps(it)}\n" for name, it in settings.items())

    def root(self, name: str, code: str, **files: str) -> Path:
        backend = f'terraform {{\n backend "s3" {{\n{self.settings(f"{name}.tfstate")} }}\n}}\n'
        return Path(
            write_files(self.folder / name, {"main.tf": code, "backend.tf": backend, **files})
        )

    def url(self, name: str) -> str:
        return f"s3://{self.bucket}/{name}.tfstate"

    def state(self, name: str) -> Json:
        return dict(
            json.load(self.s3.get_object(Bucket=self.bucket, Key=f"{name}.tfstate")["Body"])
        )

    def start(self, folder: Path, command: str) -> Process:
        env = cli_environment(self.sandbox) | {"TG_NON_INTERACTIVE": "true", "TG_TF_PATH": "tofu"}
        return self.sandbox.spawn("team", command.split(), env, cwd=folder)

    def run(self, folder: Path, *commands: str) -> Outcome:
        """Each has to succeed."""
        for command in commands:
            outcome = finish(self.start(folder, command))
            assert outcome.code == 0, outcome
        return outcome
