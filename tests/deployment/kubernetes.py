"""A real kube-apiserver with its etcd, and no controller or node. It only validates objects."""

import json
import secrets
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from deployment.tools import run
from faults import tls
from harness.net import free_port, listening
from harness.paths import BIN, clean_environment
from harness.process import Json, Process
from harness.waiting import wait_until


@dataclass(frozen=True)
class ApiServer:
    url: str
    token: str
    authority: Path

    def call(self, path: str, body: Json | None = None) -> tuple[int, str]:
        """A GET, or with a body a POST."""
        trusting = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=self.authority)
        )
        request = urllib.request.Request(
            f"{self.url}{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting)
        try:
            with opener.open(request, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def create(self, path: str, body: Json) -> None:
        status, reply = self.call(path, body)
        assert status == 201, reply

    def define(self, group: str, version: str, kind: str) -> None:
        """Stands in for an operator's definition. It takes any `spec`."""
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": version, "served": True, "storage": True}
        self.create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            {
                "metadata": {"name": f"{plural}.{group}"},
                "spec": {
                    "group": group,
                    "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
                },
            },
        )
        wait_until(lambda: plural in self.call(f"/apis/{group}/{version}")[1], f"the kind {kind}")

    @property
    def helm_environment(self) -> dict[str, str]:
        return {
            "HELM_KUBEAPISERVER": self.url,
            "HELM_KUBETOKEN": self.token,
            "HELM_KUBECAFILE": str(self.authority),
        }

    def is_ready(self) -> bool:
        with suppress(OSError):
            return self.call("/readyz")[0] == 200
        return False


@contextmanager
def api_server(folder: Path) -> Iterator[ApiServer]:
    folder.mkdir()
    env, certificates = clean_environment(folder), tls.issue(folder / "tls")
    etcd_port, port = free_port(), free_port()
    etcd_url, token = f"http://127.0.0.1:{etcd_port}", secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run(folder, "openssl", "genrsa", "-out", "signing.key", "2048")
    etcd = [
        str(BIN / "etcd"),
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
    ]
    apiserver = [
        str(BIN / "kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--token-auth-file=tokens.csv",
        f"--tls-cert-file={certificates.certificate}",
        f"--tls-private-key-file={certificates.key}",
        "--service-account-key-file=signing.key",
        "--service-account-signing-key-file=signing.key",
        "--service-account-issuer=https://kubernetes.test",
    ]
    with Process("etcd", etcd, folder=folder, env=env) as store:
        store.wait_until(lambda: listening(etcd_port), "it listened")
        with Process("kube-apiserver", apiserver, folder=folder, env=env) as process:
            server = ApiServer(f"https://127.0.0.1:{port}", token, Path(certificates.authority))
            process.wait_until(server.is_ready, "it was ready")
            yield server
