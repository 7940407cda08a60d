"""The agent, as adapters see it."""

from typing import TypeVar

from device_agent.chats.approvals import Approvals
from device_agent.chats.checkouts import Checkouts
from device_agent.chats.registry import Registry
from device_agent.chats.turns import Turns
from device_agent.concurrency import Signal
from device_agent.config import Config
from device_agent.harnesses.base import Chat
from device_agent.home import Home
from device_agent.model import Status
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf
from device_agent.store.transcripts import Transcripts

T = TypeVar("T")


class HarnessHost:
    def __init__(
        self,
        home: Home,
        config: Config,
        database: Database,
        registry: Registry,
        checkouts: Checkouts,
        turns: Turns,
        approvals: Approvals,
    ) -> None:
        self.home = home
        self.config = config
        self.transcripts = Transcripts(database)
        self.durable = database.durable
        self.forget = registry.forget
        self.interruptions = Signal()  # by chat
        self._database = database
        self._registry = registry
        self._checkouts = checkouts
        self._turns = turns
        self._approvals = approvals

    def shelf(self, kind: str, record_type: type[T]) -> Shelf[T]:
        return Shelf(self._database, f"harness: {kind}", record_type)

    def report(self, chat: Chat) -> None:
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

    def turn_ended(self, chat: str, reply: str | None) -> None:
        if known := self._registry.get(chat):
            self._turns.ended(known.live, reply)
            if known.live.folder:
                self._checkouts.touched(known.live.folder)

    def interrupted(self, chat: str) -> None:
        self.interruptions.fire(chat)

    async def persons_answer(self, chat: str, text: str) -> bool | None:
        return await self._approvals.permits(chat, text)
