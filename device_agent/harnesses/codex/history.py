"""What Codex has stored: its threads and their turns. None of this loads or wakes a thread."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Raw

from device_agent import model
from device_agent.harnesses.codex.server import Refusal, Server
from device_agent.harnesses.codex.wire import CodexTurn, Found, Item, ListedItem, Page, Thread
from device_agent.harnesses.kit import speech

_PAGE = 100
_ITEMS_READ = 20_000  # of one turn
_PAGES_OF_TURNS, _FEW = 10, 20
# A thread from before Codex indexed them has to be fetched whole turns at a time.
_TURNS_SEARCHED = 20


async def threads(server: Server, *, archived: bool, **filters: Any) -> AsyncIterator[list[Thread]]:
    """From Codex's index alone, so that no thread's log is opened."""
    cursor = None
    while True:
        page = await server.call(
            "thread/list",
            Page[Thread],
            archived=archived,
            cursor=cursor,
            limit=_PAGE,
            modelProviders=[],
            useStateDbOnly=True,
            **filters,
        )
        yield page.data
        if not (cursor := page.next_cursor):
            return


async def find(server: Server, id: str) -> Thread:
    return (await server.call("thread/read", Found, threadId=id)).thread


async def turns(server: Server, thread: str, count: int, view: str = "summary") -> list[CodexTurn]:
    """Newest first. A summary holds a turn's first prompt and its last reply."""
    return (await _page(server, thread, count, view, None)).data


async def _page(server: Server, thread: str, count: int, view: str, cursor: str | None) -> Page[CodexTurn]:
    try:
        return await server.call(
            "thread/turns/list", Page[CodexTurn], threadId=thread, limit=count, itemsView=view, cursor=cursor
        )
    except Refusal as refusal:
        if "not materialized" in refusal.message:  # nobody has prompted it yet
            return Page([])
        raise


async def _spoken(server: Server, thread: str, count: int, view: str) -> list[CodexTurn]:
    """Newest first. Codex also counts a `!` command or a compaction as a turn."""
    found: list[CodexTurn] = []
    cursor = None
    for _ in range(_PAGES_OF_TURNS):
        page = await _page(server, thread, max(count, _FEW) if cursor else count, view, cursor)
        found += [turn for turn in page.data if any(item.prompt or item.reply for item in turn.items)]
        if len(found) >= count or not (cursor := page.next_cursor):
            break
    return found[:count]


async def _items(server: Server, thread: str, turn: CodexTurn) -> tuple[list[Item], bool]:
    """Oldest first, and whether they are all."""
    found: list[Item] = []
    cursor = None
    for _ in range(_ITEMS_READ // _PAGE):
        page = await server.call(
            "thread/items/list",
            Page[ListedItem],
            threadId=thread,
            turnId=turn.id,
            cursor=cursor,
            limit=_PAGE,
            sortDirection="desc",
            deferOutput={"commandExecution": True, "mcpToolCall": True},
        )
        found += [one.item for one in page.data if one.item.prompt or one.item.reply or one.item.changes]
        if not (cursor := page.next_cursor):
            return found[::-1], True
    return [*turn.items[:1], *reversed(found)], False


def _cut(turn: CodexTurn, *, running: bool) -> str | None:
    if turn.status == "failed":
        return speech.failed(turn.error.message if turn.error else "")
    if turn.status == "interrupted":
        return speech.INTERRUPTED
    return None if turn.status == "completed" or running else speech.UNFINISHED


async def read(server: Server, thread: str, count: int, *, running: bool = False) -> model.Transcript:
    latest = await _spoken(server, thread, count, "summary")
    try:
        found = await asyncio.gather(*(_items(server, thread, turn) for turn in latest))
    except Refusal as refusal:
        if not refusal.not_implemented:
            raise
        latest = await _spoken(server, thread, count, "full")
        found = [(turn.items, True) for turn in latest]
    told, files = [], list[str]()
    for turn, (items, whole) in reversed(list(zip(latest, found, strict=True))):
        parts = [speech.Prompt(item.prompt) if item.prompt else item.reply or "" for item in items]
        cut = (
            _cut(turn, running=running and turn is latest[0]) if whole else "it is too long to be read whole"
        )
        told.append(speech.told(parts, cut, turn.completed_at))
        files += [change.path for item in items if item.status == "completed" for change in item.changes]
    return model.Transcript([turn for turn, _ in told], list(dict.fromkeys(files)), [end for _, end in told])


async def holds(server: Server, thread: str, text: str) -> bool:
    """Whether a prompt of the thread has this text in it."""
    if not await turns(server, thread, 1, "notLoaded"):
        return False
    try:
        page = await server.call(
            "thread/searchOccurrences", Page[Raw], threadId=thread, searchTerm=text, limit=1
        )
    except Refusal as refusal:
        if not refusal.not_implemented:
            raise
        return any(text in turn.prompt for turn in (await read(server, thread, _TURNS_SEARCHED)).turns)
    return bool(page.data)
