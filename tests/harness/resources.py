"""Short ways to write resources and events."""

import uuid

from harness.process import Json


def user(
    name: str, *access: str | Json, tags: dict[str, str] | None = None, revision: int | None = None
) -> Json:
    """`access` is accounts' names or whole entries; with none, the user is in `prod`."""
    entries = [{"account": a} if isinstance(a, str) else a for a in access or ["prod"]]
    spec = {"tags": tags or {}, "access": entries}
    return _without_none(kind="iam_user", name=name, revision=revision, spec=spec)


def group(name: str, account: str = "prod", **spec: object) -> Json:
    return {"kind": "iam_group", "name": name, "account": account, "spec": spec}


def role(name: str, *trusted: object, account: str = "prod", **spec: object) -> Json:
    """`trusted` are principals; with none, EC2 is trusted."""
    statements = [
        {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": it}
        for it in trusted or [{"Service": "ec2.amazonaws.com"}]
    ]
    spec = {"trust": {"Version": "2012-10-17", "Statement": statements}, **spec}
    return {"kind": "iam_role", "name": name, "account": account, "spec": spec}


def policy(name: str, action: str = "s3:ListBucket", account: str = "prod", **spec: object) -> Json:
    statement = {"Effect": "Allow", "Action": action, "Resource": "*"}
    spec = {"document": {"Version": "2012-10-17", "Statement": [statement]}, **spec}
    return {"kind": "iam_policy", "name": name, "account": account, "spec": spec}


def zone(name: str, *records: Json, account: str = "prod", **spec: object) -> Json:
    spec = {"records": list(records), **spec}
    return {"kind": "route53_zone", "name": name, "account": account, "spec": spec}


def record(name: str, type: str, *values: str, **fields: object) -> Json:
    return _without_none(name=name, type=type, values=list(values) or None, **fields)


def owned_record(name: str, fields: Json, **spec: object) -> Json:
    spec = {"zone": "example.org", **fields, **spec}
    return {"kind": "route53_record", "name": name, "account": "prod", "spec": spec}


def put_event(*resources: Json, dryrun: bool = False) -> Json:
    data = resources[0] if len(resources) == 1 else list(resources)
    return _event("tfleet.resource.put", data) | ({"dryrun": True} if dryrun else {})


def delete_event(
    kind: str, name: str, account: str | None = None, revision: int | None = None
) -> Json:
    data = _without_none(kind=kind, name=name, account=account, revision=revision)
    return _event("tfleet.resource.delete", data)


def command_event(name: str, /, **data: object) -> Json:
    return _event(f"tfleet.{name}", data)


def _event(type: str, data: object) -> Json:
    return {
        "specversion": "1.0",
        "id": uuid.uuid4().hex,
        "source": "tests",
        "type": type,
        "data": data,
    }


def _without_none(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
