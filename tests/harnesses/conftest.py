"""Fixtures for tests with real harnesses. The docstring of tests.rig says how to use them."""

import contextlib

import pytest

from tests.harnesses.product import Computer, desk, laptop, paired  # noqa: F401  (fixtures)
from tests.rig import sandbox
from tests.rig.machine import Machine
from tests.rig.model import Model


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    if not sandbox.is_inside():
        pytest.skip("Outside the sandbox a test could reach your real chats. Run `python -m tests.rig`.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Show a failed test's terminals, its agents' logs and the model's latest requests."""
    report = yield
    if report.failed and call.when == "call":
        for value in item.funcargs.values():
            if isinstance(value, Model):
                report.sections.append(
                    ("Model", "\n".join([*map(repr, value.requests[-10:]), *value.errors]))
                )
            elif isinstance(value, Computer):
                report.sections.append((f"Agent's log on {value.name}", value.log()))
            elif isinstance(value, Machine):
                for terminal in value.terminals:
                    with contextlib.suppress(AssertionError):  # The test closed it.
                        report.sections.append((f"Terminal on {value.name}", terminal.screen()))
    return report


@pytest.fixture
def model():
    with Model() as model:
        yield model
    assert not model.errors, "\n".join(model.errors)


@pytest.fixture
def machine(model):
    with Machine(model, "a") as machine:
        yield machine


@pytest.fixture
def other_machine(model):
    with Machine(model, "b") as machine:
        yield machine
