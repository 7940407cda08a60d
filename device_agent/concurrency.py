"""The ways in which the agent's parts wait for each other. None of them polls."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from device_agent.errors import PeerhailError

log = logging.getLogger(__name__)


class Signal:
    """Says that the thing with some key has changed."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[str], object]] = []
        self._waiters: dict[str, set[asyncio.Event]] = {}

    def listen(self, *listeners: Callable[[str], object]) -> None:
        """They are called in this order."""
        self._listeners += listeners

    def fire(self, key: str = "") -> None:
        for waiter in self._waiters.get(key, ()):
            waiter.set()
        for listener in self._listeners:
            listener(key)

    async def until[T](self, key: str, look: Callable[[], T | None]) -> T:
        """The first true value of `look`, which is called now and after each change of `key`."""
        woken = asyncio.Event()
        waiters = self._waiters.setdefault(key, set())
        waiters.add(woken)
        try:
            while not (found := look()):
                await woken.wait()
                woken.clear()
            return found
        finally:
            waiters.discard(woken)
            if not waiters:
                del self._waiters[key]


class Shutdown(asyncio.Event):
    """Set to make the agent stop."""


class Background:
    """Owns tasks that nobody awaits, so that none is dropped and no failure is silent."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    async def see_through[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits work that must not stop half-way. If the caller is cancelled, it goes on here."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.add_done_callback(self._done)
            raise

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("background work failed", exc_info=error)

    async def close(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)


class Alarm:
    """Calls `ring` once, at the earliest time that it was set for."""

    def __init__(self, ring: Callable[[], object]) -> None:
        self._ring = ring
        self._handle: asyncio.Handle | None = None
        self._at = 0.0

    def set(self, delay: float = 0) -> None:
        loop = asyncio.get_running_loop()
        at = loop.time() + delay
        if self._handle and self._at <= at:
            return
        self.cancel()
        self._at = at
        self._handle = loop.call_later(delay, self._fire) if delay > 0 else loop.call_soon(self._fire)

    def cancel(self) -> None:
        if self._handle:
            self._handle.cancel()
            self._handle = None

    def _fire(self) -> None:
        self._handle = None
        self._ring()


async def first[T](*works: Coroutine[Any, Any, T]) -> T:
    """The result of whichever ends first. The rest are cancelled."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def within[T](seconds: float | None, work: Awaitable[T]) -> T | None:
    """None when the time is up first."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await work
    return None


async def quietly[T](work: Awaitable[T]) -> T | None:
    """For work that nobody waits for, on a chat or a program that can go away at any time."""
    try:
        return await work
    except PeerhailError as error:
        log.info("%s", error)
        return None
