"""What the two ends of a pairing say through the broker, and the joiner's half of it."""

from typing import Literal

from broker.protocol import frames
from broker.protocol.codes import Invitation, Invite
from broker.protocol.entries import Candidate, Entry
from broker.protocol.errors import ProtocolError
from broker.protocol.frames import Problem
from broker.protocol.identity import DeviceKeys, PublicKeys
from broker.protocol.labels import Label
from broker.protocol.roster import Roster
from broker.protocol.wire import Bytes32, Decoder, Id, Record, encode
from device_agent.errors import PeerhailError
from device_agent.link.problems import BrokerRefusal
from device_agent.link.socket import dial


class Petition(Record, frozen=True):
    """`proof` is a MAC of `body` under the invite's secret."""

    body: bytes
    proof: Bytes32


class Befriend(Record, frozen=True):
    entries: list[Entry]
    device: Id


Snag = Literal["used", "name_taken", "failed"]


class Admittance(Record, frozen=True):
    entries: list[Entry] = []
    snag: Snag | None = None


decode_petition: Decoder[Petition] = Decoder(Petition, "a petition")
decode_candidate: Decoder[Candidate] = Decoder(Candidate, "a candidate")
decode_befriend: Decoder[Befriend] = Decoder(Befriend, "a friend's roster")
_decode_admittance: Decoder[Admittance] = Decoder(Admittance, "a verdict")

_SNAGS = {
    "used": ("invite_used", "That invite is used or expired. Ask for a new one."),
    "name_taken": ("name_taken", "The account already has a device of that name. Pick another with --name."),
    "failed": ("pairing_failed", "The inviting device could not finish the pairing. Ask for a new invite."),
}
_FORGED = "The answer to the invite does not check out, so the broker may be forging it. Nothing was changed."


def proof(invitation: Invitation, body: bytes) -> bytes:
    label = Label.JOIN_PROOF if isinstance(invitation, Invite) else Label.FRIEND_PROOF
    return label.mac(invitation.secret, invitation.account.encode(), body)


def fingerprint(inviter: PublicKeys, joiner: PublicKeys) -> str:
    return Label.FINGERPRINT.digest(encode(inviter), encode(joiner))[:10].hex(" ", 2)


async def knock(invitation: Invitation, request: Candidate | Befriend) -> Roster:
    """The inviter's roster, seen to start at the invite's account and to pass through its head."""
    body = encode(request)
    try:
        async with dial(invitation.broker) as socket:
            await socket.expect(frames.Challenge)
            socket.send(frames.Knock(invitation.rendezvous, encode(Petition(body, proof(invitation, body)))))
            verdict = _decode_admittance((await socket.expect(frames.Answered)).payload)
        if verdict.snag:
            raise PeerhailError(*_SNAGS[verdict.snag])
        roster = Roster(verdict.entries)
    except BrokerRefusal as refusal:
        if refusal.problem is not Problem.OFFLINE:
            raise
        raise PeerhailError(
            "device_offline", "The inviting device is not online. Run `peerhail up` there."
        ) from None
    except ProtocolError:
        raise PeerhailError("pairing_failed", _FORGED) from None
    passes = roster.holds(invitation.head)
    if roster.account != invitation.account or not passes or invitation.inviter not in roster.members:
        raise PeerhailError("pairing_failed", _FORGED)
    return roster


async def join(invite: Invite, keys: DeviceKeys, name: str) -> Roster:
    roster = await knock(invite, Candidate.make(keys, name, invite.account, invite.inviter))
    me = roster.members.get(keys.id)
    if not me or me.keys != keys.public or me.added_by != invite.inviter:
        raise PeerhailError("pairing_failed", _FORGED)
    return roster
