"""Chats that peerhail started, and that stand at a dialog of their own harness. No terminal shows it."""

import asyncio
from collections.abc import Iterator

from device_agent.approvals.approvals import PERMISSION, Approvals, Terms
from device_agent.chats.registry import Registry
from device_agent.concurrency import Background, Signal
from device_agent.errors import PeerhailError
from device_agent.model import Clock, Status, moment
from device_agent.parts import Part
from device_agent.rules.caller import Approval

# A chat needs input a moment before its request arrives, and until a moment after the answer.
_SETTLE_S = 1.0
_PREFIX = "input-"


class Stalls(Part):
    _clock: Clock
    _registry: Registry
    _approvals: Approvals
    _background: Background

    def __post_init__(self) -> None:
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._listed: dict[str, float] = {}  # those that no request speaks for, and since when
        self._told: set[str] = set()  # in the turn that is running
        self.began = Signal()  # by chat, once in a turn

    def chat_changed(self, id: str) -> None:
        chat = self._registry.get(id)
        if chat and chat.facts.started and chat.live.status is Status.NEEDS_INPUT:
            if id not in self._watches:
                self._watches[id] = self._background.spawn(self._watch(id))
            return
        if watch := self._watches.pop(id, None):
            watch.cancel()
        if self._listed.pop(id, None):
            self._approvals.changed.fire()
        if not (chat and chat.live.status.at_work):
            self._told.discard(id)

    async def _watch(self, id: str) -> None:
        while True:
            await asyncio.sleep(_SETTLE_S)
            asked = self._approvals.asked_by(id)
            if (not asked or PERMISSION in asked) and id not in self._told:
                self._told.add(id)
                self.began.fire(id)
            if not asked:
                self._listed[id] = self._clock()
                self._approvals.changed.fire()
                return
            await self._approvals.changed.until("", lambda: not self._approvals.asked_by(id))

    def pending(self) -> Iterator[Approval]:
        for id, since in self._listed.items():
            if (chat := self._registry.get(id)) and not self._approvals.asked_by(id):
                yield Approval(
                    id=_PREFIX + id,
                    action="input",
                    chat=chat.title,
                    chat_id=id,
                    target="its own harness",
                    text=chat.live.open_with or "",
                    details="It can be answered only there. This command opens the chat.",
                    asked_at=moment(since),
                )

    async def answer(self, id: str, yes: bool, terms: Terms) -> bool:
        if stall := next((one for one in self.pending() if one.id == id), None):
            raise PeerhailError(
                "unsupported",
                f"Only the chat's own harness can take that answer. Open it with `{stall.text}`, "
                f"or end its turn with `peerhail stop {stall.chat_id}`.",
            )
        return False
