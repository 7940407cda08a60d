"""Where a connection to the agent becomes an MCP session."""

import asyncio
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from device_agent.approvals.approvals import Approvals
from device_agent.chats.registry import Registry
from device_agent.control.adapters import Adapters
from device_agent.dispatch.dispatcher import Dispatcher
from device_agent.harnesses.base import Line
from device_agent.mcp.mentions import Mentions
from device_agent.mcp.offer import Offer
from device_agent.mcp.seat import Seat
from device_agent.messages.handover import Handover
from device_agent.parts import Part


@cache
def _server() -> asyncio.Future[ModuleType]:
    """The SDK takes half a second and 40 MB to import: only once a chat attaches, and off the event loop."""
    return asyncio.ensure_future(asyncio.to_thread(import_module, "device_agent.mcp.server"))


class McpSessions(Part):
    dispatcher: Dispatcher
    adapters: Adapters
    registry: Registry
    handover: Handover
    approvals: Approvals
    offer: Offer
    mentions: Mentions

    async def serve(
        self, line: Line, params: Mapping[str, Any], *streams: asyncio.StreamReader | asyncio.StreamWriter
    ) -> None:
        seat = Seat(self.adapters, self.registry, self.handover, line, params)
        await seat.open()
        sdk = await asyncio.shield(_server())
        session = sdk.McpSession(self.dispatcher, self.approvals, self.offer, self.mentions, seat)
        await session.run(*streams)
