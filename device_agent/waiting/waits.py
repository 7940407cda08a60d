"""A wait over several chats, which ends early when mail comes for the waiter."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from device_agent.chats.directory import Directory
from device_agent.chats.registry import Registry
from device_agent.errors import PeerhailError
from device_agent.link.schema import WaitForChat
from device_agent.messages.handover import Handover
from device_agent.model import Finding, Outcome, Value, Why
from device_agent.parts import Part
from device_agent.rules import limits
from device_agent.rules.caller import Caller, Target
from device_agent.waiting.bookmarks import Bookmarks
from device_agent.waiting.follows import Follows
from device_agent.waiting.watch import Watch


class Waited(Value, frozen=True):
    findings: list[Finding]  # in the order asked for
    timed_out: bool = False
    mail: bool = False  # it ended early, because a message came for the waiter


class _Strand(Struct, frozen=True):
    """One chat's part of a wait."""

    target: Target
    question: WaitForChat
    watch: asyncio.Task[Finding]


class Waits(Part):
    _registry: Registry
    _directory: Directory
    _handover: Handover
    _watch: Watch
    _bookmarks: Bookmarks
    _follows: Follows

    def __post_init__(self) -> None:
        self._waiting: Counter[str] = Counter()
        self._mail_told: dict[str, int] = {}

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
        self._waiting[waiter] += 1
        try:
            with self._follows.held_back(caller.chat, targets):
                if message:
                    questions = [WaitForChat(targets[0].chat.id, message, after=0, for_reply=True)]
                else:
                    questions = await asyncio.gather(
                        *(self._bookmarks.question(caller, target) for target in targets)
                    )
                asked = list(zip(targets, questions, strict=True))
                for target, question in asked:
                    if not question.message:  # mail outlasts an absence, and so does the wait for its reply
                        self._watch.check_in_reach(target)
                for target, question in asked:
                    self._bookmarks.put(caller, target, question)
                return await self._race(caller, asked, every=every, timeout_s=timeout_s)
        finally:
            self._waiting[waiter] -= 1
            if not self._waiting[waiter]:
                del self._waiting[waiter]

    async def _race(
        self, caller: Caller, asked: list[tuple[Target, WaitForChat]], *, every: bool, timeout_s: float
    ) -> Waited:
        strands = [_Strand(*one, asyncio.create_task(self._watch.anywhere(caller, *one))) for one in asked]
        mail = asyncio.create_task(self._mail(caller.chat))
        tasks = [mail, *(strand.watch for strand in strands)]
        deadline = asyncio.get_running_loop().time() + timeout_s

        def over() -> bool:
            return bool(strands) and (all if every else any)(strand.watch.done() for strand in strands)

        try:
            while not (over() or mail.done()):
                left = max(0, deadline - asyncio.get_running_loop().time())
                running = [task for task in tasks if not task.done()]
                done, _ = await asyncio.wait(running, timeout=left, return_when=asyncio.FIRST_COMPLETED)
                if not done:
                    break
            findings = [self._conclude(caller, one, alone=len(strands) == 1, over=over()) for one in strands]
            if caller.chat and mail.done():
                for strand in strands:
                    self._bookmarks.carry_over(caller.chat, strand.target)
            return Waited(findings, timed_out=not (over() or mail.done()), mail=mail.done())
        finally:
            for task in tasks:
                task.cancel()

    def _conclude(self, caller: Caller, strand: _Strand, *, alone: bool, over: bool) -> Finding:
        target, question = strand.target, strand.question
        if not strand.watch.done():
            return Finding(self._directory.as_known(caller, target), Outcome.PENDING)
        try:
            finding = strand.watch.result()
        except PeerhailError as error:
            self._bookmarks.drop(caller, target, question)
            if alone:
                raise
            return Finding(target.chat, Outcome.CLOSED, why=Why.of(error))
        if finding.reply and not (finding.why or question.for_reply):
            finding = replace(finding, why=self._bookmarks.caveat(caller, target, question))
        self._follows.seen(caller.chat, target, question, finding)
        if over and finding.outcome in (Outcome.FINISHED, Outcome.UNDELIVERED):
            self._bookmarks.drop(caller, target, question)
        return finding

    async def _mail(self, waiter: str | None) -> None:
        """Returns when mail has come for the waiter. One that takes none in mid-turn is told of it once."""
        if not waiter:
            await asyncio.Future()
            return
        told = self._mail_told.get(waiter, 0) if self._registry.require(waiter).live.shows_turns else 0
        self._mail_told[waiter] = await self._handover.changed.until(
            waiter, lambda: number if (number := self._handover.newest_mail(waiter) or 0) > told else None
        )
