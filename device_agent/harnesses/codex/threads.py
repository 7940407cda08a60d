"""Every chat of one Codex, kept up to date and reported: stored, loaded in the daemon, or running outside."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from device_agent.concurrency import Background, quietly
from device_agent.harnesses.base import Chat, Host
from device_agent.harnesses.codex import history
from device_agent.harnesses.codex.daemon import Daemon
from device_agent.harnesses.codex.installation import NAME, Installation
from device_agent.harnesses.codex.live import Live
from device_agent.harnesses.codex.outside import Outside
from device_agent.harnesses.codex.requests import Request, Requests
from device_agent.harnesses.codex.server import Frame, Refusal, Server
from device_agent.harnesses.codex.wire import Event, Item, Page, Thread
from device_agent.harnesses.kit import speech, tag
from device_agent.model import Ability, Status

_EVERYTHING = frozenset(Ability)
# Nothing reaches into a process that is not the daemon.
_FROM_OUTSIDE = frozenset({Ability.START, Ability.FORK})
_PREVIEW_LENGTH = 200
_FOLLOWED = (
    "item/completed",
    "item/started",
    "serverRequest/resolved",
    "thread/archived",
    "thread/closed",
    "thread/deleted",
    "thread/goal/cleared",
    "thread/goal/updated",
    "thread/name/updated",
    "thread/settings/updated",
    "thread/started",
    "thread/status/changed",
    "thread/unarchived",
    "turn/completed",
    "turn/started",
)


class Started(Struct, frozen=True):
    """A chat that peerhail started. It needs no terminal: mail loads it again."""

    tools: bool


def _title(thread: Thread) -> str:
    if thread.name:
        return thread.name
    return _preview(thread) if thread.preview and not thread.preview.startswith(tag.OPENING) else "New chat"


def _preview(thread: Thread) -> str:
    return speech.title_from(thread.preview, _PREVIEW_LENGTH)


class Threads:
    def __init__(self, host: Host, codex: Installation, taken: Callable[[Live, Item], object]) -> None:
        self._host = host
        self._taken = taken
        self._background = Background()
        self._requests = Requests(host, self._background)
        self._stored: dict[str, Thread] = {}
        self._archived: set[str] = set()
        self._others: dict[str, Thread] = {}  # loaded, and no chats
        self._opening: dict[str, asyncio.Task[Live | None]] = {}
        self._unreported: set[str] = set()
        self._closing = False
        self.live: dict[str, Live] = {}
        self.started = host.shelf("codex started", Started)
        self.births = asyncio.Lock()  # held from a start until the agent knows whose chat it is
        self.daemon = Daemon(codex, self._hear, self._joined, self._parted)
        self.outside = Outside(codex, self._background, self._outside_changed)

    async def open(self) -> None:
        await self.outside.open()
        await self.daemon.open()
        if not self.daemon.server:
            async with self.daemon.any_server() as server:
                await self._list(server)

    async def close(self) -> None:
        self._closing = True
        await self._background.close()
        await self.daemon.close()
        await self._background.close()  # what the last events began
        self.outside.close()

    def knows(self, id: str) -> bool:
        return id in self.live or id in self._stored

    def get(self, id: str) -> Thread | None:
        return live.thread if (live := self.live.get(id)) else self._stored.get(id)

    def publish(self, id: str) -> None:
        live, thread = self.live.get(id), self.get(id)
        if not thread or id in self._unreported or self._closing:
            return
        archived, can, permissions, shown = id in self._archived, _EVERYTHING, None, False
        status = Status.CLOSED
        if live:
            status, permissions, shown = live.status, live.permissions, live.terminal.shown
        elif id in self.outside.holders:
            status, can = Status.UNKNOWN, _FROM_OUTSIDE
            permissions, shown = self.outside.permissions.get(id), thread.source == "cli"
        if status is Status.CLOSED and id in self.started and not archived:
            status = Status.IDLE
        self._host.report(
            Chat(
                id=id,
                harness=NAME,
                title=_title(thread),
                status=status,
                last_activity=thread.updated_at,
                revision=thread.updated_at,
                folder=thread.cwd,
                access=permissions.access if permissions else None,
                can=can,
                # While it waits for the person it takes no step, and its access may yet change.
                room=8 if status in (Status.IDLE, Status.BUSY) else 0,
                shows_turns=status is not Status.UNKNOWN,
                prompts_person=bool(shown and permissions and permissions.shows_forms),
                archived=archived,
                model=thread.model,
                effort=thread.reasoning_effort,
                open_with=shlex.join((NAME, "resume", id)),
            )
        )

    def _store(self, thread: Thread) -> None:
        self._stored[thread.id] = replace(thread, preview=_preview(thread))
        self.publish(thread.id)

    def _drop(self, id: str) -> None:
        self._stored.pop(id, None)
        self._archived.discard(id)
        self.started.pop(id, None)
        self._host.forget(id)

    async def _list(self, server: Server) -> None:
        missing = set(self._stored)
        for archived in (False, True):
            async for page in history.threads(server, archived=archived):
                for thread in page:
                    missing.discard(thread.id)
                    (self._archived.add if archived else self._archived.discard)(thread.id)
                    if thread.is_chat:
                        self._store(thread)
        for id in missing - self.live.keys() - self.outside.holders.keys():
            self._drop(id)

    async def _joined(self, server: Server) -> None:
        """Loaded threads come first, so that none is taken for closed."""
        loaded = await server.call("thread/loaded/list", Page[str])
        await asyncio.gather(*(quietly(self.find(server, id)) for id in loaded.data))
        await self._list(server)

    def _parted(self) -> None:
        self._requests.clear()
        self._others.clear()
        for id in list(self.live):
            self._unloaded(id)

    async def find(self, server: Server, id: str) -> Live | None:
        """None unless the thread is a chat that the daemon has loaded."""
        opening = self._discover(server, id)
        return await asyncio.shield(opening) if opening else self.live.get(id)

    def _discover(
        self, server: Server, id: str, before: Live | None = None
    ) -> asyncio.Task[Live | None] | None:
        if id not in self._opening and id not in self.live and id not in self._others:
            self._opening[id] = self._background.spawn(quietly(self._open(server, id, before)))
        return self._opening.get(id)

    async def _open(self, server: Server, id: str, before: Live | None) -> Live | None:
        # Not one that is at work, which may have made this thread with a tool of Codex's own.
        resting = {other: other.steps for other in self.live.values() if not other.running}
        try:
            deserted = before and await before.was_deserted()
            while True:
                async with self.births:
                    thread = await history.find(server, id)
                if not thread.status.loaded:
                    return None
                if not thread.is_chat:
                    self._others[id] = thread
                    self._other_changed(server, id)
                    return None
                live = self.live[id] = Live(
                    self._host,
                    server,
                    thread,
                    self._background,
                    lambda: self.publish(id),
                    self._taken,
                    needs_client=id not in self.started,
                )
                self._unreported.add(id)
                await live.open()
                if deserted and not live.terminal.shown:
                    live.terminal.leave()
                for other, steps in resting.items():
                    if (
                        live.terminal.shown
                        and other.terminal.pid == live.terminal.pid
                        and other.steps == steps
                    ):
                        other.terminal.leave()
                if not live.gone:  # else it may have been loaded anew already
                    return live
        finally:
            del self._opening[id]
            self._unreported.discard(id)
            self.publish(id)

    def _unloaded(self, id: str) -> None:
        self._others.pop(id, None)
        self._requests.forget(id)
        if not (live := self.live.pop(id, None)):
            return
        live.close()
        if self._closing:  # the turn goes on without us
            return
        live.end_turn()
        if live.subscribing:  # which may load it anew
            self._discover(live.server, id, live)
        if live.thread.preview or id in self._stored or id in self.started:
            self._store(live.thread)
        else:
            self._drop(id)

    async def _outside_changed(self, id: str) -> None:
        holder, known = self.outside.holders.get(id), self._stored.get(id)
        if holder and known and known.preview and not self.daemon.server:
            # A private server for each write would cost more than a late title does.
            self._stored[id] = replace(known, updated_at=holder.written_at)
        elif known or (holder and holder.log):
            await quietly(self._refresh(id))
        self.publish(id)

    async def _refresh(self, id: str) -> None:
        async with self.daemon.any_server() as server:
            with suppress(Refusal):
                thread = await history.find(server, id)
                if thread.is_chat:
                    self._store(thread)

    def renamed(self, id: str, name: str | None) -> None:
        if live := self.live.get(id):
            live.thread = replace(live.thread, name=name)
        if thread := self._stored.get(id):
            self._stored[id] = replace(thread, name=name)
        self.publish(id)

    def filed(self, id: str, *, archived: bool) -> None:
        (self._archived.add if archived else self._archived.discard)(id)
        self.publish(id)

    def _starter_of(self, id: str) -> str | None:
        """The started chat that this thread is, or is a sub-agent of."""
        top = self._others[id].session_id if id in self._others else id
        return top if top in self.started else None

    def _other_changed(self, server: Server, id: str) -> None:
        """The daemon subscribes every client to a new sub-agent, which would keep it loaded for good."""
        thread = self._others[id]
        if thread.status.active_flags and self._starter_of(id):
            work = server.do("thread/resume", threadId=id, excludeTurns=True)  # repeats its open requests
            self._background.spawn(quietly(work))
        elif thread.parent_thread_id and not (thread.status.active and self._starter_of(id)):
            self._background.spawn(quietly(server.do("thread/unsubscribe", threadId=id)))

    def _hear(self, server: Server, frame: Frame) -> None:
        if frame.id is not None:
            request = msgspec.json.decode(frame.params, type=Request)
            if chat := self._starter_of(request.thread_id):
                self._requests.relay(server, chat, frame, request)
        elif frame.method in _FOLLOWED:
            self._event(server, frame.method, msgspec.json.decode(frame.params, type=Event))

    def _event(self, server: Server, method: str, event: Event) -> None:
        id = event.thread.id if event.thread else event.thread_id
        if method == "thread/closed" or (event.status and not event.status.loaded):
            self._unloaded(id)
        elif method == "thread/deleted":
            self._unloaded(id)
            self._drop(id)
        elif method in ("thread/archived", "thread/unarchived"):
            self.filed(id, archived=method == "thread/archived")
        elif method == "thread/name/updated":
            self.renamed(id, event.thread_name)
        elif method == "serverRequest/resolved":
            self._requests.resolved(event.request_id)
        elif method == "item/started":
            if event.item and self._starter_of(id):
                self._requests.item_started(id, event.item)
        elif live := self.live.get(id):
            live.hear(method, event)
        elif event.status and id in self._others:
            self._others[id] = replace(self._others[id], status=event.status)
            self._other_changed(server, id)
        elif event.status or event.thread:
            self._discover(server, id)
