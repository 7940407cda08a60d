"""Everything that one device can say to another.

`Call` is closed: what is not in it does not decode, so no local feature can become remote by accident.
It holds the reads, the message, and their answers and receipts. A friend gets `FriendCall` instead.

It can grow. A newer device may add fields at the end of a call, and older ones ignore them. When a field must
not be ignored, the call names it in `needs`, and a device that lacks that feature refuses the call.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import astuple

from broker.protocol.wire import Decoder, Number, encode
from device_agent.model import Access, ChatView, Finding, Listing, Reading, State, Why

CallId = Annotated[str, Meta(pattern=r"^[0-9a-f]{8,32}\Z")]
Time = Annotated[float, Meta(ge=0, le=1e11)]
Name = Annotated[str, Meta(max_length=1000)]

Feature = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_ -]{0,39}\Z")]
Needs = Annotated[tuple[Feature, ...], Meta(max_length=16)]

# What this version can do, of all that a call may need.
FEATURES: frozenset[str] = frozenset()


class Open(Struct, frozen=True, array_like=True):
    """Fields go by position. Those that it does not know are ignored."""


def encode_call(call: Open) -> bytes:
    """Defaults at its end are left out, so a field that is not in use never troubles an older device."""
    if not (defaults := getattr(call, "__struct_defaults__", ())):
        return encode(call)
    fields = [call.__struct_config__.tag, *astuple(call)]
    for default in reversed(defaults):
        if fields[-1] != default:
            break
        fields.pop()
    return encode(fields)


# Mail: kept by its sender until a final receipt comes.


class Mailed(Open, frozen=True):
    id: CallId
    seq: Number
    floor: Number  # the sender's lowest seq that has no final receipt
    sent_at: Time
    expires_at: Time
    chat: Name  # empty when it is for the person
    text: str


class Author(Open, frozen=True):
    """The chat that wrote a message, by its own device's word."""

    chat: Name
    title: Name
    access: Access
    hops: Number


class Message(Mailed, frozen=True, tag="message"):
    author: Author | None  # None is the person
    needs: Needs = ()


class Notice(Mailed, frozen=True, tag="notice"):
    """From the agent to a chat of its own device. It is in neither union, so no peer can write one."""

    hops: Number = 0
    quoted: Author | None = None
    quote: str | None = None


class Task(Mailed, frozen=True, tag="task"):
    needs: Needs = ()


class Result(Mailed, frozen=True, tag="result"):
    task: CallId
    outcome: Literal["done", "declined", "failed"]
    needs: Needs = ()


class UnknownMail(Mailed, frozen=True, tag="unknown"):
    """Keeps the place of mail that this device cannot take. It is in neither union. `text` says why."""


class Receipt(Open, frozen=True, tag="receipt"):
    id: CallId
    state: State
    revision: Number  # receipts can overtake each other
    next: Number
    why: Why | None = None


class Resend(Open, frozen=True, tag="resend"):
    next: Number


# Questions: live, answered by id.


class Ping(Open, frozen=True, tag="ping"):
    pass


class ListChats(Open, frozen=True, tag="list"):
    project: Name | None
    archived: bool
    skip: Number
    count: Number


class FindChat(Open, frozen=True, tag="find"):
    name: Name


class ReadChat(Open, frozen=True, tag="read"):
    chat: Name
    turns: Number


class WaitForChat(Open, frozen=True, tag="wait"):
    chat: Name
    message: CallId | None  # wait for the turn that took this
    after: Number  # or for `turns_ended` to pass this
    for_reply: bool  # go on waiting while it needs input or is closed
    again: bool = False
    delivered: bool = False  # so a receiver with no record of `message` has forgotten it, and need not wait


class Announce(Open, frozen=True, tag="announce"):
    """The sender's own chats, for the receiver to remember. Needs no answer."""

    chats: list[ChatView]
    gone: list[Name] | None  # None: `chats` replaces all that was announced before
    complete: bool  # whether the sender has no chats beyond those announced


Question = Ping | ListChats | FindChat | ReadChat | WaitForChat | Announce


class Ask(Open, frozen=True, tag="ask"):
    id: CallId
    serial: Number  # rises, so that a replay can be told
    asker: Name | None  # the asking chat's title; None is the person
    question: Question
    needs: Needs = ()


class Answer(Open, frozen=True, tag="answer"):
    id: CallId
    listing: Listing | None = None
    reading: Reading | None = None
    finding: Finding | None = None
    why: Why | None = None


class Stale(Open, frozen=True, tag="stale"):
    """An ask was dropped as a replay. If it was none, its sender's clock went back: it must pass `serial`."""

    id: CallId
    serial: Number


class Rejected(Open, frozen=True, tag="rejected"):
    """An envelope, or a call in it that can get no other answer, was turned away."""

    code: Literal["local_only", "roster_conflict"]


class Parting(Open, frozen=True, tag="parting"):
    """The sender has ended the friendship, so no more receipts will come."""

    friendship: Name


Mail = Message | Notice | Task | Result | UnknownMail
Call = Message | Receipt | Resend | Ask | Answer | Stale | Rejected
FriendCall = Task | Result | Receipt | Resend | Parting

decode_mail: Decoder[Mail] = Decoder(Mail, "stored mail")
