import asyncio
import json
import socket
from unittest.mock import Mock

import anyio
import pytest

from device_agent.mcp.wire import Wire


async def test_a_chat_that_ends_before_its_bad_request_is_answered_just_ends():
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(json.dumps({"id": 1, "method": 7}).encode() + b"\n")
    reader, writer = await asyncio.open_connection(sock=ours)
    with pytest.raises(anyio.EndOfStream):
        await Wire(reader, writer, Mock()).receive()
    writer.close()
