"""Sending a message: the sender's checks, the approval, and what became of it."""

import asyncio
from datetime import datetime

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from device_agent.approvals.approvals import Approvals
from device_agent.chats.directory import Directory
from device_agent.chats.local import check_in_use
from device_agent.chats.registry import Registry
from device_agent.chats.turns import Turns
from device_agent.concurrency import within
from device_agent.errors import PeerhailError
from device_agent.link.link import Link
from device_agent.link.schema import Author, Mail, Message, Notice
from device_agent.messages import sequence
from device_agent.messages.admission import Admission, check_hops
from device_agent.messages.outbox import Outbox, Sent
from device_agent.messages.transfer import Transfer
from device_agent.model import HERE, Clock, Finding, Outcome, State, Value, moment, new_id
from device_agent.parts import Part
from device_agent.rules import ceiling, labels, limits
from device_agent.rules.caller import Caller, Target
from device_agent.rules.grants import Grants
from device_agent.rules.limits import Tally, Usage
from device_agent.store.database import Database

# How long a send waits to report more than `queued`.
SETTLE_S = 2.0


class Report(Value, frozen=True, kw_only=True):
    """What became of a message, as far as anything shows."""

    id: str
    to: str
    state: State
    reason: str | None = None
    code: str | None = None
    retry_after_s: float | None = None
    overdue: bool = False  # past its expiry, with no word from the receiver
    sent_at: datetime
    text: str
    reply: str | None = None
    timed_out: bool | UnsetType = UNSET  # after a wait


class Sending(Part):
    _database: Database
    _clock: Clock
    _link: Link
    _transfer: Transfer
    _registry: Registry
    _directory: Directory
    _admission: Admission
    _turns: Turns
    _usage: Usage
    _approvals: Approvals
    _grants: Grants
    _outbox: Outbox

    def __post_init__(self) -> None:
        self._in_call: set[str] = set()

    async def author(self, id: str) -> Author:
        """A chat, with the access that it has now and the hops that a message from it would carry."""
        chat = self._registry.require(id)
        access = ceiling.credited(await self._registry.harness(chat).access(chat.live))
        if chat.facts.run_from and self._registry.get(chat.facts.run_from):
            access = access.within((await self.author(chat.facts.run_from)).access)
        return Author(id, chat.title, access, self.hops(id))

    def hops(self, id: str | None) -> int:
        """What a message from this chat would carry. A script's is at least that of the chat that runs it."""
        chat = self._registry.get(id) if id else None
        return max(self._turns.hops(chat.live) + 1, self.hops(chat.facts.run_from)) if chat else 0

    async def send(self, caller: Caller, target: Target, text: str, ttl_s: float | None) -> Report:
        ttl_s = sequence.DEFAULT_TTL_S if ttl_s is None else ttl_s
        if not 0 < ttl_s <= sequence.MAX_TTL_S:
            raise PeerhailError(
                "too_long" if ttl_s > 0 else "usage",
                "A message can wait for more than 0 seconds and at most 7 days.",
            )
        author = None
        if caller.chat:
            author = await self._cleared(caller, caller.chat, target, text)
            if not self._grants.use(caller.chat, target):
                await self._approvals.require(caller, "message", str(target), text)
                author = await self._cleared(
                    caller, caller.chat, await self._directory.refreshed(caller, target), text
                )
        else:
            self._check_target(target, text, None)
        now = self._clock()
        message = Message(new_id(), 0, 0, now, now + ttl_s, target.chat.id, text, author)
        if author:
            self._usage.count(message.id, *self._tallies(author.chat, target))
        return await self.dispatch(caller, target.device, message, str(target))

    async def _cleared(self, caller: Caller, sender: str, target: Target, text: str) -> Author:
        """Its last await comes before its checks, so what it finds still holds when it returns."""
        if target.local and target.chat.id == sender:
            raise PeerhailError("self", "A chat cannot message itself.")
        author = await self.author(sender)
        if not target.local and (known := target.chat.known_access) and known.wider_than(author.access):
            target = await self._directory.refreshed(caller, target)  # no refusal on old news
        check_hops(author.hops)
        self._check_target(target, text, author)
        self._usage.check(*self._tallies(sender, target))
        return author

    def _check_target(self, target: Target, text: str, author: Author | None) -> None:
        if target.local:
            self._admission.check(HERE, target.chat.id, text, author)
            return
        check_in_use(target.chat)
        if author and (known := target.chat.known_access):
            ceiling.check(author.access, known)

    def _tallies(self, sender: str, target: Target) -> tuple[Tally, Tally]:
        tally = self._registry.tally
        return tally(limits.MESSAGES, sender), tally(limits.MESSAGES_TO_ONE, sender, target.key)

    async def dispatch(self, caller: Caller, peer: str, mail: Mail, shown_to: str) -> Report:
        """Commits the mail, and reports the furthest state that it reaches soon."""
        self._in_call.add(mail.id)
        try:
            self._transfer.send(peer, mail, from_chat=caller.chat, shown_to=shown_to)
            # Mail that will be posted shares the commit that comes before its post.
            await self._database.durable(hurry=peer == HERE or not self._link.session)
            await within(SETTLE_S, self._outbox.changed.until(mail.id, lambda: self._is_settled(mail.id)))
            return self.report(self.sent(caller, mail.id))
        except asyncio.CancelledError:
            if (sent := self._outbox.get(mail.id)) and sent.state.failed:
                self._tell_of_failure(sent)  # this call was to say so
            raise
        finally:
            self._in_call.discard(mail.id)

    def reconsider(self, _: str) -> None:
        """A send that waits for a receipt need not, once the link or the other device has gone."""
        for id in self._in_call:
            self._outbox.changed.fire(id)

    def _is_settled(self, id: str) -> bool:
        """A reason beside an open state says why nothing more will come soon."""
        peer, left, explained = self._outbox.progress(id)
        if explained or peer == HERE:
            return explained
        return not self._link.session or (left and self._transfer.is_away(peer))

    def sent(self, caller: Caller, id: str) -> Sent:
        sent = self._outbox.get(id)
        if not sent or not sent.shown_to or caller.chat not in (None, sent.from_chat):
            raise PeerhailError("not_found", f"No message that you sent has the id {id!r}.")
        return sent

    def report(self, sent: Sent) -> Report:
        mail, why = sent.mail, sent.why
        reason = why.message if why else None
        if not reason and sent.state is State.QUEUED and not self._link.session:
            reason = "This device's link is down. The message leaves when it is back."
        elif not reason and sent.state is State.RELAYED and self._transfer.is_away(sent.peer):
            reason = "The device is not online. It gets the message when it is back."
        return Report(
            id=mail.id,
            to=sent.shown_to,
            state=sent.state,
            reason=reason,
            code=why.code if why else None,
            retry_after_s=why.retry_after_s if why else None,
            overdue=not sent.state.final and self._clock() > mail.expires_at,
            sent_at=moment(mail.sent_at),
            text=mail.text,
        )

    async def report_after(self, caller: Caller, id: str, finding: Finding) -> Report:
        """A reply can overtake the receipt, which takes the slower lane. Give that a moment."""
        if finding.outcome in (Outcome.FINISHED, Outcome.UNDELIVERED):
            await within(SETTLE_S, self._outbox.changed.until(id, lambda: self.sent(caller, id).state.final))
        report = replace(self.report(self.sent(caller, id)), reply=finding.reply)
        if finding.outcome is Outcome.FINISHED and finding.why:
            return replace(report, code=finding.why.code, reason=finding.why.message)
        return report

    def notify(
        self, chat: str, text: str, hops: int, quoted: Author | None = None, quote: str | None = None
    ) -> None:
        """Tells a chat something, in the agent's own words."""
        now = self._clock()
        self._transfer.send(
            HERE, Notice(new_id(), 0, 0, now, now + sequence.DEFAULT_TTL_S, chat, text, hops, quoted, quote)
        )

    def failed(self, id: str) -> None:
        sent = self._outbox.get(id)
        if not sent or not sent.from_chat:
            return
        if sent.state is State.REFUSED:
            self._usage.refund(id, sent.from_chat)
        if id not in self._in_call:
            self._tell_of_failure(sent)

    def _tell_of_failure(self, sent: Sent) -> None:
        if not sent.from_chat:
            return
        mail, why = sent.mail, sent.why
        # Only the code is passed on: the words are another device's, and so is the title.
        code = f" ({why.code})" if why and why.code.isidentifier() and len(why.code) < 24 else ""
        what, hops = f"Your task {mail.id}", 1
        if isinstance(mail, Message) and mail.author:
            what, hops = f"Your message {mail.id} to chat {labels.named(mail.chat)}", mail.author.hops
        fate = "may or may not have arrived" if sent.state is State.UNCONFIRMED else "was not delivered"
        self.notify(sent.from_chat, f"{what} {fate}: it ended as {sent.state}{code}.", hops)
