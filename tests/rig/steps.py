"""What a script can tell the model to do, in words that fit every harness."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.rig.waiting import PATIENCE


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Think:
    text: str


@dataclass(frozen=True)
class Echo:
    """Say the last tool result."""


@dataclass(frozen=True)
class Shell:
    command: str


@dataclass(frozen=True)
class Write:
    path: Path | str
    content: str


@dataclass(frozen=True)
class Edit:
    """Replace whole lines. Harnesses want a file written or read in the chat before it is edited."""

    path: Path | str
    old: str
    new: str


@dataclass(frozen=True)
class Mcp:
    """Call an MCP tool by its own name, whatever the harness puts before it."""

    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)
    server: str = "peerhail"


@dataclass(frozen=True)
class SubAgent:
    prompt: str


@dataclass(frozen=True)
class Tool:
    """Call a tool by the exact name that the harness gives it."""

    name: str
    arguments: dict[str, Any] | str
    namespace: str | None = None


class Gate:
    """Holds back the model's answer, and so keeps the chat busy, until the test releases it."""

    def __init__(self) -> None:
        self._reached = threading.Event()
        self._released = threading.Event()

    def wait_reached(self, timeout: float = PATIENCE) -> None:
        assert self._reached.wait(timeout), f"No chat reached the gate in {timeout} s."

    def release(self) -> None:
        self._released.set()

    def hold(self) -> None:
        self._reached.set()
        self._released.wait(10 * PATIENCE)


Action = Shell | Write | Edit | Mcp | SubAgent | Tool
Step = Say | Think | Echo | Gate | Action
