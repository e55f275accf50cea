"""A TCP proxy between two loopback ports, which can drop traffic silently, as a network does."""

import socket
import threading
from contextlib import suppress
from typing import Self

from harness.net import free_port


class Proxy:
    """A context manager. It listens on `port`."""

    def __init__(self, server_port: int) -> None:
        self.port = free_port()
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets: list[socket.socket] = []
        self._dropping_requests = self._dropping_replies = False

    def cut(self, *, requests_only: bool = False) -> None:
        """Connections stay open, so that only a timeout can tell."""
        self._dropping_requests, self._dropping_replies = True, not requests_only

    def restore(self) -> None:
        """Also ends the old connections, whose streams now have holes."""
        while self._sockets:
            _hang_up(self._sockets.pop())
        self._dropping_requests = self._dropping_replies = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.restore()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        address = ("127.0.0.1", self._server_port)
        with suppress(OSError), client, socket.create_connection(address) as server:
            self._sockets += [client, server]
            replies = threading.Thread(target=self._pump, args=[server, client, False], daemon=True)
            replies.start()
            self._pump(client, server, True)
            replies.join()

    def _pump(self, source: socket.socket, sink: socket.socket, requests: bool) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(65536):
                if not (self._dropping_requests if requests else self._dropping_replies):
                    sink.sendall(data)
        _hang_up(sink)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
