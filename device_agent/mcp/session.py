"""Where a connection to the agent becomes an MCP session."""

import asyncio
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol

from device_agent.agent import Agent
from device_agent.harnesses.base import Line
from device_agent.mcp.seat import Seat


class Stream(Line, Protocol):
    @property
    def reader(self) -> asyncio.StreamReader: ...

    @property
    def writer(self) -> asyncio.StreamWriter: ...


@cache
def _server() -> asyncio.Future[ModuleType]:
    """The SDK takes half a second and 40 MB to import: only once a chat attaches, and off the event loop."""
    return asyncio.ensure_future(asyncio.to_thread(import_module, "device_agent.mcp.server"))


async def serve(agent: Agent, connection: Stream, params: Mapping[str, Any]) -> None:
    seat = Seat(agent, connection, params)
    await seat.open()
    server = await asyncio.shield(_server())
    await server.Session(agent, seat).run(connection.reader, connection.writer)
