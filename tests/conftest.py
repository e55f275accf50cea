"""Fixtures. One RabbitMQ and one emulator serve a whole session, however many processes run it."""

import pickle
import signal
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from harness.fleet import Fleet
from harness.sandbox import Sandbox
from harness.services import Services, running_services

SERVICES = pytest.StashKey[Services]()
SANDBOXES = pytest.StashKey[list[Sandbox]]()


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if handed_down := getattr(config, "workerinput", None):
        config.stash[SERVICES] = pickle.loads(handed_down["services"])
    elif not config.option.collectonly:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[SERVICES] = stack.enter_context(running_services())


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["services"] = pickle.dumps(node.config.stash[SERVICES])


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if "soak" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("soak")])
        items[:] = [item for item in items if not item.get_closest_marker("soak")]
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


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
