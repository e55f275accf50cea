"""Fixtures. One RabbitMQ and one emulator serve a whole session, however many processes run it."""

import gc
import pickle
import signal
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from deployment import permissions
from emulator.calls import Match
from harness.fleet import Fleet
from harness.sandbox import Sandbox
from harness.services import Services, running_services
from harness.shortcuts import with_shortcuts

# With the default, a third of Python's time goes on walking the objects of boto3 and other imports.
gc.set_threshold(100_000, 50, 100)

SERVICES = pytest.StashKey[Services]()
SANDBOXES = pytest.StashKey[list[Sandbox]]()
SLOW_TESTS_WITHIN = 0.7
"""The share of the other tests that has started when the last slow one does."""


def pytest_addoption(parser: pytest.Parser) -> None:
    why = "also fail if deploy/iam allows an action that no test has needed"
    parser.addoption("--every-permission", action="store_true", help=why)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if handed_down := getattr(config, "workerinput", None):
        config.stash[SERVICES] = pickle.loads(handed_down["services"])
    elif not config.option.collectonly:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[SERVICES] = with_shortcuts(stack.enter_context(running_services()))


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Fails the session if any scenario has made a call that the shipped policies do not allow."""
    config = session.config
    if hasattr(config, "workerinput") or SERVICES not in config.stash:
        return
    calls = config.stash[SERVICES].cloud.calls(Match())
    problems = sorted(permissions.refused(calls))
    if config.getoption("--every-permission"):
        problems += [f"{it} is allowed, and never used" for it in sorted(permissions.unused(calls))]
    if problems:
        print("", *(f"deploy/iam: {it}" for it in problems), sep="\n")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["services"] = pickle.dumps(node.config.stash[SERVICES])


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if "soak" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("soak")])
        items[:] = [item for item in items if not item.get_closest_marker("soak")]
    items[:] = interleaved(items)


def interleaved(items: list[pytest.Item]) -> list[pytest.Item]:
    """Spreads the slow tests over the first part of the run, so that others use the CPU meanwhile.

    All at the start, they would leave the CPU idle. At the end, they would be waited for.
    """
    slow = [item for item in items if item.get_closest_marker("slow")]
    others = [item for item in items if not item.get_closest_marker("slow")]
    position = {item: n / len(others) for n, item in enumerate(others)}
    position |= {item: SLOW_TESTS_WITHIN * n / len(slow) for n, item in enumerate(slow)}
    return sorted(slow + others, key=position.__getitem__)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for sandbox in item.stash.get(SANDBOXES, []):
            report.sections.append((f"processes of sandbox {sandbox.name}", sandbox.report()))
    return report


@pytest.fixture(scope="session")
def services(pytestconfig: pytest.Config) -> Services:
    return pytestconfig.stash[SERVICES]


@pytest.fixture
def enter(request: pytest.FixtureRequest) -> Iterator[Callable[[Any], Any]]:
    """Enters a context manager until the test ends. A sandbox's logs are shown if it fails."""
    with ExitStack() as stack:

        def enter(manager: Any) -> Any:
            if isinstance(manager, Sandbox):
                request.node.stash.setdefault(SANDBOXES, []).append(manager)
            return stack.enter_context(manager)

        yield enter


@pytest.fixture
def sandbox(enter: Callable[[Sandbox], Sandbox], services: Services) -> Sandbox:
    return enter(Sandbox(services))


@pytest.fixture
def fleet(enter: Callable[[Fleet], Fleet], services: Services) -> Fleet:
    """Nothing of tfleet's is running yet, so that a test can configure it first."""
    return enter(Fleet(services))
