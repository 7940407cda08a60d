"""Waiting for things that announce nothing, such as a screen or a file."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 60.0  # Seconds. A harness starts slowly on a loaded computer; a passing test never waits this out.


def wait_until(
    condition: Callable[[], T | None], failure: str | Callable[[], str] = "", timeout: float = PATIENCE
) -> T:
    """Return the first true value of `condition`, or fail with `failure`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up after {timeout} s. {failure() if callable(failure) else failure}")
        time.sleep(0.05)
    return value
