"""Reading AWS requests, and writing AWS's errors."""

import re
from dataclasses import dataclass
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl

from moto.core.request import Request as MotoRequest
from moto.core.routing import get_service_router
from werkzeug.exceptions import NotFound

from emulator.calls import Call
from emulator.identity import Identities

CREDENTIAL = re.compile(r"Credential=([^/]*)/\d+/([^/]*)/([^/]*)/")

# A status, S3's code, and every other service's code.
ERRORS = {
    "throttle": (400, "SlowDown", "Throttling"),
    "unavailable": (503, "ServiceUnavailable", "ServiceUnavailable"),
    "deny": (403, "AccessDenied", "AccessDenied"),
    "bad_credentials": (403, "InvalidAccessKeyId", "InvalidClientTokenId"),
    "expired": (403, "ExpiredToken", "ExpiredToken"),
}


@dataclass(frozen=True)
class Request:
    environ: dict[str, Any]
    body: bytes

    def wsgi(self, **extra: str) -> dict[str, Any]:
        """A WSGI environment with an unread body."""
        return {**self.environ, **extra, "wsgi.input": BytesIO(self.body)}


@dataclass(frozen=True)
class Reply:
    status: int
    headers: list[tuple[str, str]]
    body: bytes


def describe(request: Request, identities: Identities) -> Call:
    environ = request.environ
    signed = CREDENTIAL.search(environ.get("HTTP_AUTHORIZATION", ""))
    access_key, region, service = signed.groups() if signed else ("", "", "s3")
    action, key = _operation(request, service)
    return Call(
        account=identities.of(access_key).account,
        region=region,
        service=service,
        action=action,
        method=environ["REQUEST_METHOD"],
        key=key,
        access_key=access_key,
        run=environ.get("HTTP_X_AMZ_META_TFLEET_RUN"),
        conditional="HTTP_IF_MATCH" in environ or "HTTP_IF_NONE_MATCH" in environ,
    )


def _operation(request: Request, service: str) -> tuple[str, str]:
    path: str = request.environ["PATH_INFO"]
    if service not in ("s3", "route53"):
        form = dict(parse_qsl(request.body.decode(errors="replace")))
        subject = form.get("UserName") or form.get("GroupName") or form.get("RoleArn")
        return form.get("Action", "Unknown"), subject or ""
    try:
        action = get_service_router(service).match(MotoRequest(request.wsgi()))[0].name
    except NotFound:
        action = "Unknown"
    if service == "route53":
        return action, path
    _bucket, _, key = path.lstrip("/").partition("/")
    return action, key or dict(parse_qsl(request.environ["QUERY_STRING"])).get("prefix", "")


def error(kind: str, service: str) -> Reply:
    status, s3_code, code = ERRORS[kind]
    message = f"<Message>The emulator was told to answer: {kind}</Message>"
    if service == "s3":
        status = 503 if kind == "throttle" else status
        xml = f"<Error><Code>{s3_code}</Code>{message}</Error>"
    else:
        xml = f"<ErrorResponse><Error><Code>{code}</Code>{message}</Error></ErrorResponse>"
    return Reply(status, [("Content-Type", "text/xml")], xml.encode())
