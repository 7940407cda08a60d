"""Which thread a local process acts for, when it runs under Codex."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psutil
from msgspec import Struct

from device_agent.harnesses.base import Origin
from device_agent.harnesses.codex import programs

_THREAD_VARIABLE = "CODEX_THREAD_ID"


class Claim(Struct, frozen=True):
    thread: str | None  # None when nothing says which
    on_daemon: bool = False
    pid: int = 0  # of the Codex process


def claim_of(origin: Origin, meta: Mapping[str, Any] | None) -> Claim | None:
    """One daemon runs every thread's MCP servers and commands, so ancestry shows only that it is Codex.

    Codex names the thread in each MCP call, and in a command's environment. A command can write any
    `_meta` that it likes, so there the environment decides, and the outermost one that names a thread.
    """
    named: str | None = None
    for depth, pid in enumerate(origin.lineage):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if depth and programs.is_codex(process) and not _is_sandbox(process):
                if not named and depth == 1 and meta and isinstance(meta.get("threadId"), str):
                    named = meta["threadId"]
                return Claim(named, programs.is_daemon(process), pid)
            named = process.environ().get(_THREAD_VARIABLE) or named
    # A command that has left its parents behind still carries the variable.
    return Claim(None) if named else None


def _is_sandbox(process: psutil.Process) -> bool:
    return "--sandbox-policy-cwd" in process.cmdline()
