"""A real Vault on loopback, as an OpenID Connect provider with people and groups."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

from harness.net import free_port
from harness.paths import BIN
from harness.process import Json
from harness.sandbox import Sandbox

ROOT_TOKEN = "token-of-the-provider"
PASSWORD = "a-password"
PROVIDER = "identity/oidc/provider/fleet"
CLAIMS = '{"username": {{identity.entity.name}}, "groups": {{identity.entity.groups.names}}}'


class VaultProvider:
    """It ends with the sandbox."""

    def __init__(self, sandbox: Sandbox, public_url: str) -> None:
        self._address = f"127.0.0.1:{free_port()}"
        options = [f"-dev-listen-address={self._address}", f"-dev-root-token-id={ROOT_TOKEN}"]
        vault = sandbox.spawn("vault", [BIN / "vault", "server", "-dev", *options])
        vault.wait_until(self._enables_passwords, "it was up")

        client = {"redirect_uris": [f"{public_url}/auth/callback"], "assignments": ["allow_all"]}
        self._call("identity/oidc/client/tfleet", client)
        self._call("identity/oidc/scope/person", {"template": CLAIMS})
        self._call(PROVIDER, {"allowed_client_ids": ["*"], "scopes_supported": ["person"]})

    @property
    def settings(self) -> Json:
        """tfleet's `[access.oidc]`."""
        client = self._call("identity/oidc/client/tfleet")["data"]
        return {
            "issuer": f"http://{self._address}/v1/{PROVIDER}",
            "client_id": client["client_id"],
            "client_secret": client["client_secret"],
            "scopes": ["openid", "person"],
            "name_claim": "username",
        }

    def add_person(self, name: str, group: str) -> None:
        """The group has no other member."""
        accessor = self._call("sys/auth")["data"]["userpass/"]["accessor"]
        self._call(f"auth/userpass/users/{name}", {"password": PASSWORD})
        entity = self._call("identity/entity", {"name": name})["data"]["id"]
        alias = {"name": name, "canonical_id": entity, "mount_accessor": accessor}
        self._call("identity/entity-alias", alias)
        self._call("identity/group", {"name": group, "member_entity_ids": [entity]})

    def authorize(self, url: str, name: str) -> str:
        """Signs in and authorizes, as Vault's page at `url` does. Gives the path back."""
        token = self._call(f"auth/userpass/login/{name}", {"password": PASSWORD})["auth"]
        granted = self._call(
            f"{PROVIDER}/authorize?{urlsplit(url).query}", token=token["client_token"]
        )
        return f"/auth/callback?{urlencode(granted)}"

    def _enables_passwords(self) -> bool:
        with suppress(OSError):
            self._call("sys/auth/userpass", {"type": "userpass"})
            return True
        return False

    def _call(self, route: str, body: Json | None = None, token: str = ROOT_TOKEN) -> Any:
        content = None if body is None else json.dumps(body).encode()
        request = Request(f"http://{self._address}/v1/{route}", content, {"X-Vault-Token": token})
        with urlopen(request) as response:
            return json.loads(response.read() or "null")
