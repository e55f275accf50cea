"""A person who follows the runbook for a creation that is in doubt, and does nothing else."""

import re

from chaos import survey
from harness.fleet import Fleet


def settle_doubts(fleet: Fleet) -> None:
    """Deletes the VPCs that a held plan names, and approves the plan. Any other is left."""
    status = fleet.tfleet("status", "--json")
    for stack in status.lines:
        result = stack["result"] or {}
        if (stack["phase"], result.get("reason")) != ("idle", "may_exist"):
            continue
        account, module = fleet.accounts[stack["account"]], stack["stack"].partition("/")[2]
        indexes = re.findall(r"asked for aws_vpc\.it\[(\d+)\]", result["message"])
        known = survey.made_in_states(fleet, account)
        for vpc in survey.made_in_cloud(account):
            if vpc not in known and vpc.name in {f"{module}-{index}" for index in indexes}:
                account.ec2.delete_vpc(VpcId=vpc.id)
        fleet.tfleet("approve", result["plan_id"])
