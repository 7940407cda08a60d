"""Which thread a local process acts for, when it runs under Codex."""

import asyncio
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from device_agent.harnesses.codex import programs
from device_agent.harnesses.codex.installation import NAME, Installation
from device_agent.harnesses.codex.live import Live
from device_agent.harnesses.origin import Ancestor, Origin

_THREAD_VARIABLE = "CODEX_THREAD_ID"
_CALL_VARIABLE = "CODEX_TOOL_CALL_ID"
# Codex lists a command a moment after it has started it, and announces nothing when it does.
_PAUSES_S = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


class Claim(Struct, frozen=True):
    thread: str | None  # None when nothing says which
    on_daemon: bool = False
    pid: int = 0  # of the Codex process
    call: str | None = None  # for a command, the tool call that it says it runs under


def depth_of(origin: Origin, codex: Installation) -> int | None:
    """Of the nearest Codex above the caller, if it is this installation."""
    for depth, process in enumerate(origin.processes):
        if depth and process.program == NAME:
            return depth if _is_of(process, codex) else None
    # A command that has left its parents behind still carries the variable.
    caller = origin.processes[0] if origin.processes else None
    is_orphan = caller and _THREAD_VARIABLE in (caller.environ or {}) and _is_of(caller, codex)
    return len(origin.lineage) if is_orphan else None


def _is_of(process: Ancestor, codex: Installation) -> bool:
    return process.environ is None or Installation.of_shell(process.environ).home == codex.home.resolve()


def claim_of(origin: Origin, meta: Mapping[str, Any] | None) -> Claim:
    """One daemon runs every thread's MCP servers and commands, so ancestry shows only that it is Codex.

    Codex names the thread in each MCP call, and in a command's environment. A command can write any
    `_meta` that it likes, so there the environment decides, and the outermost one that names a thread.
    """
    named: str | None = None
    call: str | None = None
    for depth, process in enumerate(origin.processes):
        if depth and process.program == NAME:
            if not named and depth == 1 and meta and isinstance(meta.get("threadId"), str):
                named = meta["threadId"]
            return Claim(named, programs.is_daemon(process.command), process.pid, call)
        if process.environ and process.environ.get(_THREAD_VARIABLE):
            named, call = process.environ[_THREAD_VARIABLE], process.environ.get(_CALL_VARIABLE, "")
    return Claim(None)


async def is_borne_out(claim: Claim, live: Live) -> bool:
    """A command can name any thread, since their ids are listed. The ids of their tool calls are not."""
    if claim.call is None:
        return live.running or bool(await live.commands())
    for pause in _PAUSES_S:
        await asyncio.sleep(pause)
        if claim.call in await live.commands():
            return True
        if not (claim.call and live.running):
            break
    return False
