"""What the model was shown, in one shape for every API."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

# What harnesses write into the history when a turn is cut short.
_INTERRUPTIONS = ("[Request interrupted by user", "<turn_aborted>")


@dataclass(frozen=True)
class Entry:
    """`input` is whatever the harness put to the model: prompts, messages and its own reminders."""

    kind: Literal["input", "reply", "call", "result"]
    text: str
    call_id: str = ""

    @property
    def is_interruption(self) -> bool:
        return self.kind == "input" and self.text.lstrip().startswith(_INTERRUPTIONS)


@dataclass(repr=False)
class Request:
    api: str
    body: dict[str, Any]
    model: str
    entries: list[Entry]
    tools: list[str]  # A tool in a namespace is "namespace.tool".
    is_side_call: bool  # For a title, a summary or the like.
    script: str | None = None  # The script that answered it.
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "\n".join(entry.text for entry in self.entries)

    @property
    def inputs(self) -> list[str]:
        return [entry.text for entry in self.entries if entry.kind == "input"]

    @property
    def results(self) -> list[str]:
        return [entry.text for entry in self.entries if entry.kind == "result"]

    @property
    def turn(self) -> int:
        """Counted from 1, by the closing replies and the interruptions in the history."""
        return 1 + sum(
            after.is_interruption or (before.kind == "reply" and after.kind == "input")
            for before, after in pairwise(self.entries)
        )

    def count(self, text: str) -> int:
        """How often the model was shown `text`, leaving out what it wrote itself."""
        return sum(shown.count(text) for shown in (*self.inputs, *self.results))

    def replaces(self, earlier: Request) -> bool:
        """When a message arrives while the model answers, Codex may drop that answer and ask again."""
        length = len(earlier.entries)
        return (
            self.api == "responses"
            and self.body.get("prompt_cache_key") == earlier.body.get("prompt_cache_key")
            and self.entries[:length] == earlier.entries
            and all(entry.kind == "input" and not entry.is_interruption for entry in self.entries[length:])
        )

    def __repr__(self) -> str:
        last = "; ".join(f"{entry.kind} {entry.text[-200:]!r}" for entry in self.entries[-3:])
        return f"<{self.api} request, turn {self.turn}, {self.script or 'no script'}: {last}>"
