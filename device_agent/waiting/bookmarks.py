"""Where each waiter left off with each chat, so that its next wait takes up from there.

A bookmark holds while its message is on its way, and for a chat also until its own turn ends. After that a
wait is for the other chat as it is then, and not for a reply that is old news.
"""

from msgspec import Struct
from msgspec.structs import replace

from broker.protocol.quantities import format_duration
from device_agent.chats.directory import Directory
from device_agent.chats.registry import Registry
from device_agent.chats.turns import Turns
from device_agent.errors import EARLIER, PeerhailError
from device_agent.link.schema import WaitForChat
from device_agent.messages import sequence
from device_agent.messages.outbox import Outbox
from device_agent.model import Clock, Why
from device_agent.parts import Part
from device_agent.patience import WAIT_S
from device_agent.rules import limits
from device_agent.rules.caller import Caller, Target
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

# Where turns cannot be seen: the longest wait, and a turn in which to resume it.
_BLIND_S = WAIT_S + limits.BLIND_TURN_S


class Bookmark(Struct, frozen=True):
    question: WaitForChat
    turns_ended: int  # the waiter's; it lapses when more have
    at: float
    outdone: bool = False  # a later message to the same chat was not delivered


def pair_key(waiter: str | None, target: Target) -> str:
    return f"{waiter or ''} {target.key}"


class Bookmarks(Part):
    _database: Database
    _clock: Clock
    _outbox: Outbox
    _registry: Registry
    _directory: Directory
    _turns: Turns

    def __post_init__(self) -> None:
        self._shelf = Shelf(self._database, "wait", Bookmark)

    def put(self, caller: Caller, target: Target, question: WaitForChat) -> None:
        if caller.chat or question.message:
            key, question = pair_key(caller.chat, target), replace(question, for_reply=False)
            outdone = bool((mark := self._shelf.get(key)) and mark.question == question and mark.outdone)
            self._shelf[key] = Bookmark(
                question, self._turns.ended_count(caller.chat or ""), self._clock(), outdone
            )

    def outdo(self, caller: Caller, target: Target) -> None:
        """A message has failed, so the reply to the one before must not pass for its answer."""
        if mark := self._shelf.get(key := pair_key(caller.chat, target)):
            self._shelf[key] = replace(mark, outdone=True)

    def caveat(self, caller: Caller, target: Target, question: WaitForChat) -> Why | None:
        mark = self._shelf.get(pair_key(caller.chat, target))
        if not (mark and mark.outdone and (sent := self._outbox.get(question.message or ""))):
            return None
        age = format_duration(max(0, self._clock() - sent.mail.sent_at))
        return Why(
            EARLIER, f"This answers your earlier message, sent {age} ago. The one after it was not delivered."
        )

    def carry_over(self, waiter: str, target: Target) -> None:
        """Into the waiter's next turn: it may have to end this one to take its mail."""
        if mark := self._shelf.get(key := pair_key(waiter, target)):
            self._shelf[key] = replace(mark, turns_ended=self._turns.ended_count(waiter) + 1)

    def drop(self, caller: Caller, target: Target, answered: WaitForChat) -> None:
        """Unless a later message has taken its place."""
        mark = self._shelf.get(key := pair_key(caller.chat, target))
        if mark and mark.question.message == answered.message:
            del self._shelf[key]

    async def question(self, caller: Caller, target: Target) -> WaitForChat:
        """What a wait for this chat is about."""
        if target.local and target.chat.id == caller.chat:
            raise PeerhailError("self", "A chat cannot wait for itself.")
        mark = self._shelf.get(pair_key(caller.chat, target))
        if mark and (self._in_same_turn(caller, mark) or self._on_its_way(mark.question.message)):
            return mark.question
        fresh = await self._directory.refreshed(caller, target)
        return WaitForChat(target.chat.id, message=None, after=fresh.chat.turns_ended, for_reply=False)

    def _in_same_turn(self, caller: Caller, mark: Bookmark) -> bool:
        if not caller.chat:
            return False
        if self._registry.require(caller.chat).live.shows_turns:
            return self._turns.ended_count(caller.chat) <= mark.turns_ended
        return self._clock() - mark.at < _BLIND_S

    def _on_its_way(self, message: str | None) -> bool:
        sent = self._outbox.get(message) if message else None
        return bool(sent and not sent.state.final)

    def prune(self) -> None:
        oldest = self._clock() - sequence.MAX_TTL_S
        for key in [key for key, mark in self._shelf.items() if mark.at < oldest]:
            del self._shelf[key]
