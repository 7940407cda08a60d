"""What differs between ACP agents: one table, which the config's [acp.NAME] tables amend and extend."""

import json
import os
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from device_agent.config import AcpAgent, Settings
from device_agent.errors import PeerhailError
from device_agent.harnesses.acp import opencode
from device_agent.harnesses.kit.processes import SERVER, chat_environment
from device_agent.model import NARROWEST, Access, Level

# A process holds 300 to 600 MB, and loading its session again takes a few seconds.
_IDLE_S = 600.0

BUILT_IN = frozendict(
    gemini=AcpAgent(
        command=["gemini", "--acp"],
        resume=["--resume", "{session}"],
        without_mcp=["--allowed-mcp-server-names=peerhail-none"],  # an empty list would allow all
        read_only_mode="plan",
        prompts_mode="default",
        no_prompts_mode="yolo",
        mode_notice="[MODE_UPDATE] ",
        peerhail_call={"_meta.gemini-cli.mcp.server_name": SERVER},
        sub_agent_call={"toolCallId": "invoke_agent*"},
    ),
    opencode=AcpAgent(
        command=["opencode", "acp"],
        resume=["--session", "{session}"],
        folds_prompts=True,
        read_only_mode=opencode.READ_ONLY,
        prompts_mode=opencode.ASK,
        no_prompts_mode="build",
        other_modes_prompt=False,
        peerhail_call={"title": f"{SERVER}_*", "kind": "other"},
        sub_agent_call={"title": "task"},
    ),
    # Never run by us, so none of their modes is known to block writes.
    cursor=AcpAgent(command=["agent", "acp"]),
    devin=AcpAgent(command=["devin", "acp"]),
    grok=AcpAgent(command=["grok", "agent", "stdio"]),
)

TESTED_VERSIONS = frozendict(gemini="0.72.0", opencode="1.19.6")

# What agents call their run-everything mode. It only ever makes a chat count as wider.
_NO_PROMPTS_NAMES = ("yolo", "bypass", "dangerous")


def entry(name: str, settings: Settings) -> AcpAgent:
    ours, theirs = BUILT_IN.get(name, AcpAgent()), settings.acp.get(name, AcpAgent())
    changes = {field: value for field, value in asdict(theirs).items() if value is not None}
    return replace(ours, **changes | {"env": _merged(ours.env or {}, theirs.env or {})})


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {
        key: _merged(base[key], value)
        for key, value in over.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return {**base, **over, **both}


def _with_json(environ: Mapping[str, str], variable: str, values: Mapping[str, Any]) -> str:
    try:
        return json.dumps(_merged(dict(json.loads(environ.get(variable) or "{}")), values))
    except ValueError, TypeError:
        raise PeerhailError(
            "bad_config",
            f"peerhail adds to {variable}, which must hold a plain JSON object. "
            "Mend it, then run `peerhail down` and `peerhail up`.",
        ) from None


def matches(patterns: Mapping[str, str] | None, call: Mapping[str, Any]) -> bool:
    """Whether each field of a tool call, named by its dotted path, fits its pattern."""

    def fits(path: str, pattern: str) -> bool:
        value: Any = call
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return isinstance(value, str) and fnmatchcase(value, pattern)

    return bool(patterns and all(fits(*pair) for pair in patterns.items()))


class Agent(Struct, frozen=True):
    """An entry of the table, and where `connect` found its program."""

    name: str
    entry: AcpAgent
    places: Mapping[str, str] = {}

    @property
    def command(self) -> list[str]:
        if not self.entry.command:
            raise PeerhailError(
                "bad_config", f'[acp.{self.name}] in config.toml needs a line such as command = ["x", "acp"].'
            )
        program, *arguments = self.entry.command
        return [self.places.get(program, os.path.expanduser(program)), *arguments]

    @property
    def idle_s(self) -> float:
        return self.entry.idle_s or _IDLE_S

    def environment(self) -> dict[str, str]:
        environ = chat_environment()
        # A service's PATH is short, and a script's interpreter is usually installed beside it.
        folder, path = os.path.dirname(self.command[0]), environ.get("PATH", os.defpath)
        if folder and folder not in path.split(os.pathsep):
            environ["PATH"] = os.pathsep.join((folder, path))
        for variable, value in (self.entry.env or {}).items():
            environ[variable] = _with_json(environ, variable, value) if isinstance(value, dict) else value
        return environ

    async def invocation(self, folder: str, *, tools: bool) -> tuple[list[str], dict[str, str]]:
        """A chat's command and environment. ACP has no way to leave out the person's own MCP servers."""
        command, environ = self.command, self.environment()
        if self.name == "opencode":  # its modes are made from the person's settings for this folder
            added = await opencode.additions(command, environ, folder, tools=tools)
            environ[opencode.VARIABLE] = _with_json(environ, opencode.VARIABLE, added)
        return command if tools else [*command, *(self.entry.without_mcp or ())], environ

    def access(self, mode: str | None) -> Access:
        known = self.entry
        if mode and mode == known.read_only_mode:
            return NARROWEST
        level = known.level or Level.FULL
        if mode and mode in (known.prompts_mode, known.no_prompts_mode):
            return Access(level, skips_prompts=mode == known.no_prompts_mode)
        by_name = any(word in (mode or "").lower() for word in _NO_PROMPTS_NAMES)
        return Access(level, skips_prompts=by_name or known.other_modes_prompt is False)

    def modes_within(self, bound: Access, current: str | None, offered: list[str]) -> list[str | None]:
        """The widest first. Among equals, the one that the person's own settings gave the chat."""
        known = (self.entry.no_prompts_mode, self.entry.prompts_mode, self.entry.read_only_mode)
        modes = dict.fromkeys([current, *(mode for mode in known if mode in offered)])
        fitting = [mode for mode in modes if not self.access(mode).wider_than(bound)]
        return sorted(
            fitting, key=lambda mode: sum(self.access(other).wider_than(self.access(mode)) for other in modes)
        )

    def open_with(self, session: str, folder: str) -> str | None:
        if not (self.entry.resume and self.entry.command):
            return None
        arguments = [argument.replace("{session}", session) for argument in self.entry.resume]
        return f"cd {shlex.quote(folder)} && {shlex.join([self.entry.command[0], *arguments])}"
