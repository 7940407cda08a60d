"""What hooks and the mod leave in the agent's home, so that it is not missed while the agent is down."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct


class Trace(Struct):
    session_id: str | None = None
    transcript_path: str | None = None
    cwd: str | None = None
    mode: str | None = None
    program: str | None = None  # what the chat's hooks are run with

    @property
    def hooks_can_run(self) -> bool:
        """A chat keeps the hooks that it started with, whatever was installed since."""
        return bool(self.program and os.path.exists(self.program) and os.path.exists(sys.executable))


def read_trace(path: Path) -> Trace | None:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Trace)
    return None
