"""Short ways to write modules, and the sources that they come from."""

import json
import subprocess
from pathlib import Path

from harness.paths import clean_environment
from harness.process import Json
from harness.sandbox import Sandbox

ECHO = """
variable "value" {
  type    = any
  default = "default"
}
resource "terraform_data" "held" { input = var.value }
output "value" { value = var.value }
"""
"""A module that needs no provider, and gives back what it is given."""


def module(name: str, code: str | None = None, account: str = "prod", **spec: object) -> Json:
    """`code` is its inline main.tf."""
    files = {"files": {"main.tf": code}} if code else {}
    return {"kind": "module", "name": name, "account": account, "spec": files | spec}


def cluster(name: str, account: str = "prod", **spec: object) -> Json:
    return {"kind": "cluster", "name": name, "account": account, "spec": spec}


def output_of(name: str, output: str = "value", **more: str) -> Json:
    return {"module": name, "output": output, **more}


def allow_modules(sandbox: Sandbox, *more: str) -> Path:
    """Allows inline files, and the sources in a folder, which it returns."""
    sources = sandbox.folder / "sources"
    sources.mkdir()
    listed = [str(sources), f"git::file://{sources}", *more]
    sandbox.configure(modules={"allow_inline": True, "allowed_sources": listed})
    return sources


def write_files(folder: Path, files: dict[str, str]) -> str:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


def commit(repository: Path, files: dict[str, str], tag: str) -> None:
    write_files(repository, files)
    git = [
        "git",
        "-C",
        str(repository),
        "-c",
        "user.name=tests",
        "-c",
        "user.email=tests@localhost",
    ]
    steps = ["init --initial-branch=main", "add --all", "commit --message=change", f"tag {tag}"]
    for step in [*steps, "update-server-info"]:
        env = clean_environment(repository.parent)
        subprocess.run([*git, *step.split()], env=env, check=True, capture_output=True)


def running(script: str) -> str:
    """Code that runs a shell script while it applies. A failure of the script fails the run."""
    command = json.dumps(script).replace("${", "$${")
    return f"""resource "terraform_data" "script" {{
      provisioner "local-exec" {{ command = {command} }}
    }}
    """


def vpcs(*names: str, provider: str = "") -> str:
    """Code for VPCs that are made in turn. Unlike most objects, a VPC can be made twice."""
    after = ["", *(f"depends_on = [aws_vpc.{name}]" for name in names)]
    return provider + "".join(
        f"""
        resource "aws_vpc" "{name}" {{
          cidr_block = "10.0.0.0/16"
          tags       = {{ Name = "{name}" }}
          {depends_on}
        }}"""
        for name, depends_on in zip(names, after, strict=False)
    )
