"""An AWS Organization in the emulator, from which a sandbox takes its accounts."""

from typing import Any

from harness.account import Account, random_account_id
from harness.sandbox import Sandbox


class Organization:
    """It replaces the sandbox's configured accounts, so it must come before tfleet starts."""

    def __init__(self, sandbox: Sandbox, **settings: object) -> None:
        self.sandbox = sandbox
        self.management = Account("management", sandbox.cloud, random_account_id())
        self.client: Any = sandbox.cloud.client("organizations", self.management.id)
        self.client.create_organization(FeatureSet="ALL")
        self._units = {"": self.client.list_roots()["Roots"][0]["Id"]}
        sandbox.accounts.clear()
        sandbox.configure(
            accounts=None,
            account_defaults={
                "region": "eu-west-2",
                "assume_role": "arn:aws:iam::{id}:role/tfleet",
            },
            organization={"assume_role": directory_role(self.management), **settings},
        )

    def add(self, name: str, unit: str = "/", **tags: str) -> Account:
        """An account named `prod`, `staging` or `dev` becomes the sandbox's attribute too."""
        created = self.client.create_account(
            AccountName=name, Email="root@example.org", Tags=_tags(tags)
        )
        account = Account(
            name.lower(), self.sandbox.cloud, created["CreateAccountStatus"]["AccountId"]
        )
        self.move(account, unit)
        self.sandbox.accounts.setdefault(account.name, account)
        if account.name in ("prod", "staging", "dev"):
            setattr(self.sandbox, account.name, self.sandbox.accounts[account.name])
        return account

    def move(self, account: Account, unit: str) -> None:
        [parent] = self.client.list_parents(ChildId=account.id)["Parents"]
        if parent["Id"] != (new := self._unit(unit.rstrip("/"))):
            self.client.move_account(
                AccountId=account.id, SourceParentId=parent["Id"], DestinationParentId=new
            )

    def tag(self, account: Account, **tags: str) -> None:
        self.client.tag_resource(ResourceId=account.id, Tags=_tags(tags))

    def _unit(self, path: str) -> str:
        if path not in self._units:
            parent, _, name = path.rpartition("/")
            made = self.client.create_organizational_unit(ParentId=self._unit(parent), Name=name)
            self._units[path] = made["OrganizationalUnit"]["Id"]
        return str(self._units[path])


def directory_role(account: Account) -> str:
    return f"arn:aws:iam::{account.id}:role/tfleet-directory"


def _tags(tags: dict[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
