"""Chats that are the official MCP client, each behind a real pipe process."""

import sys
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from tests.support.waiting import soon

# The client's modes: the `initialize` handshake, and the stateless revision that it probes for.
REVISIONS = ("legacy", "auto")
HANDSHAKE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


def pipe_arguments(device, name=None, access=None):
    options = {"--home": device.home.path, "--as": name, "--access": access}
    words = [word for option in options.items() if option[1] for word in option]
    return [sys.executable, "-P", "-m", "device_agent.mcp.pipe", *words]


def text_of(result):
    return "\n".join(block.text for block in result.content)


class McpChat:
    def __init__(self, device, client):
        self.device = device
        self.client = client

    async def call(self, tool, /, **arguments):
        """The text of a call that must succeed."""
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, text_of(result)
        return text_of(result)

    async def refused(self, tool, /, **arguments):
        """The text of a call that must be a tool error."""
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, text_of(result)
        return text_of(result)

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}


@asynccontextmanager
async def mcp_chat(device, name=None, *, access=None, command=None, **options):
    """`options` are the client's own, such as `mode` and `elicitation_callback`."""
    program, *arguments = command or pipe_arguments(device, name, access)
    server = StdioServerParameters(command=program, args=arguments, env=device.env, cwd=device.folder)
    async with Client(server, **options) as client:
        yield McpChat(device, client)


async def approval(device):
    """The one request that waits for the person, once there is one."""
    (asked,) = await soon(lambda: device.call("approvals")["approvals"])
    return asked


async def listed(device, title):
    """The chat, once the device's list holds it and it is running."""

    def find():
        chats = device.call("chats")["chats"]
        return next(
            (chat for chat in chats if chat["title"] == title and chat["status"] in ("idle", "busy")), None
        )

    return await soon(find)


async def grant(device, sender, to, count=50):
    await listed(device, sender)
    await listed(device, to)
    device.call("allow", sender=sender, to=to, count=count)
