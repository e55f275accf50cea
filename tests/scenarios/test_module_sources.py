"""Modules come from git, a registry or an archive, with the keys that the configuration has."""

import base64
import getpass
import io
import ssl
import tarfile

from faults.tls import issue
from harness.modules import allow_modules, commit, module
from harness.sshd import start_sshd
from harness.stand_in import Answer, stand_in

TOKEN = "token-for-the-sources"


def version(number):
    """A package whose module calls its neighbour."""
    return {
        "app/main.tf": 'module "lib" { source = "../lib" }\noutput "is" { value = module.lib.is }',
        "lib/main.tf": f'variable "unused" {{ default = 0 }}\noutput "is" {{ value = {number} }}',
    }


def outcomes(run):
    return {
        it["stack"].removeprefix("module/"): it["outputs"].get("is", it["reason"])
        for it in run.lines
    }


def test_git_gives_the_ref_that_is_named_over_ssh_with_the_hosts_key(sandbox):
    sshd = start_sshd(sandbox)
    remote = f"git::ssh://{getpass.getuser()}@127.0.0.1:{sshd.port}{sandbox.folder}/sources"
    repository = allow_modules(sandbox, remote) / "infra"
    commit(repository, version(1), "v1")
    commit(repository, version(2), "v2")
    sshd.key.chmod(0o644)
    login = {"ssh_key_file": str(sshd.key), "known_hosts_file": str(sshd.known_hosts)}
    old = module("old", source=f"{remote}/infra//app?ref=v1")
    others = [
        module("new", source=f"git::file://{repository}//app"),
        module("slip", source=f"git::file://{repository}//app?ref=v3"),
    ]

    keyless = {
        "127.0.0.1": {
            "known_hosts_file": str(sshd.known_hosts),
            "ssh_key_file": str(sshd.key.with_name("host")),
        }
    }
    assert outcomes(sandbox.run(old, modules={"hosts": keyless})) == {"old": "source_unavailable"}
    run = sandbox.run(old, *others, modules={"hosts": {"127.0.0.1": login}})

    assert outcomes(run) == {"old": 1, "new": 2, "slip": "source_unavailable"}, run


def test_a_token_is_sent_to_git_an_archive_and_a_registry_and_nowhere_else(sandbox, enter):
    repository, packed = sandbox.folder / "infra", io.BytesIO()
    commit(repository, version(1), "v1")
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for folder in ("app", "lib"):
            archive.add(repository / folder, folder)
    basic = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()

    def answer(asked):
        path = asked.path.split("?")[0]
        if path.startswith("/registry/"):
            if asked.headers.get("authorization") != f"Bearer {TOKEN}":
                return Answer(status=401)
            if path.endswith("/versions"):
                return Answer(
                    {"modules": [{"versions": [{"version": "1.2.0"}, {"version": "2.0.0"}]}]}
                )
            return Answer(status=204, headers={"X-Terraform-Get": f"{server.url}/app.tar.gz//app"})
        if asked.headers.get("authorization") != f"Basic {basic}":
            return Answer(status=401, headers={"WWW-Authenticate": 'Basic realm="sources"'})
        if path == "/app.tar.gz":
            return Answer(packed.getvalue())
        file = repository / ".git" / path.removeprefix("/infra.git/")
        return Answer(file.read_bytes()) if file.is_file() else Answer(status=404)

    server = enter(stand_in(answer))
    allow_modules(sandbox, f"git::{server.url}", server.url, "registry.example.org/acme")
    (sandbox.folder / "token").write_text(f"\ufeff{TOKEN}\r\n")
    hosts = {host: {"token_file": "token"} for host in (server.host, "registry.example.org")}
    # In place of the discovery that a registry answers over HTTPS.
    settings = sandbox.folder / "cli.tfrc"
    settings.write_text(f"""host "registry.example.org" {{
      services = {{ "modules.v1" = "{server.url}/registry/" }}
    }}""")
    seen = sandbox.outside / "environment"
    look = f"""resource "terraform_data" "x" {{
      provisioner "local-exec" {{ command = "env > {seen}; cat ~/.netrc >> {seen} || true" }}
    }}"""
    resources = [
        module("git", source=f"git::{server.url}/infra.git//app?ref=v1", files={"look.tf": look}),
        module("archive", source=f"{server.url}/app.tar.gz//app"),
        module("registry", source="registry.example.org/acme/app/aws", version="~> 1.0"),
    ]

    run = sandbox.run(
        *resources, modules={"hosts": hosts}, env={"TF_CLI_CONFIG_FILE": str(settings)}
    )

    assert outcomes(run) == {"git": 1, "archive": 1, "registry": 1}, run
    assert "/registry/acme/app/aws/1.2.0/download" in [it.path for it in server.asked]
    assert TOKEN not in run.stdout + run.stderr + seen.read_text()
    assert str(settings) not in seen.read_text()


def test_s3_gets_the_worker_s_keys_and_both_it_and_git_trust_a_private_authority(sandbox, enter):
    repository, packed = sandbox.folder / "infra", io.BytesIO()
    commit(repository, version(1), "v1")
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for folder in ("app", "lib"):
            archive.add(repository / folder, folder)

    def answer(asked):
        path = asked.path.split("?")[0]
        if path == "/bucket/app.tar.gz":
            is_signed = sandbox.env["AWS_ACCESS_KEY_ID"] in asked.headers.get("authorization", "")
            return Answer(packed.getvalue()) if is_signed else Answer(status=403)
        file = repository / ".git" / path.removeprefix("/infra.git/")
        return Answer(file.read_bytes()) if file.is_file() else Answer(status=404)

    issued, tls = issue(sandbox.folder / "tls"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(issued.certificate, issued.key)
    url = enter(stand_in(answer, tls)).url
    allow_modules(sandbox, f"s3::{url}/bucket", f"git::{url}")

    run = sandbox.run(
        module("s3", source=f"s3::{url}/bucket/app.tar.gz//app"),
        module("other", source=f"s3::{url}/other/app.tar.gz//app"),
        module("git", source=f"git::{url}/infra.git//app?ref=v1"),
        env={"SSL_CERT_FILE": str(issued.authority)},
    )

    assert outcomes(run) == {"s3": 1, "git": 1, "other": "source_not_allowed"}, run


def test_a_clone_that_fails_says_why(sandbox):
    source = f"git::file://{allow_modules(sandbox)}/absent.git"

    message = sandbox.run(module("m", source=source), worker={"max_attempts": 1}).result["message"]

    assert "does not appear to be a git repository" in message, message
    assert "mmm" not in message
