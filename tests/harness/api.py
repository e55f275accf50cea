"""A caller of the HTTP API, and the configuration that grants it access."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from email.message import Message
from hashlib import sha256
from http.client import HTTPConnection, HTTPResponse
from time import monotonic
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

from harness.process import Json
from harness.sandbox import Sandbox
from harness.waiting import DEADLINE


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Message = field(repr=False)
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def ok(self) -> Any:
        """The JSON of a success."""
        assert self.status in (200, 202), self
        return self.json

    def problem(self, status: int) -> Json:
        assert (self.status, self.headers["Content-Type"]) == (status, "application/problem+json")
        assert self.json["status"] == status
        return dict(self.json)


@dataclass(frozen=True)
class ServerEvent:
    name: str
    data: Any
    id: str | None


class Stream:
    def __init__(self, response: HTTPResponse) -> None:
        assert response.status == 200, response.read()
        self._response = response
        self.last_id: str | None = None

    def __iter__(self) -> Iterator[ServerEvent]:
        fields: dict[str, str] = {}
        deadline = monotonic() + DEADLINE
        while line := self._response.readline().decode():
            assert monotonic() < deadline, "the stream neither ended nor gave what was awaited"
            name, _, value = line.rstrip("\n").partition(":")
            fields[name] = value.strip()
            if line == "\n":
                self.last_id = fields.get("id", self.last_id)
                if "data" in fields:
                    yield ServerEvent(fields["event"], json.loads(fields["data"]), fields.get("id"))
                fields = {}

    def until(self, name: str, sign: Callable[[Any], object] = lambda _: True) -> Any:
        """The data of the next such event."""
        return next(event.data for event in self if event.name == name and sign(event.data))


@dataclass(frozen=True)
class Api:
    """A path that does not start with `/` is under /api/v1."""

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)

    def signed(self, name: str) -> Self:
        return self.with_headers({"Authorization": f"Bearer {token_of(name)}"})

    def with_headers(self, headers: Mapping[str, str]) -> Self:
        return replace(self, headers={**self.headers, **headers})

    def get(self, path: str, **query: object) -> Answer:
        return self.request("GET", path, None, **query)

    def post(self, path: str, body: object, **query: object) -> Answer:
        return self.request("POST", path, body, **query)

    def request(self, method: str, path: str, body: object, **query: object) -> Answer:
        """Of a stream, it reads only the first event."""
        with self._open(method, path, body, query) as response:
            if response.headers["Content-Type"] != "text/event-stream":
                return Answer(response.status, response.headers, response.read())
            return Answer(
                response.status, response.headers, b"".join(iter(response.readline, b"\n"))
            )

    def pages(self, path: str, **query: object) -> list[list[Json]]:
        pages = [self.get(path, **query).ok]
        while pages[-1]["next"] is not None:
            pages.append(self.get(path, **query, after=pages[-1]["next"]).ok)
        return [page["items"] for page in pages]

    def result(self, event: Json, until: str = "first") -> Json:
        """Of an event that touches one stack."""
        [result] = self.post("events", event, wait=int(DEADLINE), until=until).ok["results"]
        return dict(result)

    @contextmanager
    def stream(self, path: str, **query: object) -> Iterator[Stream]:
        with self._open("GET", path, None, query) as response:
            yield Stream(response)

    def metrics(self) -> dict[str, float]:
        lines = self.get("/metrics").body.decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {series: float(value) for series, _, value in samples}

    @contextmanager
    def _open(
        self, method: str, path: str, body: object, query: Mapping[str, object]
    ) -> Iterator[HTTPResponse]:
        target = path if path.startswith("/") else f"/api/v1/{path}"
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {} if body is None else {"Content-Type": "application/json"}
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=DEADLINE + 10)
        try:
            target += f"?{urlencode(query)}" if query else ""
            connection.request(method, target, content, {**headers, **self.headers})
            yield connection.getresponse()
        finally:
            connection.close()


def token_of(name: str) -> str:
    return f"secret-of-{name}"


def grant(sandbox: Sandbox, subject: str, role: str | None, **limits: list[str]) -> None:
    """Adds a grant to the configuration and, for `token:NAME`, that token too."""
    kind, _, name = subject.partition(":")
    if kind == "token":
        digest = sha256(token_of(name).encode()).hexdigest()
        sandbox.configure(access={"tokens": {name: {"sha256": digest}}})
    if role:
        earlier = sandbox.config.get("access", {}).get("grants", [])
        grants = [*earlier, {"to": [subject], "role": role, **limits}]
        sandbox.configure(access={"grants": grants, "open_amqp": None})
