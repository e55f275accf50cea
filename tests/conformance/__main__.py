"""Takes each kind through its life in two empty accounts, and checks how AWS behaves.

The roles need administrator rights, and your AWS credentials must be able to assume both. The
accounts must not share with each other through an AWS Organization's RAM settings for every row
to be checked. Whatever is in the accounts at the end is deleted.
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from conformance import behaviours, contents, kinds
from conformance.stage import Stage, Tenant
from conformance.table import Table

COST = """\
For about 30 minutes this makes, and then deletes: a transit gateway with up to two attachments,
two t3.micro machines with a public address and their volumes, hosted zones, a bucket, and objects
that are free. At list prices that is under 1 US dollar. Zones that are deleted within 12 hours
cost nothing. Make nothing else in these accounts meanwhile: the clean-up would delete it."""


def are_empty(*tenants: Tenant) -> bool:
    if found := [f"{it.id} has {name}" for it in tenants for name in contents.signs_of_use(it)]:
        print("The accounts have to be empty, and nothing was changed:", *found[:20], sep="\n  ")
    return not found


def main() -> int:
    parser = argparse.ArgumentParser("scripts/conformance", description=__doc__)
    parser.add_argument("roles", nargs=2, metavar="ROLE_ARN", help="a role in each account")
    parser.add_argument("--region", default="us-east-1")
    parser.add_argument("--image", help="an AMI [default: Amazon Linux 2023]")
    parser.add_argument("--yes", action="store_true", help="do not ask before spending money")
    options = parser.parse_args()
    if not all(it.startswith("arn:") and ":role/" in it for it in options.roles):
        parser.error("name each account by the ARN of a role in it")
    hub, spoke = (Tenant(it, options.region) for it in options.roles)
    if hub.id == spoke.id:
        parser.error("the roles must be in two different accounts")

    if not are_empty(hub, spoke):
        return 2
    print(COST)
    # Any time may pass at the prompt.
    if not (
        options.yes
        or (input(f"Type {hub.id} to go on: ").strip() == hub.id and are_empty(hub, spoke))
    ):
        return 2

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    table = Table()
    try:
        with tempfile.TemporaryDirectory(prefix="tfleet-") as folder:
            stage = Stage(hub, spoke, Path(folder), options.image)
            kinds.check(stage, table)
            behaviours.check(stage, table)
    finally:
        # The spoke's attachments go before the hub's gateways.
        for tenant in (spoke, hub):
            table.run("clean-up", tenant.id, contents.delete, tenant)
        print(table)
    return 1 if table.has_failed else 0


sys.exit(main())
