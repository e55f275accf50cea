"""A stopped fleet's bucket, Redis and queues as a folder of text files."""

import io
import json
import re
import shutil
import tarfile
import time
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pika

from harness.fleet import Fleet
from harness.process import Json
from harness.services import BUCKET

REPLY_QUEUE = "{reply queue}"
PACKAGE = ".tar.gz"
YEAR_MS = 365 * 24 * 3600 * 1000
NUMERIC_TIME = re.compile(r"(?<![\w-])(\d{13})(\d{3})?(?!\w)")
TEXT_TIMES = {
    "%Y-%m-%dT%H:%M:%S": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"),
    "%Y%m%dT%H%M%S": re.compile(r"\d{8}T\d{6}"),  # The name of a state's earlier version.
    "history/%Y-%m-%d/%H%M%S": re.compile(r"history/[\d-]{10}/\d{6}"),
}


def save(fleet: Fleet, folder: Path, **more: object) -> None:
    """`more` is saved beside the fleet's data, each as `<name>.json`."""
    shutil.rmtree(folder, ignore_errors=True)
    documents = {"redis": _dump_redis(fleet), "broker": _dump_broker(fleet), **more}
    documents["clock"] = {"saved_at_ms": int(time.time() * 1000)}
    files = {f"{name}.json": _pretty(document) for name, document in documents.items()}
    for key in fleet.stored_keys():
        content = fleet.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read()
        name = "bucket" + key.removeprefix(fleet.name)
        if name.endswith(PACKAGE):
            files[f"{name}.json"] = _pretty(_unpack(content))
        else:
            files[name] = content.decode()
    for name, text in files.items():
        assert str(fleet.folder.parent) not in text, f"{name} has a path of this machine"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace(fleet.client.reply_queue, REPLY_QUEUE))


class Snapshot:
    """Reads a saved folder as if it had been saved just now, and for this fleet's client."""

    def __init__(self, folder: Path, fleet: Fleet) -> None:
        self._folder, self._fleet = folder, fleet
        self._saved_at = json.loads((folder / "clock.json").read_text())["saved_at_ms"]
        self._age_ms = int(time.time() - self._saved_at / 1000) * 1000

    def document(self, name: str) -> Any:
        return json.loads(self._text(self._folder / f"{name}.json"))

    def bucket(self) -> dict[str, str]:
        """Each file's text, under its key."""
        top = self._folder / "bucket"
        paths = sorted(path for path in top.rglob("*") if path.is_file())
        return {self._aged(str(path.relative_to(top))): self._text(path) for path in paths}

    def load(self) -> None:
        fleet = self._fleet
        for key, text in self.bucket().items():
            body = text.encode()
            if key.endswith(f"{PACKAGE}.json"):
                key, body = key.removesuffix(".json"), _pack(json.loads(text))
            fleet.s3.put_object(Bucket=BUCKET, Key=f"{fleet.name}/{key}", Body=body)
        _load_redis(fleet, self.document("redis"))
        _load_broker(fleet, self.document("broker"))

    def _text(self, path: Path) -> str:
        return self._aged(path.read_text().replace(REPLY_QUEUE, self._fleet.client.reply_queue))

    def _aged(self, text: str) -> str:
        """Adds the snapshot's age to each timestamp."""
        for format, pattern in TEXT_TIMES.items():
            text = pattern.sub(partial(self._later, format), text)
        return NUMERIC_TIME.sub(lambda it: f"{self._later_ms(int(it[1]))}{it[2] or ''}", text)

    def _later(self, format: str, found: re.Match[str]) -> str:
        moment = int(datetime.strptime(found[0], format).replace(tzinfo=UTC).timestamp())
        return datetime.fromtimestamp(self._later_ms(moment * 1000) // 1000, UTC).strftime(format)

    def _later_ms(self, moment: int) -> int:
        """A time that is over a year away is one that a resource declares, and stays."""
        is_near = abs(moment - self._saved_at) < YEAR_MS
        return moment + self._age_ms if is_near else moment


def _pretty(document: object) -> str:
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _dump_redis(fleet: Fleet) -> Json:
    redis: Any = fleet.redis.client
    read = {
        "string": redis.get,
        "hash": lambda key: dict(sorted(redis.hgetall(key).items())),
        "set": lambda key: sorted(redis.smembers(key)),
        "zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True, score_cast_func=int)),
        "list": lambda key: redis.lrange(key, 0, -1),
        "stream": lambda key: dict(redis.xrange(key)),
    }
    dump = {}
    for key in sorted(redis.keys()):
        kind, life = redis.type(key), redis.pttl(key)
        if kind != "none":  # It has just expired.
            dump[key] = {kind: read[kind](key)} | ({"expires_in_ms": life} if life > 0 else {})
    return dump


def _load_redis(fleet: Fleet, dump: Json) -> None:
    redis: Any = fleet.redis.client
    for key, saved in dump.items():
        match saved:
            case {"string": value}:
                redis.set(key, value)
            case {"hash": fields}:
                redis.hset(key, mapping=fields)
            case {"set": members}:
                redis.sadd(key, *members)
            case {"zset": scores}:
                redis.zadd(key, scores)
            case {"list": items}:
                redis.rpush(key, *items)
            case {"stream": entries}:
                for id, fields in entries.items():
                    redis.xadd(key, fields, id)
            case _:
                raise ValueError(f"{key} has an unknown type: {saved}")
        if "expires_in_ms" in saved:
            redis.pexpire(key, saved["expires_in_ms"])


def _dump_broker(fleet: Fleet) -> Json:
    """tfleet's exchanges, queues and bindings, and the messages, which it takes off the queues."""
    everything = fleet.broker.api("GET", f"definitions/{fleet.vhost}")
    definitions = {
        section: [it for it in everything[section] if it[name].startswith("tfleet.")]
        for section, name in (
            ("exchanges", "name"),
            ("queues", "name"),
            ("bindings", "destination"),
        )
    }
    messages, channel = [], fleet.client.channel
    for queue in (it["name"] for it in definitions["queues"]):
        depth = fleet.client.depth(queue)
        for how, properties, body in islice(channel.consume(queue, auto_ack=True), depth):
            messages.append(
                {
                    "exchange": how.exchange,
                    "routing_key": how.routing_key,
                    "properties": {k: v for k, v in vars(properties).items() if v is not None},
                    "body": body.decode(),
                }
            )
        channel.cancel()
    return {"definitions": definitions, "messages": messages}


def _load_broker(fleet: Fleet, dump: Json) -> None:
    fleet.broker.api("POST", f"definitions/{fleet.vhost}", dump["definitions"])
    for it in dump["messages"]:
        properties = pika.BasicProperties(**it["properties"])
        fleet.client.channel.basic_publish(
            it["exchange"], it["routing_key"], it["body"].encode(), properties, mandatory=True
        )


def _unpack(packed: bytes) -> list[Json]:
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        entries = []
        for member in archive:
            entry: Json = {"name": member.name, "mode": f"{member.mode & 0o777:o}"}
            if member.issym():
                entry["link"] = member.linkname
            elif file := archive.extractfile(member):
                entry["text"] = file.read().decode()
            entries.append(entry)
        return entries


def _pack(entries: list[Json]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", format=tarfile.GNU_FORMAT) as archive:
        for entry in entries:
            member, content = tarfile.TarInfo(entry["name"]), entry.get("text", "").encode()
            member.mode, member.size = int(entry["mode"], 8), len(content)
            if "link" in entry:
                member.type, member.linkname = tarfile.SYMTYPE, entry["link"]
            elif "text" not in entry:
                member.type = tarfile.DIRTYPE
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
