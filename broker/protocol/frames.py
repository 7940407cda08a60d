"""What a device and the broker say to each other.

Each binary WebSocket message at `LINK_PATH` is an array of frames, so either side can batch.

    broker: Challenge
    device: Hello                        or Knock, from a device that is not a member yet
    broker: RosterWanted                 only if it does not hold the head that Hello named
    device: RosterUpload
    broker: Welcome                      or Refused, and it closes

The broker speaks in codes and numbers only. No text of its own can reach a person or a model.
"""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from broker.protocol.entries import Entry
from broker.protocol.envelope import Envelope
from broker.protocol.limits import INVITE_S, MAX_FRIENDS, MAX_PAIRING_BYTES
from broker.protocol.roster import Head
from broker.protocol.wire import Bytes32, Decoder, Id, Number, Record, Signature

LINK_PATH = "/v1/link"

PairingPayload = Annotated[bytes, Meta(max_length=MAX_PAIRING_BYTES)]


class Problem(StrEnum):
    VERSION = "version"  # the broker does not speak this wire version
    ORIGIN = "origin"  # the origin dialled is not one of the broker's own
    SIGNATURE = "signature"
    MALFORMED = "malformed"
    SIGNUP_NEEDED = "signup_needed"  # the account is not known here, and the roster has no stamps of ours
    SIGNUP_INVALID = "signup_invalid"  # used, expired or never issued
    NOT_A_MEMBER = "not_a_member"  # revoked, or of an earlier generation
    ROSTER_CONFLICT = "roster_conflict"  # the entry does not follow the broker's head
    REPLACED = "replaced"  # the same device connected again
    NO_INVITE = "no_invite"  # nobody expects this rendezvous
    OFFLINE = "offline"  # the recipient, or the inviter, is not online
    FORBIDDEN = "forbidden"  # not this connection's sender, or a recipient it may not write to
    MAILBOX_FULL = "mailbox_full"
    STORE_FULL = "store_full"  # Redis is out of memory or disk
    UNAVAILABLE = "unavailable"  # Redis does not answer
    RECONNECT = "reconnect"  # the replica is draining, or the store is new: dial again at once
    TOO_FAST = "too_fast"
    TOO_SLOW = "too_slow"  # silent for too long, or not reading
    TOO_MANY = "too_many"


class Presence(StrEnum):
    ONLINE = "online"
    RECONNECTING = "reconnecting"
    OFFLINE = "offline"


# From a device.


class Hello(Record, frozen=True, tag=1):
    version: Number
    account: Id
    signing_key: Bytes32
    head: Head
    origin: Annotated[str, Meta(max_length=300)]
    signature: Signature  # Label.CONNECT over the nonce, the origin and the account
    software: Annotated[str, Meta(pattern=r"^[0-9A-Za-z.+-]{1,32}\Z")]


class RosterUpload(Record, frozen=True, tag=2):
    """The whole log. With a sign-up secret, the broker stamps it anew; otherwise it must bear the
    broker's stamps already, but for a `recover` entry that ends it."""

    entries: list[Entry]
    signup: Bytes32 | None = None


class Knock(Record, frozen=True, tag=3):
    """Hands `payload` to the device that expects this rendezvous. Answered by `Answered` or `Refused`."""

    rendezvous: Bytes32
    payload: PairingPayload


class Post(Record, frozen=True, tag=4):
    """`number` rises with each post on a connection."""

    number: Number
    envelope: Envelope


class Ack(Record, frozen=True, tag=5):
    """All `Mail` up to this number is on the device's disk."""

    number: Number


class Heartbeat(Record, frozen=True, tag=6):
    """The broker sends it back."""


class Goodbye(Record, frozen=True, tag=7):
    """The device is offline from now on. The broker closes once it has noted that."""


class Answer(Record, frozen=True, tag=8):
    knock: Bytes32
    payload: PairingPayload


class Append(Record, frozen=True, tag=9):
    """On success the `RosterUpdate` comes before the `Done`; so it does on `ROSTER_CONFLICT`."""

    request: Number
    entry: Entry


class Expect(Record, frozen=True, tag=10):
    """Route knocks at this rendezvous to this device. Safe to repeat."""

    request: Number
    rendezvous: Bytes32
    for_s: Annotated[int, Meta(ge=1, le=INVITE_S)]


class SetAdminToken(Record, frozen=True, tag=11):
    """Replaces this device's token for the status endpoint; `None` revokes it."""

    request: Number
    digest: Bytes32 | None  # Label.ADMIN_TOKEN of the token's text


class SetFriends(Record, frozen=True, tag=12):
    """The accounts that may write to this device, on the stored lanes, and fetch its account's roster."""

    request: Number
    accounts: Annotated[list[Id], Meta(max_length=MAX_FRIENDS)]


class FetchRoster(Record, frozen=True, tag=13):
    """This account's roster or a friend's. The `RosterUpdate` comes before the `Done`."""

    request: Number
    account: Id


# From the broker.


class Challenge(Record, frozen=True, tag=20):
    version: Number
    nonce: Bytes32


class RosterWanted(Record, frozen=True, tag=21):
    pass


class Seen(Record, frozen=True, tag=22):
    """A device's presence: for all in `Welcome`, and pushed with each change or new connection."""

    device: Id
    presence: Presence
    last_seen_ms: Number | None


class Welcome(Record, frozen=True, tag=23):
    store: Bytes32  # changes whenever stored mail may have been lost
    entries: list[Entry] | None  # the stamped log, unless Hello named its head and none was uploaded
    devices: list[Seen]
    heartbeat_s: Annotated[float, Meta(ge=0.05, le=300)]


class Refused(Record, frozen=True, tag=24):
    """The last frame of a connection.

    With `NOT_A_MEMBER`, a former member gets the log up to the entry that removed it, to check for itself.
    """

    problem: Problem
    entries: list[Entry] | None = None


class Posted(Record, frozen=True, tag=25):
    """Every post on a stored lane up to this number, unless it bounced before, is in its mailbox."""

    number: Number


class Bounced(Record, frozen=True, tag=26):
    number: Number
    problem: Problem


class Mail(Record, frozen=True, tag=27):
    """From the mailbox, oldest first. `number` rises on a connection. Unacknowledged mail comes again."""

    number: Number
    envelope: Envelope


class Live(Record, frozen=True, tag=28):
    envelope: Envelope


class RosterUpdate(Record, frozen=True, tag=29):
    """A whole stamped log: pushed to the account's devices when it changes, or fetched."""

    entries: list[Entry]


class Done(Record, frozen=True, tag=30):
    request: Number
    problem: Problem | None = None


class Knocked(Record, frozen=True, tag=31):
    knock: Bytes32
    rendezvous: Bytes32
    payload: PairingPayload


class Answered(Record, frozen=True, tag=32):
    payload: PairingPayload


Request = Append | Expect | SetAdminToken | SetFriends | FetchRoster
DeviceFrame = Hello | RosterUpload | Knock | Post | Ack | Heartbeat | Goodbye | Answer | Request
BrokerFrame = (
    Challenge
    | RosterWanted
    | Seen
    | Welcome
    | Refused
    | Posted
    | Bounced
    | Mail
    | Live
    | RosterUpdate
    | Done
    | Knocked
    | Answered
    | Heartbeat
)

decode_device_frames: Decoder[list[DeviceFrame]] = Decoder(list[DeviceFrame], "frames from a device")
decode_broker_frames: Decoder[list[BrokerFrame]] = Decoder(list[BrokerFrame], "frames from a broker")
