"""A connection from its `Challenge` until it is a member's, or is closed."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from time import monotonic

from broker import defaults, logs
from broker.errors import Refusal, StoreError
from broker.protocol.frames import (
    Answered,
    Challenge,
    DeviceFrame,
    Hello,
    Knock,
    Problem,
    RosterUpload,
    RosterWanted,
)
from broker.protocol.version import WIRE_VERSION
from broker.relay.admission import admit, authenticate
from broker.relay.connection import Connection
from broker.relay.desk import Line
from broker.relay.hub import Hub
from broker.relay.lobby import Lobby
from broker.relay.socket import Socket

# A device may send its first frames behind `Hello`, without waiting for `Welcome`.
_MAX_EARLY_FRAMES = 1024


class Handshake:
    def __init__(self, socket: Socket, lobby: Lobby, line: Line, timeout_s: float) -> None:
        socket.party = self
        self._socket = socket
        self._lobby = lobby
        self._line = line
        self._frames: list[DeviceFrame] = []
        self._news = asyncio.Event()
        # Runs down only while the device owes a frame: a busy broker's delay is not the device's fault.
        self._time_left_s = timeout_s

    async def run(self, origins: Collection[str], find_hub: Callable[[], Awaitable[Hub]]) -> None:
        nonce = secrets.token_bytes(32)
        self._socket.send(Challenge(WIRE_VERSION, nonce))
        try:
            match await self._next():
                case Hello() as hello:
                    hub = await find_hub()
                    await self._pay(defaults.HANDSHAKE_COST_S)
                    async with self._line:
                        if self._socket.open:
                            authenticate(hello, nonce, origins)
                            await self._welcome(hub, hello)
                        else:
                            self._line.refund()
                case Knock() as knock:
                    await self._pay(defaults.HANDSHAKE_COST_S)
                    self._socket.send(Answered(await (await find_hub()).knock(knock)))
                    self._socket.close()
                case _:
                    raise Refusal(Problem.MALFORMED)
        except Refusal as refusal:
            self._socket.refuse(refusal.problem, refusal.entries)
        except StoreError as error:
            self._line.refund()
            self._socket.refuse(error.problem)
        except Exception:
            logs.bug("handshake failed")
            self._socket.refuse(Problem.UNAVAILABLE)

    def heard(self, size: int) -> None:
        self._lobby.charge(self._socket, size)

    def received(self, frames: list[DeviceFrame]) -> None:
        if len(self._frames) + len(frames) > _MAX_EARLY_FRAMES:
            raise Refusal(Problem.TOO_FAST)
        self._frames += frames
        self._news.set()

    def cost(self, seconds: float) -> None:
        """A stranger can send little, and pays for the work that it asks for."""

    def closed(self, problem: Problem | None) -> None:
        self._finish()
        if problem:
            logs.info("refused", problem=problem)

    async def _welcome(self, hub: Hub, hello: Hello) -> None:
        filed, uploaded = await admit(hub, hello, self._ask_for_roster)
        connection = Connection(hub, self._socket, hello)
        await connection.open(filed, hello.software, None if uploaded else hello.head)
        self._finish()
        self._line.admitted(connection.device)
        connection.received(self._frames)

    async def _ask_for_roster(self) -> RosterUpload:
        self._socket.send(RosterWanted())
        async with self._line.aside():  # A stranger must not hold up others by keeping silent.
            upload = await self._next()
            if not isinstance(upload, RosterUpload):
                raise Refusal(Problem.MALFORMED)
            await self._pay(len(upload.entries) * defaults.ROSTER_ENTRY_COST_S)
        return upload

    async def _pay(self, seconds: float) -> None:
        await self._line.pay(seconds, lambda: self._socket.open)
        if not self._socket.open:
            raise Refusal(Problem.TOO_SLOW)

    async def _next(self) -> DeviceFrame:
        began = monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._time_left_s):
                while self._socket.open and not self._frames:
                    self._news.clear()
                    await self._news.wait()
        self._time_left_s -= monotonic() - began
        if not (self._socket.open and self._frames):
            raise Refusal(Problem.TOO_SLOW)
        return self._frames.pop(0)

    def _finish(self) -> None:
        self._lobby.leave(self._socket)
        self._news.set()
