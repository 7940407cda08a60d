"""The parts of Codex's app-server protocol that we read.

What has no field here, such as command output and diffs, is skipped by the decoder.
`codex app-server generate-json-schema --experimental` prints the whole contract.
"""

from typing import Any

from msgspec import Struct

from device_agent.harnesses.kit import speech

CLIENT_ID_PREFIX = "peerhail-"  # tells what we put into a chat from what the person typed

Policy = str | dict[str, dict[str, bool]]


class Wire(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Page[T](Wire, frozen=True):
    data: list[T]
    next_cursor: str | None = None


class ThreadStatus(Wire, frozen=True):
    type: str
    active_flags: list[str] = []

    @property
    def active(self) -> bool:
        return self.type == "active"

    @property
    def loaded(self) -> bool:
        return self.type != "notLoaded"


class Thread(Wire, frozen=True):
    id: str
    cwd: str
    status: ThreadStatus
    updated_at: float
    source: str | dict[str, Any]
    session_id: str | None = None  # a sub-agent's is that of the chat at the top
    parent_thread_id: str | None = None
    forked_from_id: str | None = None  # left out of lists
    ephemeral: bool = False
    name: str | None = None
    preview: str = ""
    path: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None

    @property
    def is_chat(self) -> bool:
        """Not a sub-agent, a headless run, or a side thread such as the one that writes titles."""
        return self.source in ("cli", "vscode") and not (self.ephemeral or self.parent_thread_id)


class Found(Wire, frozen=True):
    thread: Thread


class Config(Struct, frozen=True):
    mcp_servers: dict[str, Any] = {}


class Configured(Wire, frozen=True):
    config: Config


class Command(Wire, frozen=True):
    """One that is running."""

    item_id: str


class Sandbox(Wire, frozen=True):
    type: str


class Resumed(Wire, frozen=True):
    thread: Thread
    approval_policy: Policy
    sandbox: Sandbox
    approvals_reviewer: str = "user"


class ThreadSettings(Wire, frozen=True):
    approval_policy: Policy
    sandbox_policy: Sandbox
    cwd: str
    approvals_reviewer: str = "user"
    model: str | None = None
    effort: str | None = None


class Part(Wire, frozen=True):
    text: str = ""


class Change(Wire, frozen=True):
    path: str


class Item(Wire, frozen=True):
    type: str
    id: str = ""
    client_id: str | None = None
    content: list[Part | str] | None = None  # a reasoning item's are strings
    text: str | None = None
    changes: list[Change] = []
    status: str | None = None

    @property
    def prompt(self) -> str | None:
        if self.type != "userMessage":
            return None
        texts = [part.text for part in self.content or () if isinstance(part, Part) and part.text]
        return "\n".join(texts) or speech.ATTACHMENT

    @property
    def reply(self) -> str | None:
        return self.text if self.type in ("agentMessage", "plan") else None

    @property
    def from_person(self) -> bool:
        return self.type == "userMessage" and not (self.client_id or "").startswith(CLIENT_ID_PREFIX)


class ListedItem(Wire, frozen=True):
    item: Item


class Failure(Wire, frozen=True):
    message: str


class CodexTurn(Wire, frozen=True):
    id: str
    status: str
    items: list[Item] = []
    completed_at: float | None = None
    error: Failure | None = None


class Begun(Wire, frozen=True):
    turn: CodexTurn


class Event(Wire, frozen=True):
    """The parameters of every notification that we follow."""

    thread_id: str = ""
    thread: Thread | None = None
    status: ThreadStatus | None = None
    thread_name: str | None = None
    thread_settings: ThreadSettings | None = None
    turn: CodexTurn | None = None
    item: Item | None = None
    request_id: int | str | None = None


def text_input(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]
