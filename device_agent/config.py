"""config.toml: what the person may set. Limits and the access ceiling are not settings."""

import tomllib
import unicodedata
from pathlib import Path
from typing import Annotated, Any

import msgspec

from device_agent.concurrency import Signal
from device_agent.errors import PeerhailError
from device_agent.model import Level, Value


class Switch(Value, frozen=True):
    enabled: bool = True


class Role(Value, frozen=True):
    """What an orchestrator's agents of one name run with."""

    instructions: str
    harness: str | None = None  # the orchestrator's own
    model: str | None = None
    effort: str | None = None
    access: Level = Level.READ_ONLY
    skips_prompts: bool = False


class AcpAgent(Value, frozen=True):
    """A program that speaks the Agent Client Protocol. Under a built-in name, what is set replaces ours."""

    command: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    resume: list[str] | None = None  # the arguments that open "{session}" in the program's own interface
    without_mcp: list[str] | None = None  # the arguments that leave out the person's own MCP servers
    env: dict[str, str | dict[str, Any]] | None = None  # a table is merged into the variable's JSON
    idle_s: Annotated[float, msgspec.Meta(gt=0, le=7 * 86400)] | None = None  # until it is let go
    folds_prompts: bool | None = None  # a second prompt joins the running turn
    level: Level | None = None  # outside the read-only mode
    read_only_mode: str | None = None  # a mode known to block writes
    prompts_mode: str | None = None  # a mode known to ask first
    no_prompts_mode: str | None = None
    other_modes_prompt: bool | None = None
    mode_notice: str | None = None  # the words before a mode's name, where a change comes as reply text
    # Tool calls, each known by shell-style patterns for some of its fields.
    peerhail_call: dict[str, str] | None = None
    sub_agent_call: dict[str, str] | None = None


class Settings(Value, frozen=True):
    thread_tools: Switch = Switch()
    delegation: Switch = Switch()
    notifications: Switch = Switch()
    roles: dict[str, Role] = {}
    acp: dict[str, AcpAgent] = {}


def _look_alike(error: tomllib.TOMLDecodeError) -> str:
    """A pasted no-break space or curly quote cannot be seen to be wrong, so it is named."""
    mark = error.doc[error.pos :][:1]
    return "" if mark.isascii() else f", where it has a {unicodedata.name(mark, 'control character').lower()}"


def load_settings(path: Path) -> Settings:
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Settings)
    except FileNotFoundError:
        return Settings()
    except UnicodeDecodeError:
        problem = "it is not saved as UTF-8"
    except tomllib.TOMLDecodeError as error:
        problem = f"{error}{_look_alike(error)}"
    except (OSError, msgspec.ValidationError) as error:
        problem = str(error).replace("`$.", "`")
    raise PeerhailError("bad_config", f"Cannot use {path}: {problem}. Mend the file, then try again.")


class Config:
    """Follows the file: an edit counts from the next call on, with no restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._version = self._stat()
        self._settings = load_settings(path)
        self.problem: PeerhailError | None = None
        self.changed = Signal()

    @property
    def settings(self) -> Settings:
        """The last good ones, so that mail in flight is not harmed by a half-made edit."""
        if (version := self._stat()) != self._version:
            self._version = version
            try:
                self._settings, self.problem = load_settings(self._path), None
            except PeerhailError as error:
                self.problem = error
            self.changed.fire()
        return self._settings

    def checked(self) -> Settings:
        """Refuses while the file is broken: the edit may have been meant to switch something off."""
        settings = self.settings
        if self.problem:
            raise PeerhailError(self.problem.code, self.problem.message)
        return settings

    def _stat(self) -> tuple[int, int, int] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_mtime_ns, found.st_size, found.st_ino
