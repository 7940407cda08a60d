"""The socket: one JSON-RPC request a line. A connection's calls run side by side, and end with it."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from device_agent.agent import Agent
from device_agent.api import account, chats, console, friends, harnesses, rules  # noqa: F401  (for METHODS)
from device_agent.api.methods import explained, invoke
from device_agent.api.origin import origin_of
from device_agent.concurrency import Background
from device_agent.errors import PeerhailError
from device_agent.rpc import MAX_REQUEST_BYTES
from device_agent.text import legible

_MAX_CALLS = 1024
_JSON_RPC_ERROR = -32000


class Request(msgspec.Struct, frozen=True):
    method: str
    params: dict[str, Any] = {}
    id: int | str | None = None


_decode = msgspec.json.Decoder(Request).decode
_encode = msgspec.json.Encoder().encode


class Connection:
    def __init__(self, agent: Agent, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._agent = agent
        self._calls = Background()
        self._on_close: list[Callable[[], object]] = []
        self.reader = reader
        self.writer = writer
        self.origin = origin_of(writer.get_extra_info("socket"))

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
            if request.method == "mcp":
                # From here on the connection carries MCP. The SDK is imported only now, for its weight.
                await import_module("device_agent.mcp.session").serve(self._agent, self, request.params)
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
            result = await invoke(self._agent, self, request.method, request.params)
            if request.id is not None:
                self._write({"jsonrpc": "2.0", "id": request.id, "result": result})
        except Exception as error:
            if request.id is not None:
                self._fail(request.id, explained(self._agent, error))

    def _fail(self, id: int | str | None, error: PeerhailError) -> None:
        message = legible(error.message)  # it may name a file
        self._write(
            {
                "jsonrpc": "2.0",
                "id": id,
                "error": {
                    "code": _JSON_RPC_ERROR,
                    "message": message,
                    "data": error.as_json() | {"message": message},
                },
            }
        )

    def _write(self, response: object) -> None:
        if not self.writer.is_closing():
            self.writer.write(_encode(response) + b"\n")


class Server:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._path = Path(agent.home.socket)
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        """The home's lock is ours, so a socket left there is dead."""
        self._path.unlink(missing_ok=True)
        self._server = await asyncio.start_unix_server(
            self._connected, self._path, limit=MAX_REQUEST_BYTES, backlog=1024
        )
        os.chmod(self._path, 0o600)

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await Connection(self._agent, reader, writer).serve()

    def stop_accepting(self) -> None:
        if self._server:
            self._server.close()
            self._path.unlink(missing_ok=True)
