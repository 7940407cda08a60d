"""A pipe's socket, as the pair of message streams that the SDK serves."""

import asyncio
import json
from contextlib import suppress
from functools import partial
from typing import Self

import anyio
import mcp_types as types
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from pydantic import ValidationError

from device_agent.mcp import marks
from device_agent.mcp.seat import Seat

# These show prompts, and fall back to `initialize` when their probe for the stateless revision fails.
_PROMPTING_CLIENTS = ("claude-code", "codex")


def _prefers_handshake(request: types.JSONRPCRequest) -> bool:
    """Only after a handshake can a prompt be withdrawn. Without that, a chat whose request was answered
    from the console would stay stuck in its prompt until someone came to its terminal."""
    match request.method, request.params:
        case "server/discover", {"_meta": {types.CLIENT_INFO_META_KEY: {"name": str(client)}}}:
            return client.startswith(_PROMPTING_CLIENTS)
    return False


class Wire:
    """Reads and writes the socket directly, with no queue or task in between."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, seat: Seat) -> None:
        self._reader = reader
        self._writer = writer
        self._seat = seat

    async def receive(self) -> SessionMessage:
        while True:
            try:
                line = await self._reader.readline()
            except ConnectionError, ValueError:
                line = b""
            if not line.endswith(b"\n"):
                raise anyio.EndOfStream
            try:
                message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
            except ValidationError as error:
                await self._refuse(line, error)
                continue
            if isinstance(message, types.JSONRPCRequest) and _prefers_handshake(message):
                await self._fail(message.id, types.METHOD_NOT_FOUND, "Use initialize.")
                continue
            if isinstance(message, types.JSONRPCRequest) and self._seat.named:
                unanswered = partial(self._unanswered, message.id)
                return SessionMessage(message, ServerMessageMetadata(on_request_unanswered=unanswered))
            if not (isinstance(message, types.JSONRPCNotification) and message.method == marks.HANDED):
                return SessionMessage(message)
            # Here and now, since the client's next wait may be the very next line.
            if self._seat.pickup:
                self._seat.pickup.handed(taken=bool((message.params or {}).get("taken")))

    async def _unanswered(self, request: types.RequestId) -> None:
        if self._seat.pickup:
            self._seat.pickup.unanswered(request)

    async def _refuse(self, line: bytes, error: ValidationError) -> None:
        """A request must not be left hanging. The pipe lets through whatever Python's parser takes."""
        id = None
        with suppress(ValueError, AttributeError, RecursionError):
            id = json.loads(line).get("id")
        if isinstance(id, str | int):
            await self._fail(id, types.INVALID_REQUEST, error.errors()[0]["msg"])

    async def _fail(self, id: types.RequestId, code: int, message: str) -> None:
        error = types.ErrorData(code=code, message=message)
        with suppress(anyio.BrokenResourceError):  # the chat has ended, as the next read will show
            await self.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=id, error=error)))

    async def send(self, item: SessionMessage, /) -> None:
        if self._writer.is_closing():
            raise anyio.BrokenResourceError
        self._writer.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        try:
            await self._writer.drain()
        except ConnectionError:
            raise anyio.BrokenResourceError from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        """The socket is its connection's to close."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass
