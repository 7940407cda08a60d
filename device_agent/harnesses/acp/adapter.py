"""The chats that peerhail started in one ACP agent. Each has a process of its own, which is what tells
them apart: agents name no chat in their MCP calls, and OpenCode shares a server between a process's chats."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from device_agent.errors import PeerhailError
from device_agent.harnesses.acp.agents import Agent, entry
from device_agent.harnesses.acp.chat import AcpChat
from device_agent.harnesses.acp.process import SavedChat
from device_agent.harnesses.base import Chat, Harness, Host, Launch, Parcel
from device_agent.harnesses.origin import Origin
from device_agent.model import Access, new_id

# For a chat that can never run again. Far past the expiry of any mail that waited for it.
_KEPT_S = 30 * 86400


class AcpChats(Harness):
    def __init__(self, host: Host, name: str, places: Mapping[str, str]) -> None:
        super().__init__(host, name)
        self._places = places
        self._saved = host.shelf(f"acp {name}", SavedChat)
        self._chats: dict[str, AcpChat] = {}

    def _agent(self) -> Agent:
        return Agent(self.name, entry(self.name, self.host.config.settings), self._places)

    def _add(self, id: str, record: SavedChat) -> AcpChat:
        chat = self._chats[id] = AcpChat(self.host, self._agent, self._saved, id, record)
        return chat

    async def open(self) -> None:
        for id, record in list(self._saved.items()):
            self._add(id, record).recover()
        self._prune()

    def _prune(self) -> None:
        for id, chat in list(self._chats.items()):
            if not (chat.pid or chat.record.can_wake) and chat.record.last_activity < time.time() - _KEPT_S:
                del self._chats[id], self._saved[id]
                self.host.transcripts.forget(id)
                self.host.forget(id)

    async def close(self) -> None:
        await asyncio.gather(*(chat.close() for chat in self._chats.values()))

    def _chat_of(self, origin: Origin) -> AcpChat | None:
        top = origin.lineage[-1] if origin.under_agent and origin.lineage else -1
        return next((chat for chat in self._chats.values() if chat.pid == top), None)

    async def nearest(self, origin: Origin) -> int | None:
        return len(origin.lineage) - 1 if self._chat_of(origin) else None

    async def identify(self, origin: Origin, meta: Mapping[str, Any] | None) -> str:
        if not (chat := self._chat_of(origin)):
            raise PeerhailError("refused", "The chat that this runs in has just closed.")
        if chat.in_sub_agent:
            raise PeerhailError(
                "disabled",
                "A sub-agent cannot use peerhail, and while one runs its calls cannot be told from the "
                "chat's. Let the chat itself do this once the sub-agent has ended.",
            )
        chat.announce()
        return chat.id

    async def access(self, chat: Chat) -> Access | None:
        return self._chats[chat.id].access

    async def deliver(self, chat: Chat, parcel: Parcel) -> None:
        await self._chats[chat.id].deliver(parcel)

    async def shows(self, chat: Chat, message: str) -> bool | None:
        return await self._chats[chat.id].shows(message)

    async def stop(self, chat: Chat) -> bool:
        return await self._chats[chat.id].stop()

    async def start(self, launch: Launch) -> str:
        record = SavedChat(
            title=launch.title or self.name,
            folder=launch.folder,
            tools=launch.tools,
            last_activity=time.time(),
        )
        source = self._chats[launch.fork_of.id].record if launch.fork_of else None
        chat = self._add(new_id(12), record)
        try:
            await chat.begin(launch, source)
        except BaseException:
            del self._chats[chat.id]
            self.host.forget(chat.id)
            await chat.close()
            raise
        self._prune()
        await self.host.durable()
        return chat.id
