"""Takes out work that moto repeats needlessly. None of it changes an answer.

The emulator shares the machine with whatever is being measured, and every contender gains alike.
"""

from functools import cache
from typing import Any

from moto.core import responses
from moto.iam.models import IAMBackend
from moto.route53 import models as route53


def tune() -> None:
    _share_managed_policies()
    # Found by reflection on every call.
    responses.method_names_from_class = cache(responses.method_names_from_class)
    # Computed for every record of a zone, several times over, to read just one of them.
    route53.reverse_domain_name = cache(route53.reverse_domain_name)


def _share_managed_policies() -> None:
    """moto parses AWS's managed policies anew for each account. They are the same everywhere."""
    template = IAMBackend("aws", "aws")

    def policies(_backend: Any) -> Any:
        return template.aws_managed_policies

    def by_arn(_backend: Any) -> Any:
        return dict(template.managed_policies)

    IAMBackend._init_aws_policies = policies
    IAMBackend._init_managed_policies = by_arn
