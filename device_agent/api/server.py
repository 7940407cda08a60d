"""The socket: one JSON-RPC request a line. A connection's calls run side by side, and end with it."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from device_agent.api.origin import origin_of
from device_agent.concurrency import Background
from device_agent.dispatch.dispatcher import Dispatcher, Request
from device_agent.errors import PeerhailError
from device_agent.home import Home
from device_agent.mcp.sessions import McpSessions
from device_agent.parts import Part
from device_agent.rpc import MAX_REQUEST_BYTES
from device_agent.text import legible

_MAX_CALLS = 1024
_JSON_RPC_ERROR = -32000


_decode = msgspec.json.Decoder(Request).decode
_encode = msgspec.json.Encoder().encode


class SocketLine(Part):
    _dispatcher: Dispatcher
    _mcp: McpSessions
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def __post_init__(self) -> None:
        self._calls = Background()
        self._on_close: list[Callable[[], object]] = []
        self.origin = origin_of(self.writer.get_extra_info("socket"))

    def on_close(self, callback: Callable[[], object]) -> None:
        self._on_close.append(callback)

    async def serve(self) -> None:
        try:
            with suppress(ConnectionError):
                await self._read()
        finally:
            await asyncio.sleep(0)  # a last notification gets its first step
            await self._calls.close()
            for callback in self._on_close:
                callback()
            self.writer.close()

    async def _read(self) -> None:
        while True:
            try:
                if not (line := await self.reader.readline()):
                    return
                request = _decode(line)
            except (ValueError, RecursionError, msgspec.DecodeError) as error:
                self._fail(
                    None, PeerhailError("usage", f"That is no JSON-RPC request of at most 8 MiB: {error}.")
                )
                return
            if request.method == "mcp":  # from here on the connection carries MCP
                await self._mcp.serve(self, request.params, self.reader, self.writer)
                return
            if len(self._calls) >= _MAX_CALLS:
                self._fail(
                    request.id,
                    PeerhailError("rate_limited", f"A connection has at most {_MAX_CALLS} calls open."),
                )
            else:
                self._calls.spawn(self._answer(request))
            await self.writer.drain()

    async def _answer(self, request: Request) -> None:
        try:
            result = await self._dispatcher.answer(request, self)
            if request.id is not None:
                self._write({"jsonrpc": "2.0", "id": request.id, "result": result})
        except Exception as error:
            if request.id is not None:
                self._fail(request.id, self._dispatcher.explained(error))

    def _fail(self, id: int | str | None, error: PeerhailError) -> None:
        message = legible(error.message)  # it may name a file
        body = {"code": _JSON_RPC_ERROR, "message": message, "data": error.as_json() | {"message": message}}
        self._write({"jsonrpc": "2.0", "id": id, "error": body})

    def _write(self, response: object) -> None:
        if not self.writer.is_closing():
            self.writer.write(_encode(response) + b"\n")


class Server:
    def __init__(self, home: Home, dispatcher: Dispatcher, mcp: McpSessions) -> None:
        self._dispatcher = dispatcher
        self._mcp = mcp
        self._path = Path(home.socket)
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        """The home's lock is ours, so a socket left there is dead."""
        self._path.unlink(missing_ok=True)
        self._server = await asyncio.start_unix_server(
            self._connected, self._path, limit=MAX_REQUEST_BYTES, backlog=1024
        )
        os.chmod(self._path, 0o600)

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await SocketLine(self._dispatcher, self._mcp, reader, writer).serve()

    def stop_accepting(self) -> None:
        if self._server:
            self._server.close()
            self._path.unlink(missing_ok=True)
