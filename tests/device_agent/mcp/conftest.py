"""The official client behind a real pipe, on an agent in this process whose chats are puppets."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from tests.support.devices import scrubbed_environment
from tests.support.mcp_chats import REVISIONS, mcp_chat


@pytest.fixture(params=REVISIONS)
def mode(request):
    return request.param


@pytest.fixture
async def connect(desk, tmp_path):
    """Opens a client whose calls the puppet harness takes for `chat`'s. One at a time."""
    server = desk.agent.server
    await server.open()
    device = SimpleNamespace(home=desk.home, env=scrubbed_environment(tmp_path), folder=desk.project)

    @asynccontextmanager
    async def open_client(chat=None, name=None, **options):
        async def identify(origin, meta):
            return chat and chat.chat

        desk.puppet.identify = identify
        async with mcp_chat(device, name, **options) as client:
            yield client

    yield open_client
    server.stop_accepting()
    await server._server.wait_closed()
