"""Ends a thread's work. An interrupt alone leaves its commands and its sub-agents running."""

from contextlib import suppress

from device_agent.harnesses.codex import history
from device_agent.harnesses.codex.server import Refusal, Server
from device_agent.harnesses.codex.wire import Page


async def interrupt(server: Server, thread: str, turn: str | None = None) -> None:
    """Without `turn`, the latest."""
    turn = turn or next((one.id for one in await history.turns(server, thread, 1, "notLoaded")), "")
    try:
        await server.do("turn/interrupt", threadId=thread, turnId=turn)
    except Refusal:
        if (await history.find(server, thread)).status.active:  # else it ended by itself just now
            raise
    await server.do("thread/backgroundTerminals/clean", threadId=thread)


async def _working_under(server: Server, chat: str) -> set[str]:
    found = set()
    for id in (await server.call("thread/loaded/list", Page[str])).data:
        with suppress(Refusal):  # unloaded meanwhile
            thread = await history.find(server, id)
            if thread.parent_thread_id and thread.session_id == chat and thread.status.active:
                found.add(id)
    return found


async def stop_sub_agents(server: Server, chat: str) -> bool:
    """False when none was at work. Looks again after each round, since they can start their own."""
    stopped: set[str] = set()
    while working := await _working_under(server, chat) - stopped:
        for id in working:
            await interrupt(server, id)
        stopped |= working
    return bool(stopped)
