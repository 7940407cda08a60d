"""A chat's process, which comes and goes. It starts for a turn, and is let go when the chat stays idle."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct

from device_agent.concurrency import Alarm, Background
from device_agent.errors import PeerhailError
from device_agent.harnesses.acp.session import EFFORT, MODE, MODEL, AcpSession
from device_agent.harnesses.base import Launch


class SavedChat(Struct, frozen=True, kw_only=True):
    """What is kept of a chat, which is enough to list it and to load it again."""

    title: str
    folder: str
    tools: bool
    last_activity: float
    session: str = ""
    loads: bool = False
    forks: bool = False
    mode: str | None = None
    model: str | None = None
    effort: str | None = None
    in_turn: bool = False

    @property
    def can_wake(self) -> bool:
        return self.loads and os.path.isdir(self.folder)


class Process:
    """`ended` is called each time that one has gone. `server` is the command of our MCP server, if any."""

    def __init__(
        self,
        new_session: Callable[[str], Awaitable[AcpSession]],
        server: list[str] | None,
        background: Background,
        ended: Callable[[], object],
    ) -> None:
        self._new_session = new_session
        self._server = server
        self._ended = ended
        self._idle = Alarm(lambda: background.spawn(self._let_go_if_resting()))
        self._resting = False
        self.lock = asyncio.Lock()  # held while one starts or is let go
        self.session: AcpSession | None = None
        self.closing = False

    async def _open(self, folder: str, *, load: str | None = None, fork: str | None = None) -> AcpSession:
        session = self.session = await self._new_session(folder)
        session.program.ended.add_done_callback(lambda _: self._gone(session))
        if self.closing:
            raise PeerhailError("agent_unreachable", "peerhail is stopping. Try again once it is up.")
        await session.open(folder, self._server, load=load, fork=fork)
        return session

    async def create(self, launch: Launch, source: SavedChat | None) -> AcpSession:
        session = await self._open(launch.folder, fork=source.session if source else None)
        await session.choose(MODEL, launch.model or (source.model if source else None))
        if launch.effort or not launch.model:
            await session.choose(EFFORT, launch.effort or (source.effort if source else None))
        if launch.access:
            await session.keep_within(launch.access)
        return session

    async def load(self, record: SavedChat) -> AcpSession:
        """A loaded session forgets its settings. It never comes back in another mode than it had."""
        await self.let_go()
        try:
            session = await self._open(record.folder, load=record.session)
            for kind, value in ((MODEL, record.model), (EFFORT, record.effort)):
                with suppress(PeerhailError):  # no longer offered; the list shows what it has instead
                    await session.choose(kind, value)
            await session.choose(MODE, record.mode)
        except BaseException:
            await self.let_go()
            raise
        return session

    def keep(self) -> None:
        self._resting = False
        self._idle.cancel()

    def let_go_after(self, seconds: float) -> None:
        self.keep()
        if not self.closing:
            self._resting = True
            self._idle.set(seconds)

    async def _let_go_if_resting(self) -> None:
        async with self.lock:
            if self._resting:
                await self.let_go()

    async def let_go(self) -> None:
        if session := self.session:
            await session.program.close()
            self._gone(session)

    def _gone(self, session: AcpSession) -> None:
        if self.session is session:
            self.session = None
            self._ended()

    async def close(self) -> None:
        self.closing = True
        self.keep()
        await self.let_go()
