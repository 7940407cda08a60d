"""Tests wait on conditions. Their patience is long, since only a failure ever uses it up."""

import asyncio
import time

PATIENCE_S = 40
_LONGEST_PAUSE_S = 0.2


def eventually(condition, patience_s=PATIENCE_S):
    """The first true value of `condition`.

    It asks less often as the wait goes on: many conditions start a process, which takes the CPU from what
    is waited for.
    """
    began = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began
        assert waited_s < patience_s, f"still {value!r} after {patience_s} s"
        time.sleep(min(0.02 + waited_s / 8, _LONGEST_PAUSE_S))
    return value


async def soon(condition, patience_s=PATIENCE_S):
    """As `eventually`, letting the event loop run."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {patience_s} s"
        await asyncio.sleep(0.002)
    return value
