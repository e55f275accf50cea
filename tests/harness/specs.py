"""Short ways to write attachments, retired keys, and users with more than tags."""

from harness.network import Gateway, Vpc
from harness.process import Json
from harness.resources import user

DOCUMENT = {
    "Version": "2012-10-17",
    "Statement": [{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "*"}],
}


def attachment(
    name: str, gateway: Gateway | Json, vpc: Vpc | Json, account: str = "prod", **spec: object
) -> Json:
    """A `Gateway` or a `Vpc` is named by its id."""
    if isinstance(gateway, Gateway):
        account = gateway.account.name
        gateway = {"id": gateway.id}
    if isinstance(vpc, Vpc):
        vpc = {"id": vpc.id, "account": vpc.account.name}
    spec = {"transit_gateway": gateway, "vpc": vpc, **spec}
    return {"kind": "tgw_attachment", "name": name, "account": account, "spec": spec}


def prod_user(name: str, pgp_key: str | None = None, **access: object) -> Json:
    """A user whose only entry under `access` is for `prod`."""
    resource = user(name, {"account": "prod", **access})
    return with_spec(resource, pgp_key=pgp_key) if pgp_key else resource


def retired_key(key_id: str, account: str = "prod", **spec: object) -> Json:
    return {"kind": "iam_retired_key", "name": key_id, "account": account, "spec": spec}


def with_spec(resource: Json, **fields: object) -> Json:
    return resource | {"spec": resource["spec"] | fields}
