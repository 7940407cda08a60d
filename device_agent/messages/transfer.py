"""Moves mail and receipts between the outbox, the inbox and the link.

Mail for this device's own chats takes the same way, but for the link.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from broker.protocol.envelope import Lane
from broker.protocol.frames import Problem
from device_agent.concurrency import Alarm
from device_agent.link.envelopes import Envelopes
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.problems import BrokerRefusal
from device_agent.link.schema import Mail, Receipt, Resend, UnknownMail
from device_agent.messages.inbox import Inbox, Received
from device_agent.messages.outbox import Outbox
from device_agent.model import HERE, Clock, State, Why
from device_agent.parts import Part
from device_agent.store.database import Database

_BATCH = 256
# A plain `received` is mostly overtaken by `delivered` at once, and then need not be sent at all.
_RECEIPT_DELAY_S = 0.02

GONE = Why("revoked", "The other device is no longer in the account, or no longer a friend's.")


class Transfer(Part):
    _database: Database
    _clock: Clock
    _membership: Membership
    _link: Link
    _envelopes: Envelopes

    def __post_init__(self) -> None:
        self._receivers: dict[type, tuple[Callable[[Received, Any], None], ...]] = {}
        self._receipts: dict[str, dict[str, Receipt | Resend]] = {}
        self._pump = Alarm(self._transmit)
        self._flush = Alarm(self._send_receipts)
        self.outbox = Outbox(self._database, self._clock)
        self.inbox = Inbox(self._database, self._clock, self._tell)

    def receive[M: Mail](self, kind: type[M], *receivers: Callable[[Received, M], None]) -> None:
        """They see each new piece of mail of that kind, in the transaction that stores it."""
        self._receivers[kind] = receivers

    def send[M: Mail](self, peer: str, mail: M, *, from_chat: str | None = None, shown_to: str = "") -> M:
        """The mail is safe once the database's next commit is."""
        mail = self.outbox.add(peer, mail, from_chat=from_chat, shown_to=shown_to)
        if peer == HERE:
            self.accept(HERE, mail)
        else:
            self._pump.set()
        return mail

    def part_with(self, peer: str) -> None:
        """Ends all open mail to and from a device that is no longer trusted."""
        self.outbox.abandon(peer, GONE)
        self.inbox.abandon(peer, GONE)

    def forget_receipts(self, _: str) -> None:
        """The disk has lost the writes that they speak of."""
        self._receipts.clear()

    def accept(self, peer: str, mail: Mail) -> None:
        if item := self.inbox.accept(peer, mail):
            for receiver in self._receivers[type(mail)]:
                receiver(item, mail)

    def refuse_unknown(self, item: Received, mail: UnknownMail) -> None:
        """It has used up its place in the sequence, so the mail behind it flows."""
        self.inbox.set(item, State.REFUSED, Why("unsupported", mail.text))

    def not_understood(self, peer: str) -> None:
        if member := self._membership.trusted(peer):
            words = f"The device {member.name} could not read what was sent. Upgrade peerhail there."
            self.outbox.explain(peer, Why("unsupported", f"{words} The message is kept meanwhile."))

    def _tell(self, peer: str, call: Receipt | Resend) -> None:
        if peer != HERE:
            self._receipts.setdefault(peer, {})[call.id if isinstance(call, Receipt) else ""] = call
            routine = isinstance(call, Receipt) and call.state is State.RECEIVED and not call.why
            self._flush.set(_RECEIPT_DELAY_S if routine else 0)
        elif isinstance(call, Receipt):
            self.outbox.receipt(HERE, call)

    def _send_receipts(self) -> None:
        """They are kept while the link is down: their sender may be off by the time that it is back."""
        if not self._link.session:
            return
        receipts, self._receipts = self._receipts, {}
        for peer, calls in receipts.items():
            self._database.after_commit(
                partial(self._envelopes.send, peer, Lane.RECEIPTS, list(calls.values()))
            )

    def _transmit(self) -> None:
        """What falls due while a post is unconfirmed goes in the next, and shares its seal and its fsyncs."""
        session = self._link.session
        if not session or session.unconfirmed_posts:
            return
        for peer, mails in self.outbox.take_due(_BATCH, self.is_away).items():
            self._database.after_commit(partial(self._envelopes.send, peer, Lane.STORED, mails, self._posted))
        self._database.after_commit(self._plan)

    def _plan(self) -> None:
        if (due := self.outbox.next_due()) is not None:
            self._pump.set(due - self._clock())

    def is_away(self, peer: str) -> bool:
        """A friend's presence is not ours to know, so a friend is never known to be away."""
        return bool(self._membership.trusted(peer)) and not self._link.is_online(peer)

    def _posted(self, mails: list[Mail], problem: Problem | None) -> None:
        ids = [mail.id for mail in mails]
        if problem:
            self.outbox.bounced(ids, Why.of(BrokerRefusal(problem)))
        else:
            self.outbox.relayed(ids)
        self._plan()

    def resend(self, peer: str, call: Resend) -> None:
        self.outbox.resend(peer, call.next)
        self._plan()

    def link_changed(self, _: str) -> None:
        if self._link.session:
            # Whoever is online may have come back while we could not see it.
            for peer in self.outbox.open_peers():
                self.outbox.hurry(peer, only_queued=self.is_away(peer))
            self._pump.set()
            self._flush.set()

    def peer_seen(self, peer: str) -> None:
        if self._link.is_online(peer):
            self.outbox.hurry(peer)
            self._pump.set()

    def close(self) -> None:
        self._pump.cancel()
        self._flush.cancel()
        self._send_receipts()
