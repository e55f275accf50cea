"""A bucket answers only in its own region, and its policy may demand encryption."""

import re

from moto.s3.models import s3_backends

from emulator import wire
from emulator.calls import Call
from emulator.extension.world import World
from emulator.wire import Reply, Request


def refusal(world: World, call: Call, request: Request) -> Reply | None:
    name = request.environ["PATH_INFO"].split("/")[1]
    bucket = world.buckets.get(name) if call.service == "s3" else None
    if bucket is None:
        return None
    if call.region != bucket.region:
        signed = (301, "PermanentRedirect") if call.access_key else (403, "AccessDenied")
        reply = wire.refusal("s3", *signed, "Use the bucket's own endpoint.")
        return Reply(
            reply.status, [*reply.headers, ("x-amz-bucket-region", bucket.region)], reply.body
        )
    headers = ("", "_AWS_KMS_KEY_ID")
    sent = [request.environ.get(f"HTTP_X_AMZ_SERVER_SIDE_ENCRYPTION{it}") for it in headers]
    if call.action == "PutObject" and sent != bucket.encryption:
        return wire.error("deny", "s3")
    return None


def keep_tags(call: Call, request: Request) -> None:
    """moto drops the tags that a bucket is created with."""
    pairs = re.findall(r"<Key>(.*?)</Key><Value>(.*?)</Value>", request.body.decode())
    arn = f"arn:aws:s3:::{request.environ['PATH_INFO'].strip('/')}"
    tags = [{"Key": key, "Value": value} for key, value in pairs]
    s3_backends[call.account]["aws"].tagger.tag_resource(arn, tags)
