"""The agent, as adapters see it."""

from collections.abc import Iterable
from copy import copy
from typing import Self

from msgspec.structs import replace

from device_agent.approvals.approvals import Approvals
from device_agent.chats.registry import Registry
from device_agent.chats.turns import Turns
from device_agent.checkouts.checkouts import Checkouts
from device_agent.concurrency import Signal
from device_agent.config import Config
from device_agent.harnesses.base import Chat
from device_agent.home import Home
from device_agent.messages.replies import Replies
from device_agent.model import Ending, Status
from device_agent.parts import Part
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf
from device_agent.store.transcripts import Transcripts

_WHOLE = Ending()


def _in_use(copies: Iterable[Chat]) -> Chat:
    return max(copies, key=lambda chat: (chat.status is not Status.CLOSED, chat.last_activity))


class HarnessHost(Part):
    home: Home
    config: Config
    _database: Database
    _registry: Registry
    _checkouts: Checkouts
    _turns: Turns
    _replies: Replies
    _approvals: Approvals

    def __post_init__(self) -> None:
        self.transcripts = Transcripts(self._database)
        self.durable = self._database.durable
        self.interruptions = Signal()  # by chat
        self._installation: str | None = None
        # By chat, what each installation says of one that several have, as when a folder was copied.
        self._rivals: dict[str, dict[str, Chat]] = {}

    def for_installation(self, key: str) -> Self:
        """For any but a harness's first."""
        host = copy(self)
        vars(host).update(vars(self), _installation=key)
        return host

    def shelf[T](self, kind: str, record_type: type[T]) -> Shelf[T]:
        return Shelf(self._database, f"{self._installation or 'harness'}: {kind}", record_type)

    def report(self, chat: Chat) -> None:
        if self._installation:
            chat = replace(chat, installation=self._installation)
        known = self._registry.get(chat.id)
        if known and known.live.adapter != chat.adapter:
            self._rivals.setdefault(chat.id, {known.live.adapter: known.live})
        if rivals := self._rivals.get(chat.id):
            rivals[chat.adapter] = chat
            chat = _in_use(rivals.values())
        self._take(chat)

    def forget(self, chat: str) -> None:
        if known := self._registry.get(chat):
            self._withdraw(known.live, self._installation or known.live.harness)

    def forget_all(self, installation: str) -> None:
        for chat in self._registry.all():
            self._withdraw(chat.live, installation)

    def _withdraw(self, chat: Chat, installation: str) -> None:
        rivals = self._rivals.pop(chat.id, {chat.adapter: chat})
        rivals.pop(installation, None)
        if len(rivals) > 1:
            self._rivals[chat.id] = rivals
        if rivals:
            self._take(_in_use(rivals.values()))
        else:
            self._registry.forget(chat.id)

    def _take(self, chat: Chat) -> None:
        known = self._registry.get(chat.id)
        self._turns.observe(chat, first=not known or known.live.status is Status.UNKNOWN)
        self._registry.report(chat)
        # It has no terminal, so nobody would notice otherwise.
        if (
            known
            and known.facts.started
            and chat.status is Status.NEEDS_INPUT
            and known.live.status is Status.BUSY
        ):
            self._approvals.announce("A chat that peerhail started needs input")

    def prompted(self, chat: str) -> None:
        self._turns.prompted(chat)

    def turn_ended(self, chat: str, reply: str | None, ending: Ending = _WHOLE) -> None:
        if known := self._registry.get(chat):
            self._replies.given(chat, reply, ending)
            self._close_turn(known.live, reply, ending.cut)

    def turn_logged(self, chat: str) -> None:
        if known := self._registry.get(chat):
            self._replies.logged(chat)
            self._close_turn(known.live, None, None)

    def _close_turn(self, chat: Chat, reply: str | None, cut: str | None) -> None:
        self._turns.ended(chat, reply, cut)
        if chat.folder:
            self._checkouts.touched(chat.folder)

    def interrupted(self, chat: str) -> None:
        self.interruptions.fire(chat)

    async def persons_answer(self, chat: str, text: str) -> bool | None:
        return await self._approvals.permits(chat, text)
