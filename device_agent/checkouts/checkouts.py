"""What is known of the chats' folders and their changed files, kept fresh off the event loop."""

import asyncio
import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from device_agent.checkouts.git import git
from device_agent.checkouts.places import Place, locate
from device_agent.concurrency import Background, Signal
from device_agent.errors import PeerhailError
from device_agent.text import legible

_FRESH_S = 1.0
_FILES_SHOWN = 10
# A list waits for `git status` where that is quick. Elsewhere it shows the last answer, which each
# turn's end renews.
_QUICK_S = 0.1
_FIRST_WAIT_S = 2.0


class Uncommitted(Struct, frozen=True):
    files: list[str] = []
    count: int | None = None
    at: float = 0
    took_s: float = 0


class Checkouts:
    def __init__(self, background: Background) -> None:
        self._background = background
        self._places: dict[str, tuple[float, Place]] = {}
        self._locating: dict[str, asyncio.Task[Place]] = {}
        self._changes: dict[Path, Uncommitted] = {}
        self._running: dict[Path, asyncio.Task[None]] = {}
        # Fewer, together, than there are threads, so that a read never waits for git.
        self._place_slots, self._status_slots = asyncio.Semaphore(2), asyncio.Semaphore(2)
        self.moved = Signal()  # by folder: its project or branch is not what it was

    def place(self, folder: str) -> Place:
        """As last seen. An old answer is renewed, for next time."""
        known = self._places.get(folder)
        if not known or time.monotonic() - known[0] > _FRESH_S:
            self._renew_places([folder])
        return known[1] if known else Place(Path(folder), certain=False)

    async def locate(self, folder: str, since: float = math.inf) -> Place:
        """As it is now, or was at some time after `since`."""
        if (known := self._places.get(folder)) and known[0] > since:
            return known[1]
        async with self._place_slots:
            asked_at = time.monotonic()
            place = await asyncio.to_thread(locate, folder)
        before = self._places.get(folder)
        self._places[folder] = asked_at, place
        if not before or before[1] != place:
            self.moved.fire(folder)
        return place

    def _renew_places(self, folders: Iterable[str]) -> list[asyncio.Task[Place]]:
        oldest = time.monotonic() - _FRESH_S
        stale = [one for one in folders if one not in self._places or self._places[one][0] < oldest]
        for folder in stale:
            if folder not in self._locating:
                self._locating[folder] = self._background.spawn(self._relocate(folder))
        return [self._locating[folder] for folder in stale]

    async def _relocate(self, folder: str) -> Place:
        try:
            return await self.locate(folder)
        finally:
            del self._locating[folder]

    async def refresh_places(self, folders: Collection[str]) -> None:
        if awaited := self._renew_places(folders):
            await asyncio.wait(awaited, timeout=_FIRST_WAIT_S)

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

    async def refresh(self, folders: Collection[str]) -> None:
        await self.refresh_places(folders)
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
            async with self._status_slots:
                began = time.monotonic()
                files = None
                with suppress(PeerhailError):
                    status = await asyncio.to_thread(
                        git, checkout, "status", "--porcelain", "-z", "--no-renames"
                    )
                    files = [line[3:] for line in status.split("\0") if line]
                now = time.monotonic()
                shown, count = (
                    map(legible, (files or [])[:_FILES_SHOWN]),
                    None if files is None else len(files),
                )
                self._changes[checkout] = Uncommitted(list(shown), count, now, now - began)
        finally:
            del self._running[checkout]

    def prune(self, folders: Collection[str | None]) -> None:
        """Keeps only what is known of these."""
        self._places = {folder: known for folder, known in self._places.items() if folder in folders}
        checkouts = {place.checkout for _, place in self._places.values()}
        self._changes = {path: known for path, known in self._changes.items() if path in checkouts}
