"""What git knows of a chat's folder. The branch is read from its file; only changed files need git itself."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from device_agent.concurrency import Background
from device_agent.errors import PeerhailError

_FRESH_S = 1.0
_FILES_SHOWN = 10
# A list waits for `git status` where that is quick. Elsewhere it shows the last answer, which each
# turn's end renews.
_QUICK_S = 0.1
_FIRST_WAIT_S = 2.0
_GIT_S = 120


class Place(Struct, frozen=True):
    folder: Path
    checkout: Path | None = None
    repository: Path | None = None  # the main checkout, which all its worktrees share
    branch: str | None = None

    @property
    def project(self) -> str:
        return (self.repository or self.folder).name


class Uncommitted(Struct, frozen=True):
    files: list[str] = []
    count: int | None = None
    at: float = 0
    took_s: float = 0


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace").strip()


def locate(folder: str) -> Place:
    real = Path(os.path.realpath(folder))
    for checkout in (real, *real.parents):
        marker = checkout / ".git"
        with suppress(OSError, ValueError):
            git = marker if marker.is_dir() else checkout / _text(marker).removeprefix("gitdir: ")
            head = _text(git / "HEAD")
            branch = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else None
            common = git / "commondir"
            shared = (git / _text(common)).resolve() if common.exists() else None
            repository = checkout if not shared else shared.parent if shared.name == ".git" else shared
            return Place(real, checkout, repository, branch)
    return Place(real)


async def git(checkout: Path, *arguments: str) -> str:
    # fsmonitor would run a command that the repository's own config names.
    command = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments)
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=checkout, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        try:
            out, errors = await asyncio.wait_for(process.communicate(), _GIT_S)
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
    except TimeoutError:
        raise PeerhailError(
            "git", f"git {arguments[0]} did not end within {_GIT_S} s in {checkout}."
        ) from None
    except OSError as error:
        raise PeerhailError("git", f"Cannot run git in {checkout}: {error}.") from None
    if process.returncode:
        raise PeerhailError(
            "git", f"git {arguments[0]} failed: {errors.decode(errors='replace').strip()[-500:]}"
        )
    return out.decode(errors="replace")


class Checkouts:
    def __init__(self, background: Background) -> None:
        self._background = background
        self._places: dict[str, tuple[float, Place]] = {}
        self._changes: dict[Path, Uncommitted] = {}
        self._running: dict[Path, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(4)

    def place(self, folder: str) -> Place:
        now = time.monotonic()
        known = self._places.get(folder)
        if not known or now - known[0] > _FRESH_S:
            known = self._places[folder] = now, locate(folder)
        return known[1]

    def changes(self, checkout: Path | None) -> Uncommitted:
        return (checkout and self._changes.get(checkout)) or Uncommitted()

    def touched(self, folder: str) -> None:
        """A turn has ended there."""
        checkout = self.place(folder).checkout
        if checkout and (known := self._changes.get(checkout)):
            if known.took_s < _QUICK_S:
                del self._changes[checkout]
            else:
                self._renew(checkout)

    async def refresh(self, folders: set[str]) -> None:
        awaited = []
        for checkout in {self.place(folder).checkout for folder in folders}:
            known = self.changes(checkout)
            if checkout and time.monotonic() - known.at > max(_FRESH_S, 10 * known.took_s):
                task = self._renew(checkout)
                if known.took_s < _QUICK_S:
                    awaited.append(task)
        if awaited:
            await asyncio.wait(awaited, timeout=_FIRST_WAIT_S)

    def _renew(self, checkout: Path) -> asyncio.Task[None]:
        if checkout not in self._running:
            self._running[checkout] = self._background.spawn(self._status(checkout))
        return self._running[checkout]

    async def _status(self, checkout: Path) -> None:
        try:
            async with self._slots:
                began = time.monotonic()
                files = None
                with suppress(PeerhailError):
                    status = await git(checkout, "status", "--porcelain", "-z", "--no-renames")
                    files = [line[3:] for line in status.split("\0") if line]
                now = time.monotonic()
                count = None if files is None else len(files)
                self._changes[checkout] = Uncommitted((files or [])[:_FILES_SHOWN], count, now, now - began)
        finally:
            del self._running[checkout]
