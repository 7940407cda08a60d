"""A chat's standing requests to be told, in a notice, when another has finished.

Each ending reaches the chat once: in the notice, or in the result of a wait that saw it first.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from device_agent.chats import ceiling, labels, limits
from device_agent.chats.bookmarks import Bookmarks, pair_key
from device_agent.chats.caller import PERSON, Caller, Target
from device_agent.chats.courier import Courier
from device_agent.chats.local import shareable
from device_agent.chats.reception import Reception, check_hops
from device_agent.chats.registry import Registry
from device_agent.chats.sending import Sending
from device_agent.chats.turns import Turns
from device_agent.chats.watch import Watch
from device_agent.concurrency import Background, Signal, first
from device_agent.errors import PeerhailError
from device_agent.link import delivery
from device_agent.link.calls import Author, WaitForChat
from device_agent.model import Clock, Finding, Outcome, Status
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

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

    @property
    def key(self) -> str:
        return pair_key(self.waiter, self.target)

    @property
    def for_work(self) -> bool:
        """The waiter started the chat, and awaits its whole work."""
        return self.wait.for_reply and not self.wait.message


class Follows:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        *,
        registry: Registry,
        turns: Turns,
        reception: Reception,
        courier: Courier,
        sending: Sending,
        watch: Watch,
        bookmarks: Bookmarks,
        background: Background,
    ) -> None:
        self._shelf = Shelf(database, "follow", Follow)
        self._clock = clock
        self._registry = registry
        self._turns = turns
        self._reception = reception
        self._courier = courier
        self._sending = sending
        self._watch = watch
        self._bookmarks = bookmarks
        self._background = background
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._watched: set[str] = set()
        self._changed = Signal()  # by waiter: one of its follows or waits has ended

    def resume(self) -> None:
        for follow in self._shelf.values():
            self._tasks[follow.key] = self._background.spawn(self._follow(follow))

    def for_message(self, waiter: str, target: Target, message: str) -> None:
        self._add(waiter, target, WaitForChat(target.chat.id, message, after=0, for_reply=True))

    def for_work(self, waiter: str, started: Target) -> None:
        self._add(waiter, started, WaitForChat(started.chat.id, message=None, after=0, for_reply=True))

    async def in_place_of_wait(self, waiter: str, targets: Sequence[Target]) -> None:
        """Unlike a send or a start this needs no approval, so its own limits are all that ends a loop."""
        questions = [await self._bookmarks.question(Caller(waiter), target) for target in targets]
        check_hops(self._sending.hops(waiter))
        keys = {follow.key for follow in self._of(waiter)}
        new = {pair_key(waiter, target) for target in targets} - keys
        if new and len(keys | new) > limits.OPEN_NOTICES:
            raise PeerhailError("rate_limited", f"A chat awaits at most {limits.OPEN_NOTICES} notices.")
        for target, question in zip(targets, questions, strict=True):
            self._add(waiter, target, replace(question, for_reply=bool(question.message)))

    def _add(self, waiter: str, target: Target, wait: WaitForChat) -> None:
        """It takes the place of an earlier one for the same two chats."""
        follow = Follow(waiter, target, wait, self._sending.hops(waiter), self._clock() + delivery.MAX_TTL_S)
        self._shelf[follow.key] = follow
        if earlier := self._tasks.get(follow.key):
            earlier.cancel()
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
        follow = self._shelf.get(pair_key(waiter, target))
        if not follow or (follow.wait.message and question.message not in (None, follow.wait.message)):
            return
        if finding.outcome is Outcome.FINISHED:
            over = not (follow.for_work and self._has_work_out(target.chat.id))
        elif follow.wait.for_reply:
            over = follow.for_work and finding.outcome is Outcome.CLOSED
        else:
            over = finding.outcome in _ENDINGS
        if over:
            if task := self._tasks.get(follow.key):
                task.cancel()
            self._remove(follow)

    def _remove(self, follow: Follow) -> None:
        self._tasks.pop(follow.key, None)
        self._shelf.pop(follow.key, None)
        self._changed.fire(follow.waiter)

    async def _follow(self, follow: Follow) -> None:
        try:
            async with asyncio.timeout(follow.until - self._clock()):
                finding = await self._ending(follow)
            await self._changed.until(follow.waiter, lambda: follow.key not in self._watched)
            self._registry.check_may_act(follow.waiter)
        except (PeerhailError, TimeoutError):
            address = labels.named(follow.target.chat.address)
            self._sending.notify(follow.waiter, f"Chat {address} can no longer be followed.", follow.hops)
        else:
            if finding.outcome in _ENDINGS:
                self._tell(follow, finding)
        self._bookmarks.drop(Caller(follow.waiter), follow.target, follow.wait)
        self._remove(follow)

    def _tell(self, follow: Follow, finding: Finding) -> None:
        chat = finding.chat
        author = Author(chat.id, chat.title, ceiling.credited(chat.known_access), follow.hops)
        hint = "" if chat.private else ", and can be read with read_chat"
        self._sending.notify(
            follow.waiter,
            f"Chat {labels.named(chat.address)} {_ENDINGS[finding.outcome]}{hint}.",
            follow.hops,
            quoted=replace(author, access=self._reception.credit(follow.target.device, author)),
            quote=shareable(finding.reply, limits.TEXT_LENGTH),
        )

    async def _ending(self, follow: Follow) -> Finding:
        target, chat = follow.target, follow.target.chat.id
        # What a private chat starts is private from birth, and still reports to it.
        caller = PERSON if follow.for_work and target.chat.private else Caller(follow.waiter)
        finding = await self._watch.anywhere(caller, target, follow.wait)
        if not (follow.for_work and finding.outcome is Outcome.FINISHED and self._has_work_out(chat)):
            return finding
        await first(
            *(one.until(chat, lambda: self._at_rest(chat)) for one in (self._courier.changed, self._changed))
        )
        now = WaitForChat(chat, message=None, after=self._turns.ended_count(chat), for_reply=False)
        return await self._watch.anywhere(caller, target, now)

    def _has_work_out(self, chat: str) -> bool:
        """A chat that has handed work on is not done until that has come back, and been dealt with."""
        return bool(self._of(chat)) or self._courier.owes_turn(chat)

    def _at_rest(self, id: str) -> bool:
        status = self._registry.require(id).live.status
        return status is Status.CLOSED or (status is Status.IDLE and not self._has_work_out(id))
