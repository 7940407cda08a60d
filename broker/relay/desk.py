"""Taking turns at admission, so that a rush starves neither relaying nor the other addresses."""

from asyncio import Semaphore
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from broker import defaults


class Desk:
    def __init__(self) -> None:
        self._places = Semaphore(defaults.ADMISSIONS_AT_ONCE)
        self._lines: WeakValueDictionary[str, Semaphore] = WeakValueDictionary()

    def line(self, address: str) -> "Line":
        own = self._lines.setdefault(address, Semaphore(defaults.ADMISSIONS_AN_ADDRESS))
        return Line(own, self._places)


class Line:
    """One address's way to the desk. `async with` waits for a turn."""

    def __init__(self, own: Semaphore, shared: Semaphore) -> None:
        self._own = own
        self._shared = shared

    async def __aenter__(self) -> None:
        await self._own.acquire()
        await self._shared.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._shared.release()
        self._own.release()

    @asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        """Gives the turn up meanwhile, and waits for another."""
        await self.__aexit__()
        try:
            yield
        finally:
            await self.__aenter__()
