"""The parts of ACP's messages that we read. Whatever else an agent sends is passed over."""

from typing import Any

from msgspec import Struct, field

VERSION = 1


class Wire(Struct, frozen=True, rename="camel"):
    pass


class Capabilities(Wire, frozen=True):
    load_session: bool = False
    session_capabilities: dict[str, Any] = {}


class Greeting(Wire, frozen=True):
    protocol_version: int
    agent_capabilities: Capabilities = Capabilities()


class Choice(Wire, frozen=True):
    """A value, or a group of them."""

    value: str | None = None
    options: list[Choice] = []


class Option(Wire, frozen=True):
    id: str
    category: str | None = None
    current_value: str | bool | None = None
    options: list[Choice] = []


class Mode(Wire, frozen=True):
    id: str


class Modes(Wire, frozen=True):
    current_mode_id: str
    available_modes: list[Mode] = []


class Model(Wire, frozen=True):
    model_id: str


class Models(Wire, frozen=True):
    current_model_id: str
    available_models: list[Model] = []


class Setup(Wire, frozen=True):
    """The answer to opening a session, or to changing one of its settings."""

    session_id: str | None = None
    config_options: list[Option] | None = None
    modes: Modes | None = None
    models: Models | None = None


class PromptResult(Wire, frozen=True):
    stop_reason: str


class Text(Wire, frozen=True):
    text: str = ""


class Chunk(Wire, frozen=True):
    content: Text
    message_id: str | None = None
    meta: dict[str, Any] | None = field(default=None, name="_meta")


class Location(Wire, frozen=True):
    path: str


class Diff(Wire, frozen=True):
    """A diff, when it has a path. A tool's output has none, and no field here."""

    path: str | None = None
    old_text: str | None = None
    new_text: str | None = None


class ToolCall(Wire, frozen=True):
    tool_call_id: str
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    locations: list[Location] | None = None
    content: list[Diff] | None = None
    raw_input: Any = None

    @property
    def paths(self) -> list[str]:
        return [one.path for one in self.locations or self.content or () if one.path]


class Update(Wire, frozen=True):
    session_id: str
    update: dict[str, Any]


class Answer(Wire, frozen=True):
    option_id: str
    kind: str


class Permission(Wire, frozen=True):
    tool_call: dict[str, Any]
    options: list[Answer]
