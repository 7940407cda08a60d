"""The inviter's half of pairing, with a new device or with a friend."""

import hmac
import logging
import math
import secrets
from contextlib import suppress

from msgspec import Struct

from broker.protocol import frames
from broker.protocol.codes import Invitation, Invite
from broker.protocol.entries import Add
from broker.protocol.errors import ProtocolError
from broker.protocol.identity import PublicKeys
from broker.protocol.limits import INVITE_S, MAX_OPEN_INVITES
from broker.protocol.origin import Endpoint
from broker.protocol.roster import Roster
from broker.protocol.wire import encode
from device_agent.account import joining
from device_agent.account.account import Account
from device_agent.concurrency import Background, Signal, within
from device_agent.errors import PeerhailError
from device_agent.link.friends import Friend, Friends
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.session import Session
from device_agent.model import Clock, Value
from device_agent.parts import Part

log = logging.getLogger(__name__)


class Paired(Value, frozen=True):
    name: str
    fingerprint: str


class _Open(Struct):
    invitation: Invitation
    expires_at: float
    friend_name: str | None
    used: bool = False
    paired: Paired | None = None


class Invitations(Part):
    """Kept in memory only, so that no secret reaches the disk. They end with the agent."""

    _clock: Clock
    _membership: Membership
    _link: Link
    _account: Account
    _friends: Friends
    _background: Background

    def __post_init__(self) -> None:
        self._open: dict[bytes, _Open] = {}
        self._paired = Signal()

    async def make[Kind: Invitation](
        self, kind: type[Kind], broker: Endpoint, friend_name: str | None = None
    ) -> tuple[Kind, float]:
        """An invitation, and when it expires."""
        roster = self._membership.require()
        self._open = {
            key: one for key, one in self._open.items() if one.expires_at > self._clock() and not one.paired
        }
        if len(self._open) >= MAX_OPEN_INVITES:
            raise PeerhailError(
                "rate_limited", f"{MAX_OPEN_INVITES} invites are open. Use one, or wait ten minutes."
            )
        invitation = kind(
            broker, secrets.token_bytes(32), roster.account, roster.head, self._membership.keys.id
        )
        one = _Open(invitation, self._clock() + INVITE_S, friend_name)
        await self._expect(one)
        self._open[invitation.rendezvous] = one
        return invitation, one.expires_at

    async def paired(self, invitation: Invitation) -> Paired:
        """Waits until the invitation is used."""
        one = self._open.get(invitation.rendezvous)
        if one and (
            paired := await within(one.expires_at - self._clock(), self._paired.until("", lambda: one.paired))
        ):
            return paired
        raise PeerhailError("timeout", "The invite expired before it was used.")

    async def _expect(self, one: _Open) -> None:
        left = min(INVITE_S, math.ceil(one.expires_at - self._clock()))
        if left > 0:
            await self._link.require().request(
                lambda number: frames.Expect(number, one.invitation.rendezvous, left)
            )

    async def expect_again(self) -> None:
        with suppress(PeerhailError):
            for one in list(self._open.values()):
                await self._expect(one)

    def knocked(self, frame: frames.Knocked, session: Session) -> None:
        self._background.spawn(self._answer(frame, session))

    async def _answer(self, frame: frames.Knocked, session: Session) -> None:
        try:
            snag = await self._consider(frame)
        except (PeerhailError, ProtocolError) as error:
            log.warning("a pairing failed: %r", error)
            snag = "failed"
        entries = [] if snag else self._membership.require().entries
        session.send(frames.Answer(frame.knock, encode(joining.Admittance(entries, snag))))

    async def _consider(self, frame: frames.Knocked) -> joining.Snag | None:
        one = self._open.get(frame.rendezvous)
        petition = joining.decode_petition(frame.payload)
        if (
            not one
            or one.used
            or one.expires_at <= self._clock()
            or one.invitation.inviter != self._membership.keys.id
        ):
            return "used"
        if not hmac.compare_digest(petition.proof, joining.proof(one.invitation, petition.body)):
            return "failed"
        if isinstance(one.invitation, Invite):
            return await self._add_device(one, petition.body)
        return await self._add_friend(one, petition.body)

    async def _add_device(self, one: _Open, body: bytes) -> joining.Snag | None:
        candidate = joining.decode_candidate(body)
        if self._membership.require().named(candidate.name):
            return "name_taken"
        one.used = True
        await self._account.append(Add(candidate))
        self._finish(one, candidate.name, candidate.keys)
        return None

    async def _add_friend(self, one: _Open, body: bytes) -> joining.Snag | None:
        request = joining.decode_befriend(body)
        roster = Roster(request.entries)
        member = roster.members.get(request.device)
        if not member or roster.account == self._membership.require().account:
            return "failed"
        known = self._friends.named(roster.account)
        name = one.friend_name or (known.name if known else f"friend-{roster.account[:6]}")
        self._friends.check_room(name, roster.account)
        one.used = True
        await self._friends.add(
            Friend(name, roster.account, member.id, one.invitation.rendezvous.hex(), roster.entries)
        )
        self._finish(one, name, member.keys)
        return None

    def _finish(self, one: _Open, name: str, keys: PublicKeys) -> None:
        one.paired = Paired(name, joining.fingerprint(self._membership.keys.public, keys))
        self._paired.fire()
