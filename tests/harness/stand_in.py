"""A small HTTP server on loopback, which records its requests."""

import json
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Asked:
    method: str
    path: str
    headers: dict[str, str]
    """With the names in lower case."""
    body: bytes


@dataclass(frozen=True)
class Answer:
    body: object = b""
    """Anything but bytes is sent as JSON."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class StandIn:
    answer: Callable[[Asked], Answer]
    host: str = ""
    """With its port."""
    scheme: str = "http"
    asked: list[Asked] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}"


@contextmanager
def stand_in(
    answer: Callable[[Asked], Answer], tls: ssl.SSLContext | None = None
) -> Iterator[StandIn]:
    served = StandIn(answer, scheme="https" if tls else "http")

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            served.asked.append(asked := Asked(self.command, self.path, headers, body))
            reply = served.answer(asked)
            content, kind = reply.body, "application/octet-stream"
            if not isinstance(content, bytes):
                content, kind = json.dumps(content).encode(), "application/json"
            self.send_response(reply.status)
            own = {"Content-Type": kind, "Content-Length": str(len(content))}
            for name, value in (own | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content if self.command != "HEAD" else b"")

        do_GET = do_HEAD = do_POST = do_PUT = respond

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        served.host = f"127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield served
        finally:
            server.shutdown()
