"""Codex's chats, as the agent asks for them."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from device_agent.concurrency import quietly
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Chat, Harness, Host, Launch, Parcel, Past
from device_agent.harnesses.codex import callers, history, rollout, stopping
from device_agent.harnesses.codex.access import Permissions, launch_settings
from device_agent.harnesses.codex.installation import NAME, Installation
from device_agent.harnesses.codex.live import Live
from device_agent.harnesses.codex.mail import Mail
from device_agent.harnesses.codex.server import Server
from device_agent.harnesses.codex.threads import Started, Threads
from device_agent.harnesses.codex.wire import CLIENT_ID_PREFIX, Configured, Resumed, text_input
from device_agent.harnesses.kit import jsonl
from device_agent.harnesses.origin import Origin
from device_agent.model import Access, Status, Transcript, new_id

_TURN_BEGINS_S = 30
_TURN_ENDS_S = 10


async def _overrides(server: Server, folder: str, *, tools: bool) -> dict[str, object]:
    """MCP servers run outside the sandbox. Codex has no switch for all, and apps and plugins add more."""
    if tools:
        return {}
    names = (await server.call("config/read", Configured, cwd=folder)).config.mcp_servers
    return {
        "mcp_servers": {name: {"enabled": False} for name in names},
        "features.apps": False,
        "features.plugins": False,
    }


class Codex(Harness):
    def __init__(self, host: Host, codex: Installation) -> None:
        super().__init__(host, NAME)
        self._codex = codex
        self._mail = Mail(host)
        self._threads = Threads(host, codex, self._mail.heard)
        self._daemon = self._threads.daemon
        self._scanner = jsonl.Scanner(rollout.clues)

    async def open(self) -> None:
        await self._threads.open()

    async def close(self) -> None:
        await self._threads.close()

    async def nearest(self, origin: Origin) -> int | None:
        return callers.depth_of(origin, self._codex)

    async def identify(self, origin: Origin, meta: Mapping[str, Any] | None) -> str:
        claim = callers.claim_of(origin, meta)
        if claim.thread and claim.on_daemon:
            live = await self._threads.find(await self._daemon.awaited(), claim.thread)
            if live and await callers.is_borne_out(claim, live):
                await self._refresh(live)
                return live.id
        elif claim.thread:
            await self._threads.outside.look()
            holder = self._threads.outside.holders.get(claim.thread)
            if holder and holder.pid == claim.pid and self._threads.knows(claim.thread):
                self._threads.publish(claim.thread)
                return claim.thread
        raise PeerhailError(
            "refused",
            "This call comes from inside Codex, but not from one of its chats. Sub-agents, `codex exec` "
            "runs, `!` commands and commands that outlive their chat cannot use peerhail. "
            "Leave it to the chat, or run it in a terminal of your own.",
        )

    @staticmethod
    async def _refresh(live: Live) -> Permissions | None:
        with suppress(PeerhailError):
            async with live.attached():
                return live.permissions
        return None

    async def access(self, chat: Chat) -> Access | None:
        if live := self._threads.live.get(chat.id):
            permissions = await self._refresh(live)
        else:
            permissions = self._threads.outside.permissions.get(chat.id)
        return permissions.access if permissions else None

    async def read(self, chat: Chat, turns: int) -> Transcript:
        async with self._daemon.any_server() as server:
            live = self._threads.live.get(chat.id)
            running = live.running if live else chat.status is Status.UNKNOWN
            return await history.read(server, chat.id, turns, running=running)

    async def past(self, chat: Chat) -> Past:
        thread = self._threads.get(chat.id)
        if not thread:
            return Past()
        if not self._is_running(chat) and not (thread.path and os.path.exists(thread.path)):
            async with self._daemon.any_server() as server:  # archiving moves a log
                thread = await history.find(server, chat.id)
        log = Path(thread.path) if thread.path else None
        past = await asyncio.to_thread(self._scanner.past, [log] if log else [])
        sources = past.sources.union([thread.forked_from_id] if thread.forked_from_id else [])
        # Every log names a folder in its first row. One that is loaded may have no log yet.
        return Past(past.folders, sources, past.whole and bool(past.folders or self._is_running(chat)))

    def _is_running(self, chat: Chat) -> bool:
        return chat.id in self._threads.live or chat.id in self._threads.outside.holders

    async def deliver(self, chat: Chat, parcel: Parcel) -> None:
        live = await quietly(self._awake(chat))
        if live and (live.status is not Status.CLOSED or chat.id in self._threads.started):
            await self._mail.deliver(live, parcel)
        else:
            parcel.returned()

    async def _awake(self, chat: Chat) -> Live | None:
        """Loads a chat that peerhail started. Any other is the person's to resume."""
        id = chat.id
        if not (started := self._threads.started.get(id)):
            return self._threads.live.get(id)
        server = await self._daemon.running()
        if live := await self._threads.find(server, id):
            return live
        overrides = await _overrides(server, chat.folder or "", tools=started.tools)
        resumed = await server.call(
            "thread/resume", Resumed, threadId=id, excludeTurns=True, config=overrides
        )
        return await self._adopted(server, resumed)

    async def _adopted(self, server: Server, resumed: Resumed) -> Live:
        if not (live := await self._threads.find(server, resumed.thread.id)):
            raise PeerhailError("harness_failed", "Codex closed the chat at once. Run `peerhail doctor`.")
        live.adopt(resumed)
        return live

    async def shows(self, chat: Chat, message: str) -> bool | None:
        if not self._daemon.server and self._mail.may_be_pending(chat.id, message):
            if chat.id not in self._threads.started:
                return None  # a daemon that we cannot reach may still hold it
            await self._daemon.running()
        async with self._daemon.any_server() as server:
            live = await self._threads.find(server, chat.id) if server is self._daemon.server else None
            return await self._mail.shows(server, chat.id, live, message)

    async def stop(self, chat: Chat) -> bool:
        if not (live := self._threads.live.get(chat.id)):
            return False
        steps = live.steps
        if stopped := await live.stop():
            await live.until(lambda: live.steps != steps, _TURN_ENDS_S)
        # After the chat, which could otherwise start more of them.
        return await stopping.stop_sub_agents(live.server, chat.id) or stopped

    async def start(self, launch: Launch) -> str:
        server = await self._daemon.running()
        async with self._threads.births:
            created = await self._create(server, launch)
            self._threads.started[id := created.thread.id] = Started(launch.tools)
            launch.born(id)
        live = await self._adopted(server, created)
        async with live.attached():
            if launch.title:
                await server.do("thread/name/set", threadId=id, name=launch.title)
                self._threads.renamed(id, launch.title)
            await server.do(
                "turn/start",
                threadId=id,
                input=text_input(launch.prompt),
                clientUserMessageId=CLIENT_ID_PREFIX + new_id(),
            )
            await live.until(lambda: live.running or live.steps, _TURN_BEGINS_S)
        return id

    @staticmethod
    async def _create(server: Server, launch: Launch) -> Resumed:
        effort = {"model_reasoning_effort": launch.effort} if launch.effort else {}
        settings = {
            "cwd": launch.folder,
            "model": launch.model,
            "config": await _overrides(server, launch.folder, tools=launch.tools) | effort,
            **launch_settings(launch.access),
        }
        if launch.fork_of:
            created = await server.call(
                "thread/fork", Resumed, threadId=launch.fork_of.id, excludeTurns=True, **settings
            )
        else:
            created = await server.call("thread/start", Resumed, **settings)
        given = Permissions.of(created).access
        if launch.access and given.wider_than(launch.access):
            await quietly(server.do("thread/delete", threadId=created.thread.id))
            raise PeerhailError(
                "access_ceiling",
                f"Codex's managed settings would give the new chat more access ({given}) "
                f"than it may have ({launch.access}), so it was not started.",
            )
        return created

    async def update(self, chat: Chat, *, title: str | None = None, archived: bool | None = None) -> None:
        async with self._daemon.any_server() as server:
            if archived is False and chat.archived:
                await server.do("thread/unarchive", threadId=chat.id)
                self._threads.filed(chat.id, archived=False)
            if title is not None:
                await server.do("thread/name/set", threadId=chat.id, name=title)
                self._threads.renamed(chat.id, title)
            if archived and not chat.archived:
                await server.do("thread/archive", threadId=chat.id)
                self._threads.filed(chat.id, archived=True)
