"""Background tasks that nobody awaits."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from broker import logs

# The event loop holds its tasks weakly.
_running: set[asyncio.Task[None]] = set()


def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[None]) -> None:
    _running.discard(task)
    try:
        task.result()
    except asyncio.CancelledError:
        pass
    except Exception:
        logs.bug("task failed")
