"""Who may list an organization, and how its listing is paged, after AWS's API reference."""

from typing import Any

from moto.organizations.models import organizations_backends

from emulator import wire
from emulator.calls import Call
from emulator.extension.dispatch import Caller, Fields, action
from emulator.identity import partition_of
from emulator.wire import Reply

PAGE = 20


def refusal(call: Call) -> Reply | None:
    """Only the management account and its delegated administrators may list."""
    if call.service != "organizations" or not call.action.startswith("List"):
        return None
    organization = _organization(call.account, call.region)
    administrators = [it.account.id for it in organization.admins]
    if organization.org is None:
        code = "AWSOrganizationsNotInUseException"
    elif call.account not in (organization.account_id, *administrators):
        code = "AccessDeniedException"
    else:
        return None
    return wire.refusal(call.service, 400, code, "This account may not list an organization.")


def answering_account(call: Call) -> str:
    """moto keeps an organization in its management account, and would show a member nothing."""
    if call.service != "organizations" or not call.action.startswith("List"):
        return call.account
    return str(_organization(call.account, call.region).account_id)


@action("organizations")
def list_accounts(caller: Caller, fields: Fields) -> Fields:
    """A page can be empty although more follow. Here the first always is."""
    if "NextToken" not in fields:
        return {"Accounts": [], "NextToken": "0"}
    accounts, start = (
        _organization(caller.account, caller.region).accounts,
        int(fields["NextToken"]),
    )
    more = {"NextToken": str(start + PAGE)} if start + PAGE < len(accounts) else {}
    return {"Accounts": [it.describe() for it in accounts[start : start + PAGE]], **more}


def _organization(account: str, region: str) -> Any:
    management, _ = organizations_backends.master_accounts.get(account, (account, ""))
    return organizations_backends[management][partition_of(region)]
