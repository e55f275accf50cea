"""What the experiments share."""

from dataclasses import dataclass
from statistics import median

from harness.account import Account
from harness.client import Sent
from harness.plain import Plain
from harness.process import Json
from harness.resources import user
from harness.sandbox import Sandbox
from harness.services import Services

TIMEOUT = 900.0


@dataclass(frozen=True)
class Setup:
    services: Services
    rounds: int
    smoke: bool
    """Tiny sizes, which show that the benchmark works and measure nothing."""
    accounts: int
    """The size of the largest fleet that runs terraform."""

    def size(self, full: int, tiny: int) -> int:
        return tiny if self.smoke else full


def tagged(name: str, version: object, *accounts: Account) -> Json:
    return user(name, *(account.name for account in accounts), tags={"version": str(version)})


def check_tag(name: str, version: object, *accounts: Account) -> None:
    for account in accounts:
        found = account.tags(name)
        assert found == {"version": str(version)}, f"{name} in {account.name} has {found}"


def applied(sent: Sent, timeout: float = TIMEOUT) -> list[Json]:
    results = list(sent.results(timeout=timeout).values())
    assert {result["status"] for result in results} == {"applied"}, results
    return results


def prepare_peer(sandbox: Sandbox, stack: str, *resources: Json) -> dict[str, Plain]:
    """Applies `resources`, and gives a peer's working folder for `stack` in each account."""
    seeded = sandbox.run(*resources, timeout=TIMEOUT)
    assert seeded.code == 0, seeded
    folders = {}
    for label, rendered in sandbox.render(*resources).items():
        account = sandbox.accounts[label.partition("/")[0]]
        folders[account.name] = Plain(sandbox, account, stack, rendered)
    return folders


def breakdown(results: list[Json], seconds: list[float]) -> str:
    """Where the time between an event and its result went."""
    steps = {
        step: median(result["timings"].get(step, 0) for result in results)
        for step in dict.fromkeys(step for result in results for step in result["timings"])
    }
    steps["broker, ledger and the rest"] = median(
        1000 * whole - sum(result["timings"].values())
        for whole, result in zip(seconds, results, strict=True)
    )
    ranked = sorted(steps.items(), key=lambda step: -step[1])
    return "tfleet's steps in ms: " + ", ".join(f"{step} {ms:.0f}" for step, ms in ranked)
