"""A connection from its first byte until it becomes a device's WebSocket, or ends."""

import asyncio
from functools import partial
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from broker import defaults
from broker.errors import Refusal
from broker.protocol.frames import Problem
from broker.relay.lobby import Lobby
from broker.relay.replica import Replica
from broker.relay.socket import Socket
from broker.web.clients import client_address


class Http(HttpToolsProtocol):
    """uvicorn would take any number, wait for ever for a request that never ends, and keep all of it."""

    def __init__(self, replica: Replica, lobby: Lobby, **options: Any) -> None:
        super().__init__(**options)
        self._replica = replica
        self._lobby = lobby
        self._overdue: asyncio.TimerHandle | None = None
        self._unanswered_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_clock()
        try:
            self._lobby.enter(self, client_address(self.client, (), behind_proxy=False))
        except Refusal as refusal:
            self.refuse(refusal.problem)

    def refuse(self, problem: Problem) -> None:
        self.transport.abort()

    def data_received(self, data: bytes | memoryview) -> None:
        self._unanswered_bytes += len(data)
        if self._unanswered_bytes > defaults.MAX_REQUEST_BYTES:
            self.send_400_response("The request is too large.")
        else:
            super().data_received(data)

    def on_response_complete(self) -> None:
        self._unanswered_bytes = 0
        self._start_clock()
        super().on_response_complete()

    def handle_websocket_upgrade(self) -> None:
        self._finish()
        address = client_address(self.client, self.headers, behind_proxy=self._replica.settings.behind_proxy)
        greet = partial(self._replica.greet, address)
        self.ws_protocol_class = cast(type[asyncio.Protocol], partial(Socket, greet))
        super().handle_websocket_upgrade()

    def connection_lost(self, exc: Exception | None) -> None:
        self._finish()
        super().connection_lost(exc)

    def _start_clock(self) -> None:
        if self._overdue:
            self._overdue.cancel()
        self._overdue = self.loop.call_later(self._replica.settings.handshake_timeout, self.transport.abort)

    def _finish(self) -> None:
        self._lobby.leave(self)
        if self._overdue:
            self._overdue.cancel()
