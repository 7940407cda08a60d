"""Tests wait on conditions. Their patience is long, since only a failure ever uses it up."""

import asyncio
import time

PATIENCE_S = 40


def eventually(condition, patience_s=PATIENCE_S):
    """The first true value of `condition`."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {patience_s} s"
        time.sleep(0.02)
    return value


async def soon(condition, patience_s=PATIENCE_S):
    """As `eventually`, letting the event loop run."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {patience_s} s"
        await asyncio.sleep(0.002)
    return value
