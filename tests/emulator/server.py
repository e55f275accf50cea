"""An HTTP/1.1 server that keeps connections open, as AWS does and moto's own server does not."""

import re
import sys
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from werkzeug.serving import DechunkedInput

from emulator import control
from emulator.aws import Aws
from emulator.wire import Reply, Request


class Server(ThreadingHTTPServer):
    request_queue_size = 1024  # A zone's apply opens a hundred connections at once.

    def __init__(self, port: int) -> None:
        self.aws = Aws()
        super().__init__(("127.0.0.1", port), Handler)


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    # Nagle's algorithm can hold back the end of a reply for 40 ms.
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # Tests kill clients in mid-call.
            super().handle()

    def respond(self) -> None:
        request = self._read()
        if self.path.startswith(control.PREFIX):
            self._write(control.answer(self.server.aws, request))
        else:
            self._write(self.server.aws.answer(request))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def _read(self) -> Request:
        if "chunked" in self.headers.get("Transfer-Encoding", ""):
            body = DechunkedInput(self.rfile).readall()  # type: ignore[arg-type]
            del self.headers["Transfer-Encoding"]
        else:
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            if len(body) < length:
                raise ConnectionAbortedError  # AWS does not store half an upload either.
        # S3 Control's host has the account's id in front, so its calls come as if to a proxy.
        self.path = re.sub(r"^http://[^/]*", "", self.path)
        path, _, query = self.path.partition("?")
        environ = {f"HTTP_{k.upper().replace('-', '_')}": v for k, v in self.headers.items()}
        return Request(
            {
                **environ,
                "CONTENT_LENGTH": str(len(body)),
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "PATH_INFO": unquote(path, encoding="latin-1"),
                "QUERY_STRING": query,
                "RAW_URI": self.path,
                "REQUEST_METHOD": self.command,
                "SERVER_NAME": "127.0.0.1",
                "SERVER_PORT": str(self.server.server_port),
                "SERVER_PROTOCOL": self.request_version,
                "wsgi.errors": sys.stderr,
                "wsgi.url_scheme": "http",
            },
            body,
        )

    def _write(self, reply: Reply) -> None:
        headers = {name.lower(): value for name, value in reply.headers}
        if self.command != "HEAD" or "content-length" not in headers:
            headers["content-length"] = str(len(reply.body))
        headers.setdefault("date", self.date_time_string())
        status = f"{self.protocol_version} {reply.status} {HTTPStatus(reply.status).phrase}"
        lines = [status, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        body = b"" if self.command == "HEAD" else reply.body
        # One write. On a busy machine the provider can close a connection between the headers and
        # a body that follows them, and it then repeats a call that has taken effect.
        self.wfile.write("\r\n".join(lines).encode("latin-1") + body)


def serve(port: int) -> None:
    with Server(port) as server:
        server.serve_forever()
