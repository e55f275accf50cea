"""What all of EC2's actions have in common: ids, tags and filters."""

import secrets
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from emulator.extension.dispatch import Caller, Fields, Refused


def new_id(prefix: str) -> str:
    return f"{prefix}-0{secrets.token_hex(8)}"


def pick[T](known: Mapping[str, T], ids: Iterable[str] | None, not_found: str) -> list[T]:
    """Those that `ids` names, all of which must exist, or else everything."""
    for wanted in ids or []:
        if wanted not in known:
            raise Refused(not_found, f"{wanted} was deleted or does not exist.")
    return [known[wanted] for wanted in ids or known]


def tag_new(caller: Caller, resource: str, request: Fields) -> None:
    """Tags are kept by moto, where each account has its own for a shared resource, as in AWS."""
    for specification in request.get("TagSpecifications", []):
        tags = {tag["Key"]: tag.get("Value", "") for tag in specification.get("Tags", [])}
        caller.moto("ec2").create_tags([resource], tags)


def tags_of(caller: Caller, resource: str) -> list[Fields]:
    tags = caller.moto("ec2").tags.get(resource, {})
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def filtered(items: Iterable[Fields], request: Fields, names: Mapping[str, str]) -> list[Fields]:
    """`names` gives the member of an item that each of the action's filters looks at."""
    found = list(items)
    for criterion in request.get("Filters", []):
        name, patterns = criterion.get("Name", ""), criterion.get("Values", [])
        if name not in names and not name.startswith("tag:"):
            raise Refused("InvalidParameterValue", f"The filter '{name}' is invalid")
        found = [item for item in found if _matches(_value(item, name, names), patterns)]
    return found


def _value(item: Fields, name: str, names: Mapping[str, str]) -> object:
    if name in names:
        return item.get(names[name])
    return {f"tag:{tag['Key']}": tag["Value"] for tag in item.get("Tags", [])}.get(name)


def _matches(value: object, patterns: Iterable[str]) -> bool:
    """`*` and `?` are wildcards, and a bracket is not."""
    return isinstance(value, str) and any(
        fnmatchcase(value, pattern.replace("[", "[[]")) for pattern in patterns
    )
