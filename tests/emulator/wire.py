"""Reading AWS requests, and writing AWS's errors."""

import json
import re
from dataclasses import dataclass
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl, urlencode
from xml.sax.saxutils import escape

from moto.core.request import Request as MotoRequest
from moto.core.routing import get_service_router
from werkzeug.exceptions import NotFound

from emulator.calls import Call
from emulator.identity import Identities

CREDENTIAL = re.compile(r"Credential=([^/]*)/\d+/([^/]*)/([^/]*)/")

# The status and code of each refusal, unless the service has its own below.
ERRORS = {
    "throttle": (400, "Throttling"),
    "unavailable": (503, "ServiceUnavailable"),
    "deny": (403, "AccessDenied"),
    "bad_credentials": (403, "InvalidClientTokenId"),
    "expired": (403, "ExpiredToken"),
    "absent": (404, "NoSuchEntity"),
}
OWN_ERRORS = {
    ("s3", "throttle"): (503, "SlowDown"),
    ("s3", "bad_credentials"): (403, "InvalidAccessKeyId"),
    ("ec2", "throttle"): (503, "RequestLimitExceeded"),
    ("ec2", "deny"): (403, "UnauthorizedOperation"),
    ("ec2", "bad_credentials"): (401, "AuthFailure"),
    ("ec2", "expired"): (400, "RequestExpired"),
    ("ec2", "absent"): (400, "InvalidTransitGatewayID.NotFound"),
    ("organizations", "throttle"): (400, "TooManyRequestsException"),
    ("organizations", "unavailable"): (500, "ServiceException"),
    ("organizations", "deny"): (400, "AccessDeniedException"),
    ("ram", "throttle"): (429, "ThrottlingException"),
    ("ram", "unavailable"): (503, "ServiceUnavailableException"),
    ("ram", "deny"): (403, "AccessDeniedException"),
    ("ram", "bad_credentials"): (403, "UnrecognizedClientException"),
    ("ram", "expired"): (403, "ExpiredTokenException"),
}


@dataclass(frozen=True)
class Request:
    environ: dict[str, Any]
    body: bytes

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True))

    def with_form(self, changes: dict[str, str]) -> "Request":
        body = urlencode(self.form | changes).encode()
        return Request(self.environ | {"CONTENT_LENGTH": str(len(body))}, body)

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
        role=identities.of(access_key).role,
        session=identities.of(access_key).session,
        user_agent=environ.get("HTTP_USER_AGENT", ""),
        asked=request.form if action == "AssumeRole" else {},
    )


def _operation(request: Request, service: str) -> tuple[str, str]:
    path: str = request.environ["PATH_INFO"]
    if service not in ("s3", "route53", "ram"):
        form, target = request.form, request.environ.get("HTTP_X_AMZ_TARGET", "Unknown")
        subjects = ("UserName", "GroupName", "RoleArn", "RoleName", "PolicyArn")
        return form.get("Action", target.rpartition(".")[2]), next(
            (form[it] for it in subjects if it in form), ""
        )
    try:
        action = get_service_router(service).match(MotoRequest(request.wsgi()))[0].name
    except NotFound:
        action = "Unknown"
    if service != "s3":
        return action, path
    _bucket, _, key = path.lstrip("/").partition("/")
    return action, key or dict(parse_qsl(request.environ["QUERY_STRING"])).get("prefix", "")


def error(kind: str, service: str) -> Reply:
    status, code = OWN_ERRORS.get((service, kind), ERRORS[kind])
    return refusal(service, status, code, f"The emulator was told to answer: {kind}")


def empty(action: str) -> Reply:
    """One of IAM's lists, from before anything was put in it."""
    result = f"<{action}Result><IsTruncated>false</IsTruncated></{action}Result>"
    return Reply(
        200,
        [("Content-Type", "text/xml")],
        f"<{action}Response>{result}</{action}Response>".encode(),
    )


def refusal(service: str, status: int, code: str, message: str) -> Reply:
    if service in ("organizations", "ram"):
        headers = [("Content-Type", "application/json"), ("x-amzn-ErrorType", code)]
        return Reply(status, headers, json.dumps({"message": message}).encode())
    xml = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    if service == "ec2":
        xml = f"<Response><Errors>{xml}</Errors></Response>"
    elif service != "s3":
        xml = f"<ErrorResponse>{xml}</ErrorResponse>"
    return Reply(status, [("Content-Type", "text/xml")], xml.encode())
