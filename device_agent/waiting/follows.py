"""A chat's standing requests to be told, in a notice, when another has finished.

Each ending reaches the chat once: in the notice, or in the result of a wait that saw it first. So of
several requests that one turn answers, as when it took two messages, only the first is told.
"""

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from device_agent.chats.registry import Registry
from device_agent.chats.turns import Turns
from device_agent.concurrency import Background, Signal, first
from device_agent.errors import PeerhailError
from device_agent.link.schema import Author, WaitForChat
from device_agent.messages import sequence
from device_agent.messages.admission import Admission, check_hops
from device_agent.messages.handover import Handover
from device_agent.messages.sending import Sending
from device_agent.model import Clock, Finding, Outcome, Status
from device_agent.parts import Part
from device_agent.rules import ceiling, labels, limits
from device_agent.rules.caller import PERSON, Caller, Target
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf
from device_agent.text import clip
from device_agent.waiting.bookmarks import Bookmarks, pair_key
from device_agent.waiting.watch import Watch

# A message that fails has a notice of its own.
_ENDINGS = {
    Outcome.FINISHED: "has finished",
    Outcome.NEEDS_INPUT: "needs input from the person",
    Outcome.CLOSED: "has closed",
}


class Follow(Struct, frozen=True):
    waiter: str
    target: Target
    wait: WaitForChat
    hops: int
    until: float
    heard: str = ""  # the digest of an ending that has reached the waiter since it asked

    @property
    def pair(self) -> str:
        return pair_key(self.waiter, self.target)

    @property
    def key(self) -> str:
        """The same for two requests only when they await the same thing."""
        return f"{self.pair} {'work' if self.for_work else self.wait.message or self.wait.after}"

    @property
    def caller(self) -> Caller:
        """What a private chat starts is private from birth, and still reports to it."""
        return PERSON if self.for_work and self.target.chat.private else Caller(self.waiter)

    @property
    def for_work(self) -> bool:
        """The waiter started the chat, and awaits its whole work."""
        return self.wait.for_reply and not self.wait.message


def _digest(finding: Finding) -> str:
    ending = f"{finding.outcome} {finding.chat.turns_ended} {finding.reply or ''}"
    return hashlib.sha256(ending.encode()).hexdigest()


class Follows(Part):
    _database: Database
    _clock: Clock
    _registry: Registry
    _turns: Turns
    _admission: Admission
    _handover: Handover
    _sending: Sending
    _watch: Watch
    _bookmarks: Bookmarks
    _background: Background

    def __post_init__(self) -> None:
        self._shelf = Shelf(self._database, "follow", Follow)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._watched: set[str] = set()
        self._changed = Signal()  # by waiter: one of its follows or waits has ended

    def resume(self) -> None:
        for follow in self._shelf.values():
            self._tasks[follow.key] = self._background.spawn(self._follow(follow))

    def for_message(self, waiter: str, target: Target, message: str) -> None:
        self._add(self._new(waiter, target, WaitForChat(target.chat.id, message, after=0, for_reply=True)))

    def for_work(self, waiter: str, started: Target) -> None:
        self._add(self._new(waiter, started, WaitForChat(started.chat.id, None, after=0, for_reply=True)))

    async def in_place_of_wait(self, waiter: str, targets: Sequence[Target]) -> None:
        """Unlike a send or a start this needs no approval, so its own limits are all that ends a loop."""
        questions = [await self._bookmarks.question(Caller(waiter), target) for target in targets]
        check_hops(self._sending.hops(waiter))
        follows = [
            self._new(waiter, target, replace(question, for_reply=bool(question.message)))
            for target, question in zip(targets, questions, strict=True)
        ]
        added = sum(follow.key not in self._shelf for follow in follows)
        if added and len(self._of(waiter)) + added > limits.OPEN_NOTICES:
            raise PeerhailError("rate_limited", f"A chat awaits at most {limits.OPEN_NOTICES} notices.")
        for follow in follows:
            self._add(follow)

    def stalled(self, id: str) -> None:
        """Tells a chat's starter that it waits for the person. A starter that is waiting for it sees that."""
        for follow in list(self._shelf.values()):
            if follow.for_work and follow.target.chat.id == id and follow.pair not in self._watched:
                with suppress(PeerhailError):
                    chat = self._registry.require(id, follow.caller.viewer)
                    news = f"Chat {labels.named(follow.target.chat.address)} needs input from the person."
                    way = (
                        f" They can open it with {labels.named(chat.live.open_with)}."
                        if chat.live.open_with
                        else ""
                    )
                    self._sending.notify(follow.waiter, f"{news}{way} Tell them.", follow.hops)

    def _new(self, waiter: str, target: Target, wait: WaitForChat) -> Follow:
        return Follow(waiter, target, wait, self._sending.hops(waiter), self._clock() + sequence.MAX_TTL_S)

    def _add(self, follow: Follow) -> None:
        self._shelf[follow.key] = follow
        if same := self._tasks.get(follow.key):
            same.cancel()
        self._tasks[follow.key] = self._background.spawn(self._follow(follow))

    def _of(self, waiter: str) -> list[Follow]:
        return [follow for follow in self._shelf.values() if follow.waiter == waiter]

    @contextmanager
    def held_back(self, waiter: str | None, targets: Sequence[Target]) -> Iterator[None]:
        """While a chat waits for these, no notice of them goes to it."""
        keys = {pair_key(waiter, target) for target in targets}
        self._watched |= keys
        try:
            yield
        finally:
            self._watched -= keys
            self._changed.fire(waiter or "")

    def seen(self, waiter: str | None, target: Target, question: WaitForChat, finding: Finding) -> None:
        """A wait has given the waiter this finding, which may be all that a notice would say."""
        for follow in self._between(waiter, target):
            if self._is_answered(follow, question, finding.outcome):
                if task := self._tasks.get(follow.key):
                    task.cancel()
                self._remove(follow)
        self._note_heard(waiter, target, finding)

    def _between(self, waiter: str | None, target: Target) -> list[Follow]:
        return [follow for follow in self._of(waiter) if follow.target.key == target.key] if waiter else []

    def _is_answered(self, follow: Follow, question: WaitForChat, outcome: Outcome) -> bool:
        if follow.wait.message:
            return outcome is Outcome.FINISHED and question.message == follow.wait.message
        if follow.for_work and outcome is Outcome.FINISHED:
            return not self._has_work_out(follow.target.chat.id)
        return outcome is Outcome.CLOSED if follow.for_work else outcome in _ENDINGS

    def _note_heard(self, waiter: str | None, target: Target, finding: Finding) -> None:
        for follow in self._between(waiter, target):
            if not (follow.for_work and self._has_work_out(target.chat.id)):
                self._shelf[follow.key] = replace(follow, heard=_digest(finding))

    def _remove(self, follow: Follow) -> None:
        self._tasks.pop(follow.key, None)
        self._shelf.pop(follow.key, None)
        self._changed.fire(follow.waiter)

    async def _follow(self, follow: Follow) -> None:
        try:
            async with asyncio.timeout(follow.until - self._clock()):
                finding = await self._ending(follow)
            await self._changed.until(follow.waiter, lambda: follow.pair not in self._watched)
            self._registry.check_may_act(follow.waiter)
        except PeerhailError, TimeoutError:
            address = labels.named(follow.target.chat.address)
            self._sending.notify(follow.waiter, f"Chat {address} can no longer be followed.", follow.hops)
        else:
            if finding.outcome in _ENDINGS and self._shelf.get(follow.key, follow).heard != _digest(finding):
                self._tell(follow, finding)
                self._note_heard(follow.waiter, follow.target, finding)
        self._bookmarks.drop(Caller(follow.waiter), follow.target, follow.wait)
        self._remove(follow)

    def _tell(self, follow: Follow, finding: Finding) -> None:
        chat = finding.chat
        author = Author(chat.id, chat.title, ceiling.credited(chat.known_access), follow.hops)
        hint = "" if chat.private else ", and can be read with read_chat"
        caveat = f" Note: {labels.named(finding.why.message)}" if finding.why else ""
        self._sending.notify(
            follow.waiter,
            f"Chat {labels.named(chat.address)} {_ENDINGS[finding.outcome]}{hint}.{caveat}",
            follow.hops,
            quoted=replace(author, access=self._admission.credit(follow.target.device, author)),
            quote=finding.reply and clip(finding.reply, limits.TEXT_LENGTH),
        )

    async def _ending(self, follow: Follow) -> Finding:
        target, chat = follow.target, follow.target.chat.id
        caller = follow.caller
        finding = await self._watch.anywhere(caller, target, follow.wait)
        if not (follow.for_work and finding.outcome is Outcome.FINISHED and self._has_work_out(chat)):
            return finding
        await first(
            *(one.until(chat, lambda: self._at_rest(chat)) for one in (self._handover.changed, self._changed))
        )
        now = WaitForChat(chat, message=None, after=self._turns.ended_count(chat), for_reply=False)
        return await self._watch.anywhere(caller, target, now)

    def _has_work_out(self, chat: str) -> bool:
        """A chat that has handed work on is not done until that has come back, and been dealt with."""
        return bool(self._of(chat)) or self._handover.owes_turn(chat)

    def _at_rest(self, id: str) -> bool:
        status = self._registry.require(id).live.status
        return status is Status.CLOSED or (status is Status.IDLE and not self._has_work_out(id))
