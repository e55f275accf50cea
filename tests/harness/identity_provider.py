"""An OpenID Connect provider that checks what a real one checks, and signs what it is told to."""

import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey

from harness.process import Json
from harness.receiver import Received, Receiver, Reply

CLIENT_ID, CLIENT_SECRET = "tfleet", "a-client-secret-of-some-length"
ACCESS_TOKEN = "an-access-token"


class IdentityProvider(Receiver):
    def __init__(self) -> None:
        super().__init__(self._serve)
        self.key = RSAKey.generate_key(2048, {"kid": "one"})
        self.user_info: Json = {"sub": "1"}
        self._codes: dict[str, tuple[dict[str, str], str]] = {}

    @property
    def settings(self) -> Json:
        return {"issuer": self.url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}

    def authorize(self, url: str, key: RSAKey | OctKey | None = None, **claims: object) -> str:
        """Stands for the person's visit to `url`. Gives the path that they are sent back to."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert url.startswith(f"{self.url}/authorize?")
        assert (asked["client_id"], asked["response_type"]) == (CLIENT_ID, "code")
        assert "openid" in asked["scope"].split()
        usual = {"iss": self.url, "aud": CLIENT_ID, "sub": "1", "nonce": asked["nonce"]}
        header = {"alg": "HS256" if isinstance(key, OctKey) else "RS256", "kid": "one"}
        token = jwt.encode(
            header, {**usual, "exp": int(time.time()) + 300, **claims}, key or self.key
        )
        code = secrets.token_hex(8)
        self._codes[code] = asked, token
        query = urlencode({"code": code, "state": asked["state"]})
        return f"{urlsplit(asked['redirect_uri']).path}?{query}"

    def _serve(self, request: Received) -> Reply:
        if request.path == "/.well-known/openid-configuration":
            return 200, {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "jwks_uri": f"{self.url}/keys",
                "userinfo_endpoint": f"{self.url}/userinfo",
            }
        if request.path == "/userinfo":
            is_known = request.headers["Authorization"] == f"Bearer {ACCESS_TOKEN}"
            return (200, self.user_info) if is_known else (401, None)
        if request.path == "/keys":
            return 200, {"keys": [{"kty": "unheard-of"}, self.key.as_dict(private=False)]}
        return self._redeem(request)

    def _redeem(self, request: Received) -> Reply:
        form = dict(parse_qsl(request.body.decode()))
        asked, token = self._codes.pop(form["code"], ({}, ""))
        challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        client = b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if (
            request.headers["Authorization"] == f"Basic {client}"
            and asked.get("code_challenge") == challenge.decode()
            and asked.get("redirect_uri") == form["redirect_uri"]
        ):
            return 200, {"id_token": token, "access_token": ACCESS_TOKEN, "token_type": "Bearer"}
        return 400, {"error": "invalid_grant"}
