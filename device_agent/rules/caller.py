"""Who acts, and on what."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from enum import Enum, auto

from msgspec import Struct

from device_agent.model import HERE, ChatView, Value


class Viewer(Enum):
    PERSON = auto()  # at this device
    REMOTE_PERSON = auto()
    CHAT = auto()  # on any device


class Approval(Value, frozen=True, kw_only=True):
    """A request that waits for the person, with its exact text."""

    id: str
    action: str  # message, stop, start, fork, update, task; permission, input; take, run, result
    chat: str  # who asks, in words
    chat_id: str | None = None  # set when that is a chat of this device
    target: str
    text: str
    details: str = ""
    asked_at: datetime
    expires_at: datetime | None = None


# Puts a request to the person in the chat's own terminal. None: nobody answered there.
Prompt = Callable[[Approval], Awaitable[bool | None]]


class Caller(Struct, frozen=True):
    """As the agent has identified it. With no chat, the person."""

    chat: str | None = None
    prompt: Prompt | None = None
    environ: Mapping[str, str] | None = None  # of the person's shell, where that chooses an installation

    @property
    def viewer(self) -> Viewer:
        return Viewer.CHAT if self.chat else Viewer.PERSON


PERSON = Caller()
UNKNOWN = Caller("unknown")  # as a chat that may do nothing


class Target(Struct, frozen=True):
    device: str
    chat: ChatView

    @property
    def local(self) -> bool:
        return self.device == HERE

    @property
    def key(self) -> str:
        return f"{self.chat.id}@{self.device}"

    def __str__(self) -> str:
        return f"{self.chat.title}@{self.chat.device}"
