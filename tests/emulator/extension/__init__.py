"""The calls that moto lacks or is too lenient about, after AWS's API reference.

Every change takes effect at once, so nothing is ever seen `pending` or `deleting`. Only IAM's
and Route 53's listings have a second page.
"""

from emulator.extension import (
    attachments,
    gateway_tables,
    gateways,
    health_checks,
    iam,
    iam_lists,
    iam_quotas,
    machines,
    peering,
    ram,
    vpc_routes,
    zone_listing,
    zones,
)
from emulator.extension.dispatch import answer
from emulator.extension.world import World

# Importing a module is what registers its actions.
__all__ = [
    "World",
    "answer",
    "attachments",
    "gateway_tables",
    "gateways",
    "health_checks",
    "iam",
    "iam_lists",
    "iam_quotas",
    "machines",
    "peering",
    "ram",
    "vpc_routes",
    "zone_listing",
    "zones",
]
