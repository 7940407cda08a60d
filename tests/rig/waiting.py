"""Waiting for things that announce nothing, such as a screen or a file."""

from collections.abc import Callable

from tests.support.waiting import eventually

PATIENCE = 60.0  # Seconds. A harness starts slowly on a loaded computer; a passing test never waits this out.


def wait_until[T](
    condition: Callable[[], T | None], failure: str | Callable[[], str] = "", timeout: float = PATIENCE
) -> T:
    """`eventually`, with a harness's patience. A failure says what there was to see at the end."""
    try:
        return eventually(condition, timeout)
    except AssertionError as error:
        error.add_note(failure() if callable(failure) else failure)
        raise
