"""A module's providers come from the mirror, the worker's own mirrors, or their registries."""

import shutil

import pytest

from harness.modules import allow_modules, module, write_files
from harness.pgp import Keyring
from harness.provider_registry import HOST, SOURCE, ProviderRegistry
from harness.stand_in import stand_in
from scenarios.checks import verdict

TOKEN = "token-for-the-providers"
CODE = f"""
terraform {{
  required_providers {{
    private = {{ source = "{SOURCE}" }}
    random  = {{ source = "hashicorp/random" }}
  }}
}}
resource "random_id" "private" {{
  provider    = private
  byte_length = 1
}}
resource "random_id" "mirrored" {{ byte_length = 1 }}
"""


@pytest.fixture
def registry(sandbox, enter):
    """The worker has the registry's token, and a cache of its own for downloads."""
    registry = ProviderRegistry(enter(Keyring(sandbox.folder / "gpg")).sign_only("acme"), TOKEN)
    registry.server = enter(stand_in(registry.answer))
    # In place of the discovery that a registry answers over HTTPS.
    settings = f"""host "{HOST}" {{
      services = {{ "providers.v1" = "{registry.server.url}/providers/" }}
    }}"""
    write_files(sandbox.folder, {".tofurc": settings, "token": TOKEN})
    allow_modules(sandbox)
    sandbox.configure(worker={"data_dir": str(sandbox.folder / "data")})
    sandbox.configure(modules={"hosts": {HOST: {"token_file": "token"}}})
    return registry


def providers(sandbox, name):
    manifest = sandbox.stored(sandbox.prod, f"module/{name}", ".manifest.json")
    return manifest["releases"]["current"]["providers"]


def test_what_the_mirror_lacks_is_downloaded_once_with_the_host_s_token(sandbox, registry):
    registry.is_down = True
    attempts = {"max_attempts": 2, "retry_initial": "10ms"}
    failed = sandbox.run(module("a", CODE), worker=attempts).result
    assert (verdict(failed), failed["attempts"]) == (("failed", "source_unavailable"), 2), failed

    registry.is_down = False
    [mirrored] = sandbox.provider_mirror.glob("*/hashicorp/random/*")
    from_a_laptop = f"""provider "registry.opentofu.org/hashicorp/random" {{
      version = "{mirrored.name}"
      hashes  = ["h1:AAAA"]
    }}
    provider "{SOURCE}" {{
      version = "1.0.0"
      hashes  = ["h1:AAAA", "zh:{registry.checksum}"]
    }}"""
    locked = module("locked", files={"main.tf": CODE, ".terraform.lock.hcl": from_a_laptop})
    run = sandbox.run(module("a", CODE), module("b", CODE + "# other code"), locked)

    assert set(run.statuses.values()) == {"applied"}, run
    versions = [providers(sandbox, it)[SOURCE] for it in ("a", "b", "locked")]
    assert versions == ["2.0.0", "2.0.0", "1.0.0"]
    assert [it.path for it in registry.server.asked].count("/random.zip") == len(set(versions))
    assert TOKEN not in run.stdout + run.stderr


def test_a_provider_is_downloaded_if_no_version_in_the_mirror_fits(sandbox, registry):
    mirror = shutil.copytree(sandbox.provider_mirror, sandbox.folder / "own-mirror", symlinks=True)
    old = mirror / SOURCE / "0.1.0" / registry.platform / "terraform-provider-random"
    write_files(old.parent, {old.name: registry.launcher})
    old.chmod(0o755)
    sandbox.configure(terraform={"provider_mirror": str(mirror)})

    run = sandbox.run(module("a", CODE.replace(f'"{SOURCE}"', f'"{SOURCE}", version = ">= 1"')))

    assert run.code == 0, run
    assert providers(sandbox, "a")[SOURCE] == "2.0.0"


def test_the_mirrors_in_the_worker_s_own_settings_are_used(sandbox, registry):
    mirror = sandbox.folder / "own-mirror"
    launcher = mirror / SOURCE / "3.0.0" / registry.platform / "terraform-provider-random"
    write_files(launcher.parent, {launcher.name: registry.launcher})
    launcher.chmod(0o755)
    settings = f"""provider_installation {{
      filesystem_mirror {{ path = "{mirror}" }}
    }}"""
    write_files(sandbox.folder, {".tofurc": settings})

    run = sandbox.run(module("a", CODE))

    assert run.code == 0, run
    assert providers(sandbox, "a")[SOURCE] == "3.0.0"
    assert not registry.server.asked
