"""An HTTP proxy in front of the emulator, which records the calls that change AWS.

Replaying those calls makes the same objects again, but the emulator gives them new ids. The old
ids cannot be replaced in states and plans, because tfleet stores digests of them. So after a replay
the proxy translates between the two, and tfleet sees the ids that it stored.
"""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from emulator.identity import Identities, static_key
from harness.cloud import Cloud
from harness.process import Json

CREDENTIAL = re.compile(r"Credential=(\w+)/\d+/([\w-]+)/(\w+)/")
ID = re.compile(r"<(\w*Id)>(?:/\w+/)?([\w-]{10,})<")
NOT_AN_OBJECT = {"RequestId", "requestId", "ownerId", "vpcOwnerId"}
READS = ("Generate", "Get", "List", "Describe", "Search", "AssumeRole")
FORM = "application/x-www-form-urlencoded"

type Response = tuple[int, list[tuple[str, str]], str]


class Recorder(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, cloud: Cloud) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.writes: list[Json] = []
        self._emulator = cloud.url.removeprefix("http://")
        self._identities = Identities()
        self._new_ids: dict[str, str] = {}
        """The emulator's id of each replayed object, under its recorded id."""

    def replay(self, writes: list[Json]) -> None:
        for call in writes:
            scope = f"{static_key(call['account'])}/20200101/{call['region']}/{call['service']}"
            headers = {
                "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}/aws4_request, Signature=0",
                "Content-Type": FORM if "form" in call else "application/xml",
            }
            body = urlencode(call["form"]) if "form" in call else call["xml"]
            status, _, reply = self._send("POST", call["path"], headers, body)
            assert status < 300, f"{call} was answered {status}: {reply}"
            made = _ids(reply)
            for name, recorded in call["ids"].items():
                self._new_ids.setdefault(recorded, made[name])

    def forward(self, method: str, path: str, headers: dict[str, str], body: str) -> Response:
        status, reply_headers, reply = self._send(method, path, headers, body)
        signed = CREDENTIAL.search(headers["authorization"])
        assert signed, headers
        key, region, service = signed.groups()
        form = {} if service == "route53" else dict(parse_qsl(body, keep_blank_values=True))
        action = form.get("Action", "")
        if status < 300 and action == "AssumeRole":
            self._identities.remember(body.encode(), reply.encode())
        if status < 300 and method == "POST" and not action.startswith(READS):
            call = {
                "account": self._identities.of(key).account,
                "region": region,
                "service": service,
            }
            content = {"form": form} if form else {"xml": body}
            self.writes.append({**call, "path": path, **content, "ids": _ids(reply)})
        old_ids = {new: old for old, new in self._new_ids.items()}
        return status, reply_headers, _replace(reply, old_ids)

    def _send(self, method: str, path: str, headers: dict[str, str], body: str) -> Response:
        path, body = _replace(path, self._new_ids), _replace(body, self._new_ids)
        with closing(HTTPConnection(self._emulator, timeout=60)) as connection:
            connection.request(method, path, body.encode(), headers)
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read().decode()


@contextmanager
def recorder(cloud: Cloud) -> Iterator[Recorder]:
    with Recorder(cloud) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Recorder
    protocol_version = "HTTP/1.1"

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def respond(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.pop("content-length", 0))).decode()
        status, fields, text = self.server.forward(self.command, self.path, headers, body)
        reply = text.encode()
        kept = {name.lower(): value for name, value in fields} | {"content-length": len(reply)}
        head = [f"HTTP/1.1 {status} -", *(f"{name}: {value}" for name, value in kept.items())]
        # One write, for the same reason as in the emulator's own server.
        self.wfile.write("\r\n".join([*head, "", ""]).encode() + reply)

    do_GET = do_POST = do_DELETE = respond


def _ids(reply: str) -> dict[str, str]:
    """The first value of each XML element that holds an id, and a new zone's name servers."""
    ids = {name: id for name, id in reversed(ID.findall(reply)) if name not in NOT_AN_OBJECT}
    servers = enumerate(re.findall(r"<NameServer>([^<]+)<", reply), 1)
    return ids | {f"NameServer{number}": server for number, server in servers}


def _replace(text: str, ids: Mapping[str, str]) -> str:
    for old, new in ids.items():
        text = text.replace(old, new)
    return text
