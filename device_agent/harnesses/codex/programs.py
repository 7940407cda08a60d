"""Codex's running processes: which terminal shows a thread, and which threads run outside the daemon."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from msgspec import Struct

from device_agent.harnesses.codex.installation import NAME
from device_agent.harnesses.codex.server import Server
from device_agent.harnesses.codex.wire import Page, Wire
from device_agent.harnesses.origin import program_name

_TERMINAL_SERVER = "codex_tui"
_ID_LENGTH = 36


def is_daemon(command: list[str]) -> bool:
    return "app-server" in command and "unix://" in command


def _running() -> Iterator[psutil.Process]:
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if program_name((process := psutil.Process(pid)).name(), []) == NAME:
                yield process


class _McpServer(Wire, frozen=True):
    http_origin: str | None = None


async def terminal_port(server: Server, thread: str) -> int | None:
    """A terminal serves tools to its threads from a port of its own. Nothing else ties the two together."""
    page = await server.call(
        "mcpServerStatus/list",
        Page[_McpServer],
        threadId=thread,
        serverName=_TERMINAL_SERVER,
        detail="toolsAndAuthOnly",
    )
    return next((urlsplit(one.http_origin).port for one in page.data if one.http_origin), None)


def _first(fits: Callable[[psutil.Process], bool]) -> int | None:
    for process in _running():
        with suppress(psutil.Error):
            if fits(process):
                return process.pid
    return None


async def listener(port: int) -> int | None:
    def listens(process: psutil.Process) -> bool:
        connections = process.net_connections("tcp")
        return any(one.status == psutil.CONN_LISTEN and one.laddr[1:2] == (port,) for one in connections)

    return await asyncio.to_thread(_first, listens)


async def resumer(thread: str) -> int | None:
    """A second terminal on a thread serves it no tools, but its command may name the thread."""
    return await asyncio.to_thread(_first, lambda process: {"resume", thread} <= set(process.cmdline()))


class Holder(Struct, frozen=True):
    pid: int
    log: str | None  # the thread's; there is none before its first prompt
    written_at: float = 0


def holders(locks: Path) -> dict[str, Holder]:
    """By thread, the processes other than the daemon that run one."""
    found = {}
    for process in _running():
        with suppress(psutil.Error, OSError):
            if is_daemon(process.cmdline()) or process.cmdline()[1:2] in (["exec"], ["e"], ["review"]):
                continue
            files = [Path(file.path) for file in process.open_files()]
            logs = {file.stem[-_ID_LENGTH:]: str(file) for file in files if file.suffix == ".jsonl"}
            for file in files:
                if file.parent == locks and len(file.stem) == _ID_LENGTH:
                    log = logs.get(file.stem)
                    found[file.stem] = Holder(process.pid, log, Path(log).stat().st_mtime if log else 0)
    return found
