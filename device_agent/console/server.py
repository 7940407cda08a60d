"""Serves the console on loopback. Each open page has one WebSocket, for its calls and for news of changes.

The link already brings the `websockets` library, which also answers plain GETs, so no web framework is
loaded, and the agent's signals and logging stay its own.
"""

import asyncio
import logging
import socket
from contextlib import suppress
from functools import cached_property

import msgspec
lazy from websockets import ConnectionClosed, Subprotocol
lazy from websockets.asyncio.server import ServerConnection, serve

from device_agent.concurrency import Background, first
from device_agent.dispatch.dispatcher import Dispatcher, Request
from device_agent.parts import Part
lazy from device_agent.console.door import PROTOCOL, Door

# The library would log a traceback for each connection that a browser opens ahead and never uses,
# and at debug level the handshake, which holds the key.
_silent = logging.Logger("console", logging.CRITICAL)

# A burst of changes costs a page one fetch of each topic.
_GATHER_S = 0.1
# Far above any message, so that one that is too long is refused in its own terms.
_MAX_REQUEST_BYTES = 1 << 20
_MAX_CALLS = 64
_CLOSE_S = 1


class Page:
    """One open page."""

    def __init__(self, dispatcher: Dispatcher, background: Background, connection: ServerConnection) -> None:
        self._dispatcher = dispatcher
        self._background = background
        self._connection = connection
        self._changed: set[str] = set()
        self._news = asyncio.Event()
        self._room = asyncio.Semaphore(_MAX_CALLS)

    def note(self, topics: tuple[str, ...]) -> None:
        self._changed.update(topics)
        self._news.set()

    async def serve(self, key: str) -> None:
        with suppress(ConnectionClosed, msgspec.DecodeError, RecursionError):
            await self._send({"key": key})
            await first(self._take_calls(), self._tell_changes())

    async def _tell_changes(self) -> None:
        while await self._news.wait():
            await asyncio.sleep(_GATHER_S)
            self._news.clear()
            topics, self._changed = self._changed, set()
            await self._send({"changed": topics})

    async def _take_calls(self) -> None:
        async for frame in self._connection:
            request = msgspec.json.decode(frame, type=Request)
            await self._room.acquire()
            # The agent's task, not the page's: closing the tab must not cut short a chat's start.
            self._background.spawn(self._answer(request))

    async def _answer(self, request: Request) -> None:
        try:
            with suppress(ConnectionClosed):
                await self._send({"id": request.id, **await self._outcome(request)})
        finally:
            self._room.release()

    async def _outcome(self, request: Request) -> dict[str, object]:
        try:
            return {"result": await self._dispatcher.answer(request, None)}
        except Exception as error:
            return {"error": self._dispatcher.explained(error).as_json()}

    async def _send(self, frame: object) -> None:
        await self._connection.send(msgspec.json.encode(frame), text=True)


class Console(Part):
    _dispatcher: Dispatcher
    _background: Background

    def __post_init__(self) -> None:
        self._pages: set[Page] = set()

    @cached_property
    def door(self) -> Door:
        """Most agents are never asked for it. It then listens until the agent stops, with one key."""
        listener = socket.create_server(("127.0.0.1", 0))
        self._background.spawn(self._serve(listener))
        return Door(listener.getsockname()[1])

    def note(self, topics: tuple[str, ...], _key: str) -> None:
        for page in self._pages:
            page.note(topics)

    async def _serve(self, listener: socket.socket) -> None:
        server = await serve(
            self._attend,
            sock=listener,
            process_request=lambda _, request: self.door.answer(request),
            subprotocols=[Subprotocol(PROTOCOL)],
            compression=None,
            server_header=None,
            # Loopback reports a closed peer by itself, and a frozen background tab is not a dead one.
            ping_interval=None,
            close_timeout=_CLOSE_S,
            max_size=_MAX_REQUEST_BYTES,
            logger=_silent,
        )
        try:
            await asyncio.Future()
        finally:
            server.close()  # with no wait for browsers, which would hold up the agent's stop

    async def _attend(self, connection: ServerConnection) -> None:
        self._pages.add(page := Page(self._dispatcher, self._background, connection))
        try:
            await page.serve(self.door.key)
        finally:
            self._pages.remove(page)
