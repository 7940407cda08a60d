"""Turns calls into envelopes, and envelopes into calls from a verified sender."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Raw

from broker.protocol import frames
from broker.protocol.envelope import Header, Lane, decode_header
from broker.protocol.errors import Malformed, ProtocolError
from broker.protocol.frames import Problem
from broker.protocol.limits import MAX_BODY_BYTES
from broker.protocol.roster import Member, Roster, Standing
from broker.protocol.wire import encode
from device_agent.concurrency import Background, Signal
from device_agent.errors import PeerhailError
from device_agent.link import sealing
from device_agent.link.decoding import Unknown, decode_calls, decode_friend_calls
from device_agent.link.friends import Friends
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.schema import Answer, Open, Rejected, UnknownMail, encode_call
from device_agent.link.session import Session
from device_agent.model import Why
from device_agent.parts import Part
from device_agent.store.database import Database

log = logging.getLogger(__name__)


_BODY_ROOM = MAX_BODY_BYTES - sealing.OVERHEAD_BYTES - 5
# Envelopes that may wait while a roster is fetched. An honest broker sends far fewer unacknowledged.
_MAX_BACKLOG = 8192

_UNREADABLE = Why("unsupported", "This device cannot read the other one's answer. Upgrade peerhail here.")


def _batches[C: Open](calls: Sequence[C]) -> Iterator[tuple[list[C], bytes]]:
    batch: list[C] = []
    parts: list[Raw] = []
    size = 0
    for call in calls:
        part = Raw(encode_call(call))
        if len(part) > _BODY_ROOM:
            raise PeerhailError("too_long", "That is too large to send to another device.")
        if size + len(part) > _BODY_ROOM:
            yield batch, encode(parts)
            batch, parts, size = [], [], 0
        batch.append(call)
        parts.append(part)
        size += len(part)
    yield batch, encode(parts)


class Envelopes(Part):
    _database: Database
    _membership: Membership
    _friends: Friends
    _link: Link
    _background: Background

    def __post_init__(self) -> None:
        self._handlers: dict[type, Callable[[str, Any], object]] = {}
        self._backlog: deque[tuple[frames.Mail | frames.Live, Session]] = deque()
        self.turned_away = Signal()  # by device: it sent a call that this one does not offer
        self.not_understood = Signal()  # by device: it could not read a call from this one
        self.conflict: str | None = None  # the last device whose roster was seen to conflict with ours

    def handle[C: Open](self, kind: type[C], handler: Callable[[str, C], object]) -> None:
        self._handlers[kind] = handler

    def _contact(self, device: str) -> tuple[Roster, Member] | None:
        if member := self._membership.trusted(device):
            return self._membership.require(), member
        if friend := self._friends.of_device(device):
            return self._friends.roster(friend), self._friends.member(friend)
        return None

    def send[C: Open](
        self,
        device: str,
        lane: Lane,
        calls: Sequence[C],
        fate: Callable[[list[C], Problem | None], object] | None = None,
    ) -> None:
        """Does nothing while the link is down: whoever needs an answer asks again."""
        session, ours, contact = self._link.session, self._membership.roster, self._contact(device)
        if not (session and ours and contact):
            return
        theirs, member = contact
        for batch, body in _batches(calls):
            envelope = sealing.envelope(self._membership.keys, ours, theirs.account, member, lane, body)
            session.post(envelope, fate and partial(fate, batch), live=lane is Lane.LIVE)

    def arrive(self, frame: frames.Mail | frames.Live, session: Session) -> None:
        if self._backlog:
            if len(self._backlog) >= _MAX_BACKLOG:
                raise PeerhailError("broker_unreachable", "The broker sent more than this device asked for.")
            self._backlog.append((frame, session))
        elif account := self._take(frame, session, may_wait=True):
            self._backlog.append((frame, session))
            self._background.spawn(self._catch_up(account, session))

    async def _catch_up(self, account: str, session: Session) -> None:
        with suppress(PeerhailError):
            await session.request(lambda number: frames.FetchRoster(number, account))
        waiting, self._backlog = self._backlog, deque()
        # Mail of a connection that has dropped is not acknowledged, and comes again.
        if session is self._link.session:
            self._take(*waiting.popleft(), may_wait=False)
        for frame, came_on in waiting:
            if came_on is self._link.session:
                self.arrive(frame, came_on)

    def _take(self, frame: frames.Mail | frames.Live, session: Session, *, may_wait: bool) -> str | None:
        """Acts on one envelope, or returns the account whose roster must be fetched first."""
        try:
            header = decode_header(frame.envelope.header)
            if roster := self._senders_roster(header):
                standing = roster.locate(header.head)
                if standing is Standing.NEWER and may_wait:
                    return roster.account
                self._open(frame, header, roster, standing)
        except ProtocolError as error:
            log.warning("dropped an envelope: %r", error)
        if isinstance(frame, frames.Mail):
            self._database.after_commit(partial(session.acknowledge, frame), hurry=False)
        return None

    def _senders_roster(self, header: Header) -> Roster | None:
        ours = self._membership.roster
        if not ours or (header.to_account, header.to_device) != (ours.account, self._membership.keys.id):
            raise Malformed("it is addressed to another device")
        if header.from_account == ours.account:
            return ours
        friend = self._friends.of_device(header.from_device)
        return self._friends.roster(friend) if friend and friend.account == header.from_account else None

    def _open(
        self, frame: frames.Mail | frames.Live, header: Header, roster: Roster, standing: Standing
    ) -> None:
        sender, own = header.from_device, roster is self._membership.roster
        member = self._membership.trusted(sender) if own else roster.members.get(sender)
        if not member:
            raise Malformed("its sender is not a member")
        body = sealing.unseal(self._membership.keys, member.keys, frame.envelope)
        if standing is Standing.NEWER:
            raise Malformed("the broker withholds the roster that it names")
        # Two devices in conflict must not answer each other's complaints for ever.
        complain = own and header.lane is not Lane.RECEIPTS
        if standing is Standing.CONFLICT:
            self.rejected(sender, Rejected("roster_conflict"))
            if complain:
                self.send(sender, Lane.RECEIPTS, [Rejected("roster_conflict")])
            return
        for call in decode_calls(body) if own else decode_friend_calls(body):
            if not isinstance(call, Unknown):
                self._handlers[type(call)](sender, call)
            elif call.answer and own:
                self._handlers[Answer](sender, Answer(call.answer, why=_UNREADABLE))
            else:
                self._turn_away(sender, call, header.lane, complain=complain)

    def _turn_away(self, sender: str, call: Unknown, lane: Lane, *, complain: bool) -> None:
        self.turned_away.fire(sender)
        why = Why(
            "unsupported",
            f"The device {self._membership.name} does not know {call.lack}. Upgrade peerhail there.",
        )
        if (head := call.mail) and lane is Lane.STORED:
            mail = UnknownMail(head.id, head.seq, head.floor, head.sent_at, head.expires_at, "", why.message)
            self._handlers[UnknownMail](sender, mail)
        elif complain and call.ask:
            self.send(sender, Lane.LIVE, [Answer(call.ask, why=why)])
        elif complain:
            self.send(sender, Lane.RECEIPTS, [Rejected("local_only")])

    def rejected(self, device: str, rejected: Rejected) -> None:
        log.warning("an envelope to or from %s was refused: %s", device, rejected.code)
        if rejected.code == "roster_conflict":
            self.conflict = device
        else:
            self.not_understood.fire(device)
