"""One Claude Code: how to run it, where it keeps things, and what its files say of chats and settings."""

import glob
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
from msgspec import Struct

from device_agent.harnesses.kit import jsonl, processes
from device_agent.model import Access, Level

_MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)
_START_SLACK_S = 5.0


def access_of(mode: str | None) -> Access | None:
    """A mode that is new to us may be any."""
    if mode == "plan":
        return Access(Level.READ_ONLY)
    if mode in ("default", "manual", "acceptEdits", "auto", "dontAsk", "bypassPermissions"):
        return Access(Level.FULL, skips_prompts=mode == "bypassPermissions")
    return None


def folder_of(environ: Mapping[str, str]) -> str:
    """Of the installation that runs in this environment."""
    return environ.get("CLAUDE_CONFIG_DIR") or os.path.join(environ.get("HOME") or Path.home(), ".claude")


def is_automation(entrypoint: str | None) -> bool:
    """A person is at the terminal, the editor extension and the desktop app."""
    return not (entrypoint or "cli").startswith(("cli", "claude-vscode", "claude-desktop"))


class Entry(Struct, frozen=True, rename="camel"):
    """What a running Claude Code says of itself. Times are in milliseconds."""

    pid: int
    session_id: str
    cwd: str
    started_at: float
    proc_start: str | None = None
    kind: str = "interactive"
    entrypoint: str | None = None
    job_id: str | None = None
    spare: bool = False  # started ahead of need, and no chat yet
    unwatched: bool = False  # in the background, with no terminal attached
    name: str | None = None
    name_source: str | None = None
    status: str | None = None
    status_updated_at: float = 0
    prompted_at: float = 0  # by the person

    def command(self) -> list[str]:
        with suppress(psutil.Error):
            return psutil.Process(self.pid).cmdline()
        return []

    def is_running(self) -> bool:
        """A killed one leaves its entry behind, and another process may have its pid by now."""
        try:
            process = psutil.Process(self.pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            if sys.platform == "linux" and self.proc_start:
                fields = Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()
                return fields[19].decode() == self.proc_start
            return process.create_time() < self.started_at / 1000 + _START_SLACK_S
        except OSError, psutil.Error:
            return False


class Trace(Struct):
    """What hooks and the mod leave in the agent's home, so that it is not missed while the agent is down."""

    session_id: str | None = None
    transcript_path: str | None = None
    cwd: str | None = None
    mode: str | None = None
    program: str | None = None  # what the chat's hooks are run with

    @property
    def hooks_can_run(self) -> bool:
        """A chat keeps the hooks that it started with, whatever was installed since."""
        return bool(self.program and os.path.exists(self.program) and os.path.exists(sys.executable))


def _json_object(source: Path | str) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        found = json.loads(source.read_bytes() if isinstance(source, Path) else source)
        if isinstance(found, dict):
            return found
    return {}


class Installation:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = settings
        self.folder = Path(settings["folder"])
        self.sessions = self.folder / "sessions"
        self.projects = self.folder / "projects"

    async def run(self, *arguments: str, folder: str | None = None, stdin: str = "") -> str:
        environ = processes.chat_environment()
        environ.pop("CLAUDE_CONFIG_DIR", None)
        if "variable" in self._settings:
            environ["CLAUDE_CONFIG_DIR"] = self._settings["variable"]
        return await processes.run([self._settings["program"], *arguments], environ, folder, stdin)

    def entries(self) -> dict[str, Entry | None]:
        """By pid. None for one that is being written."""
        return {path.stem: jsonl.document(path, Entry) for path in self.sessions.glob("*.json")}

    def has_entry(self, pid: int) -> bool:
        return os.path.exists(f"{self.sessions}/{pid}.json")

    def runs(self, entry: Entry) -> bool:
        """A folder that was copied or linked also holds the entries of the other's running chats."""
        if not entry.is_running():
            return False
        with suppress(OSError, psutil.Error):
            own = Installation({"folder": folder_of(psutil.Process(entry.pid).environ())})
            return own.folder.samefile(self.folder) or not own.has_entry(entry.pid)
        return True

    def job_state(self, job: str) -> Path:
        return self.folder / "jobs" / job / "state.json"

    def has_nothing_planned(self, job: str) -> bool:
        """No command, monitor or scheduled wake-up, which would end with the job's process."""
        pending = _json_object(self.job_state(job)).get("inFlight")
        return isinstance(pending, dict) and pending.get("tasks") == pending.get("queued") == 0

    def transcript(self, entry: Entry) -> Path:
        """Where it is, or else where it is likely to be."""
        likely = self.projects / re.sub("[^a-zA-Z0-9]", "-", entry.cwd) / f"{entry.session_id}.jsonl"
        return likely if likely.exists() else next(self.transcripts(entry.session_id), likely)

    def transcripts(self, id: str) -> Iterator[Path]:
        return self.projects.glob(f"*/{glob.escape(id)}.jsonl")

    def settings(self, entry: Entry | None = None) -> Iterator[dict[str, Any]]:
        """Each layer that we can see, of all chats or of one, strongest first."""
        yield _json_object(_MANAGED)
        if entry:
            for before, word in pairwise(entry.command()):
                if before == "--settings" or word.startswith("--settings="):
                    given = word.removeprefix("--settings=")
                    yield _json_object(given if given.lstrip().startswith("{") else Path(entry.cwd, given))
            for name in ("settings.local.json", "settings.json"):
                yield _json_object(Path(entry.cwd, ".claude", name))
        yield _json_object(self.folder / "settings.json")

    def values(self, *keys: str, entry: Entry | None = None) -> list[Any]:
        """One setting, from each layer that has it."""
        values: list[Any] = list(self.settings(entry))
        for key in keys:
            values = [value[key] for value in values if isinstance(value, dict) and key in value]
        return values
