"""Waits over several chats, and the notices that a chat can ask for in their place."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from device_agent.chats import ceiling, labels, limits
from device_agent.chats.caller import Caller, Target
from device_agent.chats.courier import Courier
from device_agent.chats.directory import Directory
from device_agent.chats.local import shareable
from device_agent.chats.reception import Reception
from device_agent.chats.registry import Registry
from device_agent.chats.sending import Sending
from device_agent.chats.watch import Watch
from device_agent.concurrency import Background
from device_agent.errors import PeerhailError
from device_agent.link import delivery
from device_agent.link.calls import Author, WaitForChat
from device_agent.link.outbox import Outbox
from device_agent.model import Clock, Finding, Outcome, Value, Why
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

_ENDINGS = {
    Outcome.FINISHED: "has finished",
    Outcome.NEEDS_INPUT: "needs input from the person",
    Outcome.CLOSED: "has closed",
}


class Waited(Value, frozen=True):
    findings: list[Finding]  # in the order asked for
    timed_out: bool = False
    mail: bool = False  # it ended early, because a message came for the waiter


class Follow(Struct, frozen=True):
    """A chat's standing request to be told when another has finished."""

    waiter: str
    target: Target
    wait: WaitForChat
    hops: int
    until: float


def _key(waiter: str | None, target: Target) -> str:
    return f"{waiter or ''} {target.key}"


class Waits:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        outbox: Outbox,
        registry: Registry,
        directory: Directory,
        reception: Reception,
        courier: Courier,
        sending: Sending,
        watch: Watch,
        background: Background,
    ) -> None:
        self._clock = clock
        self._outbox = outbox
        self._registry = registry
        self._directory = directory
        self._reception = reception
        self._courier = courier
        self._sending = sending
        self._watch = watch
        self._background = background
        self._follows = Shelf(database, "follow", Follow)
        self._following: dict[str, asyncio.Task[None]] = {}
        # Where each waiter left off with each chat, so that the next wait takes up from there.
        self._bookmarks = Shelf(database, "bookmark", WaitForChat)
        self._waiting: Counter[str] = Counter()
        self._watched: set[str] = set()
        self._mail_told: dict[str, int] = {}

    def resume(self) -> None:
        for key, mark in list(self._bookmarks.items()):
            if mark.message and not self._outbox.get(mark.message):
                del self._bookmarks[key]
        for key in self._follows:
            self._following[key] = self._background.spawn(self._follow(key))

    def bookmark(self, caller: Caller, target: Target, message: str) -> None:
        self._bookmarks[_key(caller.chat, target)] = WaitForChat(target.chat.id, message, 0, False)

    async def _question(self, caller: Caller, target: Target) -> WaitForChat:
        if target.local and target.chat.id == caller.chat:
            raise PeerhailError("self", "A chat cannot wait for itself.")
        mark = self._bookmarks.get(_key(caller.chat, target))
        sent = self._outbox.get(mark.message) if mark and mark.message else None
        # The person waits for the chat as it is now, and for a message only while that is on its way.
        if mark and (caller.chat or (sent and not sent.state.final)):
            return mark
        fresh = await self._directory.refreshed(caller, target)
        return WaitForChat(target.chat.id, None, fresh.chat.turns_ended, False)

    async def wait(
        self,
        caller: Caller,
        targets: Sequence[Target],
        *,
        every: bool,
        timeout_s: float,
        message: str | None = None,
    ) -> Waited:
        """With `message`, there is one target: the wait is for the reply to that message."""
        waiter = caller.chat or ""
        if waiter and self._waiting[waiter] >= limits.WAITS_AT_ONCE:
            raise PeerhailError(
                "rate_limited", "This chat is already waiting. One wait can cover several chats."
            )
        keys = {_key(waiter, target) for target in targets}
        self._waiting[waiter] += 1
        self._watched |= keys
        try:
            if message:
                questions = [WaitForChat(targets[0].chat.id, message, 0, True)]
            else:
                questions = list(
                    await asyncio.gather(*(self._question(caller, target) for target in targets))
                )
            for target, question in zip(targets, questions, strict=True):
                self._bookmarks[_key(caller.chat, target)] = replace(question, for_reply=False)
            return await self._race(caller, targets, questions, every, timeout_s)
        finally:
            self._waiting[waiter] -= 1
            self._watched -= keys

    async def _race(
        self,
        caller: Caller,
        targets: Sequence[Target],
        questions: list[WaitForChat],
        every: bool,
        timeout_s: float,
    ) -> Waited:
        watches = [
            asyncio.create_task(self._watch.anywhere(caller, *pair))
            for pair in zip(targets, questions, strict=True)
        ]
        mail = asyncio.create_task(self._mail(caller.chat))
        deadline = asyncio.get_running_loop().time() + timeout_s
        try:
            while (
                not (over := bool(watches) and (all if every else any)(w.done() for w in watches))
                and not mail.done()
            ):
                left = deadline - asyncio.get_running_loop().time()
                running = [task for task in (*watches, mail) if not task.done()]
                done, _ = await asyncio.wait(
                    running, timeout=max(0, left), return_when=asyncio.FIRST_COMPLETED
                )
                if not done:
                    break
            findings = [
                self._conclude(caller, target, watch, len(targets) == 1, over)
                for target, watch in zip(targets, watches, strict=True)
            ]
            return Waited(findings, timed_out=not (over or mail.done()), mail=mail.done())
        finally:
            for task in (*watches, mail):
                task.cancel()

    def _conclude(
        self, caller: Caller, target: Target, watch: asyncio.Task[Finding], alone: bool, over: bool
    ) -> Finding:
        if not watch.done():
            return Finding(self._directory.as_known(target), Outcome.PENDING)
        try:
            finding = watch.result()
        except PeerhailError as error:
            self._bookmarks.pop(_key(caller.chat, target), None)
            if alone:
                raise
            return Finding(target.chat, Outcome.CLOSED, why=Why.of(error))
        if over and finding.outcome in (Outcome.FINISHED, Outcome.UNDELIVERED):
            self._bookmarks.pop(_key(caller.chat, target), None)
        return finding

    async def _mail(self, waiter: str | None) -> None:
        """Returns when mail has come for the waiter.

        One that can take none in mid-turn is told of it once.
        """
        if not waiter:
            await asyncio.Future()
            return
        told = self._mail_told.get(waiter, 0) if self._registry.require(waiter).live.shows_turns else 0
        self._mail_told[waiter] = await self._courier.changed.until(
            waiter, lambda: number if (number := self._courier.newest_mail(waiter) or 0) > told else None
        )

    async def tell_later(
        self, waiter: str, target: Target, *, work: bool = False, counted: bool = True
    ) -> None:
        """With `work`, the chat was just started, and it is its whole work that is waited for.

        One that comes with a send or a start is not `counted`: those have limits of their own.
        """
        key = _key(waiter, target)
        if counted and key not in self._follows and len(self._followed_by(waiter)) >= limits.OPEN_NOTICES:
            raise PeerhailError("rate_limited", f"This chat already awaits {limits.OPEN_NOTICES} notices.")
        wait = (
            WaitForChat(target.chat.id, None, 0, True)
            if work
            else await self._question(Caller(waiter), target)
        )
        hops = (await self._sending.author(waiter)).hops
        wait = replace(wait, for_reply=work or bool(wait.message))
        self._follows[key] = Follow(waiter, target, wait, hops, self._clock() + delivery.MAX_TTL_S)
        if earlier := self._following.get(key):
            earlier.cancel()
        self._following[key] = self._background.spawn(self._follow(key))

    def _followed_by(self, waiter: str) -> list[Follow]:
        return [follow for follow in self._follows.values() if follow.waiter == waiter]

    async def _follow(self, key: str) -> None:
        follow = self._follows[key]
        address = labels.named(follow.target.chat.address)
        try:
            async with asyncio.timeout(follow.until - self._clock()):
                finding = await self._end_of_work(follow)
        except (PeerhailError, TimeoutError):
            self._sending.notify(follow.waiter, f"Chat {address} can no longer be followed.", follow.hops)
        else:
            # A waiter that is watching just now sees it for itself, and a failed message has its own notice.
            if key not in self._watched and finding.outcome in _ENDINGS:
                chat = finding.chat
                author = Author(chat.id, chat.title, ceiling.credited(chat.known_access), follow.hops)
                self._sending.notify(
                    follow.waiter,
                    f"Chat {address} {_ENDINGS[finding.outcome]}, and can be read with read_chat.",
                    follow.hops,
                    replace(author, access=self._reception.credit(follow.target.device, author)),
                    shareable(finding.reply, limits.TEXT_LENGTH),
                )
        del self._follows[key], self._following[key]
        self._bookmarks.pop(key, None)

    async def _end_of_work(self, follow: Follow) -> Finding:
        """A chat that has handed work on is not done until that has come back."""
        wait, chat = follow.wait, follow.target.chat.id
        while True:
            finding = await self._watch.anywhere(Caller(follow.waiter), follow.target, wait)
            started = wait.for_reply and not wait.message and finding.outcome is Outcome.FINISHED
            if not started or not (self._followed_by(chat) or self._courier.has_mail(chat)):
                return finding
            wait = replace(wait, after=finding.chat.turns_ended)
