"""Loopback ports, and HTTP to them."""

import random
import socket
import urllib.error
import urllib.request

# Below the kernel's ephemeral range, so that no outgoing connection takes a port between our
# choosing it and a server's binding it, or while that server restarts.
_PORTS = iter(random.SystemRandom().sample(range(15000, 32000), 17000))

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port() -> int:
    for port in _PORTS:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no free port is left")


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def http(
    method: str, url: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> tuple[int, bytes]:
    """The status and the body, whatever the status."""
    request = urllib.request.Request(url, body, headers or {}, method=method)
    try:
        with _DIRECT.open(request, timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
