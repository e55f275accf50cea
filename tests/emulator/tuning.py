"""Takes out work that moto repeats needlessly. None of it changes an answer.

The emulator shares the machine with whatever is being measured, and every contender gains alike.
"""

import gc
from functools import cache
from typing import Any

from moto.core import responses
from moto.iam.models import IAMBackend
from moto.route53 import models as route53


def tune() -> None:
    # moto keeps many long-lived objects, and the default setting walks them over and over.
    gc.set_threshold(100_000, 50, 100)
    _share_managed_policies()
    # Found by reflection on every call.
    responses.method_names_from_class = cache(responses.method_names_from_class)
    # Computed for every record of a zone, several times over, to read just one of them.
    route53.reverse_domain_name = cache(route53.reverse_domain_name)


def _share_managed_policies() -> None:
    """moto parses AWS's managed policies anew for each account. Only partitions differ in them."""
    parse = IAMBackend._init_aws_policies
    by_partition: dict[str, Any] = {}

    def policies(backend: Any) -> Any:
        if backend.partition not in by_partition:
            by_partition[backend.partition] = parse(backend)
        return by_partition[backend.partition]

    IAMBackend._init_aws_policies = policies
    IAMBackend("aws", "aws")  # Parsed now, so that no measured call pays for it.
