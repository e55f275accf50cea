"""Assertions about results, and about a running fleet."""

from harness.fleet import Fleet
from harness.process import Json


def applies(fleet: Fleet, *resources: Json) -> Json:
    """The result of a put that touches one stack, and changes it."""
    result = fleet.client.put(*resources).result()
    assert result["status"] == "applied", result
    return result


def actions(result: Json) -> dict[str, str]:
    """Each address's action."""
    return {change["address"]: change["action"] for change in result["resources"]}


def assert_nothing_to_do(fleet: Fleet, *resources: Json) -> None:
    """A new plan is empty. Unlike `assert_converged`, it starts no provider."""
    results = fleet.client.put(*resources, dryrun=True).results()
    assert results
    for result in results.values():
        assert result["status"] in ("planned", "unchanged"), result
        assert not result["resources"], result
