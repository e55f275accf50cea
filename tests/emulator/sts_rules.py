"""What STS demands before it lets a role be assumed."""

from emulator import wire
from emulator.calls import Call
from emulator.extension.world import World
from emulator.wire import Reply, Request

OPT_IN = ("af-south-1", "ap-east-1", "eu-central-2", "eu-south-1", "me-south-1")
"""Some of the regions that an account lacks until it opts in. No caller here has."""


def refusal(world: World, call: Call) -> Reply | None:
    if call.action != "AssumeRole":
        return None
    seconds = int(call.asked.get("DurationSeconds", 3600))
    if call.region in OPT_IN:
        return wire.error("bad_credentials", "sts")
    if not 900 <= seconds <= (3600 if call.role else 43_200):
        return wire.refusal("sts", 400, "ValidationError", f"{seconds} s is no session's length.")
    if world.external_ids.get(_account(call)) not in (None, call.asked.get("ExternalId")):
        return wire.error("deny", "sts")
    return None


def shortened(world: World, call: Call, request: Request) -> Request:
    """Lets a test see a session end without waiting a quarter of an hour."""
    if call.action == "AssumeRole" and (seconds := world.session_seconds.get(_account(call))):
        return request.with_form({"DurationSeconds": str(seconds)})
    return request


def _account(call: Call) -> str:
    return call.key.split(":")[4]
