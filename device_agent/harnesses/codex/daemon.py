"""Stays joined to Codex's daemon whenever there is one, and stands in for it while there is none."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from device_agent.concurrency import Alarm, Background, Signal, within
from device_agent.errors import PeerhailError
from device_agent.harnesses.codex.installation import Installation
from device_agent.harnesses.codex.server import Hearer, NoDaemon, Server, private, shared
from device_agent.harnesses.kit.watching import Cancel, follow

log = logging.getLogger(__name__)

# A daemon writes its files a moment before it listens. After these pauses we sleep until they change again.
_PAUSES_S = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4, 8)
_JOIN_S = 30
# A private server holds some 200 MB, and reads tend to come several at a time.
_LINGER_S = 15


class Daemon:
    """`joined` is awaited for each new connection, and `parted` is called when it ends."""

    def __init__(
        self,
        codex: Installation,
        heard: Hearer,
        joined: Callable[[Server], Awaitable[None]],
        parted: Callable[[], None],
    ) -> None:
        self._codex = codex
        self._heard = heard
        self._joined = joined
        self._parted = parted
        self._background = Background()
        self._stirred = asyncio.Event()
        self._tried = asyncio.Event()
        self._changed = Signal()
        self._watches: list[Cancel] = []
        self._stand_in: Server | None = None
        self._stand_in_stack = AsyncExitStack()
        self._stand_in_lock = asyncio.Lock()
        self._readers = 0
        self._linger = Alarm(lambda: self._background.spawn(self._dismiss()))
        self.server: Server | None = None

    async def open(self) -> None:
        """Returns after the first attempt to join."""
        folders = self._codex.socket.parent, self._codex.daemon_folder
        self._watches = [follow(folder, self._stirred.set) for folder in folders]
        self._background.spawn(self._stay())
        await self._tried.wait()

    async def close(self) -> None:
        for cancel in self._watches:
            cancel()
        self._linger.cancel()
        await self._background.close()
        await self._stand_in_stack.aclose()

    async def _stay(self) -> None:
        pauses = iter(_PAUSES_S)
        while True:
            self._stirred.clear()
            try:
                await self._attend()
                pauses = iter(_PAUSES_S)
            except NoDaemon:
                pass
            except PeerhailError as error:
                log.warning("could not join Codex's daemon: %s", error)
            except Exception:
                log.exception("could not join Codex's daemon")
            self._tried.set()
            if await within(next(pauses, None), self._stirred.wait()):
                pauses = iter(_PAUSES_S)

    async def _attend(self) -> None:
        async with shared(self._codex, self._heard) as server:
            try:
                self.server = server
                self._changed.fire()
                await self._joined(server)
                self._tried.set()
                await asyncio.wait([server.reading])
            finally:
                self.server = None
                self._parted()

    async def running(self) -> Server:
        """Starts the daemon if need be, as a Codex terminal would."""
        if not self.server:
            await self._codex.run("app-server", "daemon", "start")
        return await self.awaited()

    async def awaited(self) -> Server:
        """For when a daemon is known to run, though we may not have joined it yet."""
        self._stirred.set()
        if server := await within(_JOIN_S, self._changed.until("", lambda: self.server)):
            return server
        raise PeerhailError("timeout", "Could not join Codex's daemon. Run `peerhail doctor`.")

    @asynccontextmanager
    async def any_server(self) -> AsyncIterator[Server]:
        """For work on stored chats, which is no reason to leave a daemon running."""
        if self.server:
            yield self.server
            return
        self._readers += 1
        try:
            async with self._stand_in_lock:
                if not self._stand_in or self._stand_in.reading.done():
                    await self._stand_in_stack.aclose()
                    self._stand_in = await self._stand_in_stack.enter_async_context(private(self._codex))
            yield self._stand_in
        finally:
            self._readers -= 1
            self._linger.cancel()
            self._linger.set(_LINGER_S)

    async def _dismiss(self) -> None:
        async with self._stand_in_lock:
            if not self._readers:
                self._stand_in = None
                await self._stand_in_stack.aclose()
