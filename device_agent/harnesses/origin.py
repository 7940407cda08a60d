"""The process at the other end of a local connection, and the coding programs that it may run under."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

import psutil
from msgspec import Struct

# What each program puts in the environment of the commands that its model runs. A mark outlives its parent.
MARKS = frozendict(
    CLAUDECODE="Claude Code",
    CLAUDE_PID="Claude Code",
    CLAUDE_CODE_CHILD_SESSION="Claude Code",
    CLAUDE_CODE_SESSION_ID="Claude Code",
    CODEX_THREAD_ID="Codex",
    CODEX_SESSION_ID="Codex",
    CODEX_SANDBOX="Codex",
    CODEX_SANDBOX_NETWORK_DISABLED="Codex",
    CODEX_CI="Codex",
    GEMINI_CLI="Gemini CLI",
    GEMINI_CLI_IN_SHELL="Gemini CLI",
    OPENCODE="OpenCode",
    OPENCODE_PID="OpenCode",
    AUGMENT_AGENT="Auggie",
    CLINE_ACTIVE="Cline",
    COPILOT_CLI="Copilot CLI",
    CURSOR_AGENT="Cursor",
    GOOSE_TERMINAL="Goose",
    KILO="Kilo",
    PI_CODING_AGENT="Pi",
    QWEN_CODE="Qwen Code",
    AI_AGENT="a coding program",
    PEERHAIL_CHAT="a chat that peerhail started",
    PEERHAIL_MESSAGE_ID="a script chat",
)

# By the name of the program, for a command that was given an environment of its own.
_PROGRAMS = {
    "claude": "Claude Code",
    "codex": "Codex",
    "gemini": "Gemini CLI",
    "opencode": "OpenCode",
    "copilot": "Copilot CLI",
    "cursor-agent": "Cursor",
    "goose": "Goose",
    "kilo": "Kilo",
    "pi": "Pi",
    "qwen": "Qwen Code",
}
_INTERPRETERS = ("node", "bun")
_KEPT = frozenset({*MARKS, "HOME", "PEERHAIL_HOME", "CODEX_HOME", "CODEX_TOOL_CALL_ID"})


def program_name(name: str, command: list[str]) -> str | None:
    """Which coding program a process is, as `connect` would spell it."""
    if "--sandbox-policy-cwd" in command:  # Codex's helper, which only confines one command
        return None
    if name.startswith(("codex-aarch64", "codex-x86_64")):  # as in its release archives
        return "codex"
    words = [name, *map(os.path.basename, command[:1])]
    if words[-1] in _INTERPRETERS:
        words += [os.path.basename(word) for word in command[1:] if not word.startswith("-")][:1]
    return next((word for word in words if word in _PROGRAMS), None)


class Ancestor(Struct, frozen=True):
    pid: int
    program: str | None = None
    command: list[str] = []  # a coding program's
    environ: Mapping[str, str] | None = None  # the variables that bear on who it is; None when unreadable

    @property
    def mark(self) -> str | None:
        return next((name for name in MARKS if self.environ and self.environ.get(name)), None)

    @property
    def lives_elsewhere(self) -> bool:
        """A chat that tries peerhail out in a throwaway home is no chat of that home's."""
        theirs, home = self.environ or {}, os.environ.get("PEERHAIL_HOME")
        shares_agent = home is not None and theirs.get("PEERHAIL_HOME") == home
        return theirs.get("HOME") not in (None, os.environ.get("HOME")) and not shares_agent


def _examined(pid: int) -> Ancestor:
    try:
        process = psutil.Process(pid)
        environ = None
        with suppress(psutil.AccessDenied):
            environ = {name: value for name, value in process.environ().items() if name in _KEPT}
        command = process.cmdline()
        program = program_name(process.name(), command)
    except psutil.Error:
        return Ancestor(pid)
    # One that is ending shows no command, and an environment that only seems to be empty.
    return Ancestor(pid, program, command if program else [], environ if command else None)


class Origin(Struct, frozen=True, dict=True):
    """By the kernel's word, not the client's."""

    lineage: tuple[int, ...]  # its pid, then its ancestors', nearest first; it stops short of the agent
    under_agent: bool = False  # the agent itself is an ancestor

    @cached_property
    def processes(self) -> list[Ancestor]:
        """Those of the lineage, the caller included, as they were at the first look."""
        return [_examined(pid) if pid else Ancestor(pid) for pid in self.lineage]

    def program_within(self, depth: int) -> str | None:
        """A coding program among the caller's ancestors that are nearer than `depth`."""
        nearer = self.processes[1:depth] if depth > 1 else []
        return next(
            (_PROGRAMS[one.program] for one in nearer if one.program and not one.lives_elsewhere), None
        )

    def doubt(self) -> str | None:
        """Why the caller may not be the person. It ends the sentence "This runs ..."."""
        caller, *above = self.processes
        if caller.environ is None:
            return "in a process that the agent cannot examine, such as another user's or a container's"
        for one in (caller, *(one for one in above if not one.lives_elsewhere)):
            if mark := one.mark:
                return f"inside {MARKS[mark]} ({mark} is set)"
        program = self.program_within(len(self.lineage))
        return program and f"inside {program}"
