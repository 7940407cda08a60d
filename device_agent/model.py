"""The records that every layer shares, in the shape that the local API prints them."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Self

from msgspec import Struct

from device_agent.errors import PeerhailError

type Clock = Callable[[], float]

# Stands where a peer's device id would. Unlike this device's own id, it survives a change of account.
HERE = ""


def new_id(length: int = 16) -> str:
    return secrets.token_hex(length // 2)


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(round(timestamp, 3), UTC)


class Value(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Shared(Struct, frozen=True):
    """Goes to other devices, and a newer one may add fields."""


class Level(StrEnum):
    READ_ONLY = "read-only"
    WORKSPACE_WRITE = "workspace-write"
    FULL = "full"


_RANK = {level: rank for rank, level in enumerate(Level)}


class Access(Value, frozen=True):
    """Strict on the wire too: a field that was ignored could be one that narrows it."""

    level: Level
    skips_prompts: bool = False

    def wider_than(self, other: Access) -> bool:
        return _RANK[self.level] > _RANK[other.level] or self.skips_prompts > other.skips_prompts

    def within(self, cap: Access) -> Access:
        level = min(self.level, cap.level, key=_RANK.__getitem__)
        return Access(level, self.skips_prompts and cap.skips_prompts)

    def __str__(self) -> str:
        return f"{self.level}, no prompts" if self.skips_prompts else self.level


NARROWEST = Access(Level.READ_ONLY)
WIDEST = Access(Level.FULL, skips_prompts=True)


class Status(StrEnum):
    BUSY = "busy"
    IDLE = "idle"
    NEEDS_INPUT = "needs-input"
    CLOSED = "closed"
    UNKNOWN = "unknown"

    @property
    def at_work(self) -> bool:
        return self in (Status.BUSY, Status.NEEDS_INPUT)


class Ability(StrEnum):
    """What a chat's harness can do with it, beyond listing and reading."""

    MESSAGE = "message"
    MID_TURN = "mid-turn"  # takes a message inside a running turn, not only at its end
    STOP = "stop"
    START = "start"
    FORK = "fork"
    RENAME = "rename"  # in the harness itself; otherwise the new title shows in peerhail only
    ARCHIVE = "archive"  # likewise


class State(StrEnum):
    QUEUED = "queued"
    RELAYED = "relayed"
    RECEIVED = "received"
    HELD = "held"
    DELIVERED = "delivered"
    REFUSED = "refused"
    EXPIRED = "expired"
    UNCONFIRMED = "unconfirmed"

    @property
    def final(self) -> bool:
        return self is State.DELIVERED or self.failed

    @property
    def failed(self) -> bool:
        return self in (State.REFUSED, State.EXPIRED, State.UNCONFIRMED)


class Why(Shared, frozen=True):
    """An error as data: in a receipt, or in the answer to a remote call."""

    code: str
    message: str
    retry_after_s: float | None = None

    @classmethod
    def of(cls, error: PeerhailError) -> Self:
        return cls(error.code, error.message, error.retry_after_s)

    def error(self) -> PeerhailError:
        return PeerhailError(self.code, self.message, self.retry_after_s)


class Turn(Shared, frozen=True):
    prompt: str
    reply: str | None = None  # all that the chat said in it


class Ending(Struct, frozen=True):
    """How a turn ended."""

    cut: str | None = None  # why it ended before its answer did
    at: float | None = None
    joined: dict[str, int] = {}  # by message that entered in mid-turn: how much had been said by then

    def reply_to(self, message: str, reply: str | None) -> str | None:
        """What was said before a message entered is no answer to it."""
        if reply and (start := self.joined.get(message)):
            return reply[start:].removeprefix("\n\n") or None
        return reply


class Transcript(Value, frozen=True):
    """Oldest turn first. Never command output, diffs or reasoning."""

    turns: list[Turn]
    files: list[str] = []
    endings: list[Ending] = []  # one for each turn, where the harness records them


class ChatView(Shared, frozen=True, kw_only=True):
    """A chat as other chats, other devices and the person see it."""

    id: str
    address: str = ""
    title: str
    device: str = ""
    harness: str
    project: str | None = None
    status: Status
    branch: str | None = None
    checkout: str | None = None
    uncommitted_files: list[str] = []  # the first few
    uncommitted_count: int | None = None  # None when not known
    access: Level | None = None  # None when not known
    skips_prompts: bool = False
    parent: str | None = None
    pinned: bool = False
    archived: bool = False
    private: bool = False
    orchestra: bool = False
    role: str | None = None
    can: list[str] = []  # abilities, also those of a newer device
    open_with: str | None = None  # the command that opens it in its own harness
    last_activity: datetime
    turns_ended: int = 0  # lets a resumed wait see a turn that ended in between

    @property
    def known_access(self) -> Access | None:
        return Access(self.access, self.skips_prompts) if self.access else None


class Listing(Shared, frozen=True):
    chats: list[ChatView]
    more: int = 0


class Reading(Shared, frozen=True):
    chat: ChatView
    turns: list[Turn]
    files: list[str]


class Outcome(StrEnum):
    FINISHED = "finished"
    NEEDS_INPUT = "needs-input"
    CLOSED = "closed"
    UNDELIVERED = "undelivered"  # the message waited on will never be taken
    PENDING = "pending"


class Finding(Shared, frozen=True):
    """Where one chat stands at the end of a wait."""

    chat: ChatView
    outcome: Outcome
    reply: str | None = None
    why: Why | None = None  # the message failed, or the reply is not the whole answer that was awaited
