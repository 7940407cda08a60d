"""What Codex has stored: its threads and their turns. None of this loads or wakes a thread."""

from collections.abc import AsyncIterator
from typing import Any

from msgspec import Raw

from device_agent import model
from device_agent.harnesses.codex.server import Refusal, Server
from device_agent.harnesses.codex.wire import Entry, Item, Page, Thread, Turn

_PAGE = 100
# Files and folded-in messages are looked for among this many of the latest items.
_ITEMS_READ = 1000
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


async def turns(server: Server, thread: str, count: int, view: str = "summary") -> list[Turn]:
    """Newest first. A summary holds a turn's first prompt and its last reply."""
    try:
        page = await server.call(
            "thread/turns/list", Page[Turn], threadId=thread, limit=count, itemsView=view
        )
    except Refusal as refusal:
        if "not materialized" in refusal.message:  # nobody has prompted it yet
            return []
        raise
    return page.data


async def _items(server: Server, thread: str, wanted: list[Turn]) -> dict[str, list[Item]]:
    """By turn, oldest first."""
    found: dict[str, list[Item]] = {turn.id: [] for turn in wanted}
    cursor = None
    for _ in range(_ITEMS_READ // _PAGE):
        page = await server.call(
            "thread/items/list",
            Page[Entry],
            threadId=thread,
            cursor=cursor,
            limit=_PAGE,
            sortDirection="desc",
            deferOutput={"commandExecution": True, "mcpToolCall": True},
        )
        for entry in page.data:
            if entry.turn_id not in found:
                return found
            if entry.item.prompt or entry.item.reply or entry.item.changes:
                found[entry.turn_id].insert(0, entry.item)
        if not (cursor := page.next_cursor):
            break
    return found


async def read(server: Server, thread: str, count: int) -> model.Transcript:
    latest = await turns(server, thread, count)
    try:
        items = await _items(server, thread, latest) if latest else {}
    except Refusal as refusal:
        if not refusal.not_implemented:
            raise
        items = {turn.id: turn.items for turn in await turns(server, thread, count, "full")}
    shown, files = [], list[str]()
    for turn in reversed(latest):
        own = items.get(turn.id, [])
        prompts = {item.id: item.prompt for item in (*turn.items, *own) if item.prompt}
        reply = next((item.reply for item in reversed(own) if item.reply), turn.reply)
        shown.append(model.Turn("\n\n".join(prompts.values()), reply))
        files += [change.path for item in own if item.status == "completed" for change in item.changes]
    return model.Transcript(shown, list(dict.fromkeys(files)))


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
