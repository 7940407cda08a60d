"""Finds out where each chat has worked and what it was copied from, for `privacy` to record."""

import asyncio
import logging
import time

from device_agent.chats.registry import Registry
from device_agent.checkouts.checkouts import Checkouts
from device_agent.checkouts.folders import identity
from device_agent.checkouts.places import locate
from device_agent.concurrency import Background, Signal, within
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Past
from device_agent.parts import Part
from device_agent.text import legible

log = logging.getLogger(__name__)

_WORKERS = 2
_BRIEFLY_S = 1.0  # another device waits 3 s for a list
_RETRY_S = 1.0


def _identities(folder: str) -> list[int]:
    """A project's worktrees may know it only by git's folder, which can be anywhere."""
    place = locate(folder)
    store = place.store if place.repository == place.folder else None
    return [found for path in (place.folder, store) if path and (found := identity(path))]


class Tracer(Part):
    _registry: Registry
    _checkouts: Checkouts
    _background: Background

    def __post_init__(self) -> None:
        self._privacy = self._registry.privacy
        self._due: dict[str, float] = {}  # and since when
        self._working = 0
        self._rested = Signal()

    def want(self, id: str) -> None:
        self._due.pop(id, None)
        self._due[id] = time.monotonic()
        if self._working < _WORKERS:
            self._working += 1
            self._background.spawn(self._work())

    async def _work(self) -> None:
        """The latest first, so that a chat that has just opened does not wait for years of history."""
        try:
            while self._due:
                id, since = self._due.popitem()
                try:
                    await self._trace(id, since)
                except PeerhailError:  # the disk is full, and the chat stays hidden meanwhile
                    await asyncio.sleep(_RETRY_S)
                    self._due.setdefault(id, since)
        finally:
            self._working -= 1
            self._rested.fire()

    async def _trace(self, id: str, since: float) -> None:
        chat, past = self._registry.get(id), Past()
        live = chat.live if chat else None
        if chat:
            try:
                past = await self._registry.harness(chat).past(chat.live)
            except Exception as error:
                log.warning("could not learn where a %s chat has worked: %r", chat.live.harness, error)
                past = Past(whole=False)
        trail = self._privacy.trail(id)
        folders = {*trail.unplaced, *past.folders.difference(trail.folders)}
        folders.update([live.folder] if live and live.folder else [])
        places = {folder: await self._checkouts.locate(folder, since) for folder in folders}
        for folder in self._privacy.folders():
            identities = await asyncio.to_thread(_identities, folder)
            if folder in self._privacy.folders():
                self._privacy.add_folder(folder, identities)
        now = self._registry.get(id)
        has_moved = not folders.issuperset(self._privacy.trail(id).unplaced)
        has_moved |= bool(now and not (live and now.live.folder == live.folder))
        self._privacy.record(id, live, past, places, latest=not has_moved)

    async def add_private(self, folder: str) -> None:
        self._privacy.add_folder(folder, await asyncio.to_thread(_identities, folder))
        await self.catch_up()

    async def private_name(self, folder: str) -> str:
        """The name under which a folder was marked, which need not be how it is spelled now."""
        place = await asyncio.to_thread(locate, folder)
        own = await asyncio.to_thread(identity, place.folder)
        return self._privacy.name_of([folder, legible(str(place.folder))], own) or folder

    async def catch_up(self) -> None:
        """Gives the chats that are being traced a moment, so that a public one is not missed."""
        if self._working and self._privacy.in_use:
            await within(_BRIEFLY_S, self._rested.until("", lambda: not self._working))

    async def trace_now(self, id: str) -> None:
        """Between reading a chat's words and showing them: it may just have said them somewhere private."""
        if self._privacy.in_use:
            await self._trace(id, time.monotonic())
