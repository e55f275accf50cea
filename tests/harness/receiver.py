"""An HTTP server on loopback that stands in for a webhook, a collector or an identity provider."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Self

from harness.net import free_port


@dataclass(frozen=True)
class Received:
    path: str
    headers: Message
    body: bytes
    method: str


type Reply = tuple[int, object] | tuple[int, object, dict[str, str]]
"""A status, JSON or `None`, and optionally headers."""


class Receiver:
    """A context manager. `answer` can be replaced at any time."""

    def __init__(self, answer: Callable[[Received], Reply] = lambda _: (200, None)) -> None:
        self.answer = answer
        self.received: list[Received] = []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Received(self.path, self.headers, body, self.command)
                receiver.received.append(request)
                answer = receiver.answer(request)
                status, reply, headers = answer if len(answer) == 3 else (*answer, {})
                content = b"" if reply is None else json.dumps(reply).encode()
                with suppress(OSError):  # The caller may have given up.
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(content)))
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(content)

            def do_GET(self) -> None:
                self.do_POST()

            def do_PUT(self) -> None:
                self.do_POST()

            def do_PATCH(self) -> None:
                self.do_POST()

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
