"""The two modes that peerhail adds to OpenCode. Both of its own, plan included, run commands unasked.

A mode's permission rules come after the person's, and the last one that matches wins. So ours are made from
theirs, which keeps denied whatever they deny.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import Struct

from device_agent.errors import PeerhailError
from device_agent.harnesses.kit import processes
from device_agent.harnesses.kit.processes import SERVER

VARIABLE = "OPENCODE_CONFIG_CONTENT"
ASK, READ_ONLY = "peerhail-ask", "peerhail-read-only"

Rule = str | dict[str, str]  # an action, or the actions by pattern
Rules = str | dict[str, Rule]  # an action, or the rules by tool

_ACTIONS = ("deny", "ask", "allow")
# Not "task": sub-agents run under rules of their own, and their permission requests are not passed on.
_READING = ("read", "glob", "grep", "list", "lsp", "skill", "todowrite", "invalid")
_OUTWARD = ("webfetch", "websearch")  # an address or a query can carry off whatever the chat has read
_CHANGING = ("edit", "bash", "external_directory", "doom_loop")
_WITHOUT_PATTERNS = ("todowrite", "doom_loop", *_OUTWARD)  # OpenCode takes only a bare action for these
_DEFAULTS: Rules = {"*": "allow", "read": {"*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"}}
_UNNAMEABLE = re.compile(r"[^a-zA-Z0-9_-]")


class _Mode(Struct):
    permission: Rules = {}


class _Config(Struct):
    permission: Rules = {}
    agent: dict[str, _Mode] = {}
    default_agent: str = "build"
    mcp: dict[str, Any] = {}


def _entries(layers: Sequence[Rules]) -> Iterator[tuple[str, str, str]]:
    """Each rule in order, as the tools that it is for, the pattern for their argument, and the action."""
    for layer in (_DEFAULTS, *layers):
        for tools, rule in ({"*": layer} if isinstance(layer, str) else layer).items():
            for pattern, action in ({"*": rule} if isinstance(rule, str) else rule).items():
                yield tools, pattern, action


def _put_last(table: dict[str, str], key: str, action: str, most: str = "allow") -> None:
    table.pop(key, None)
    table[key] = min(action, most, key=_ACTIONS.index)


def rules(theirs: Sequence[Rules], servers: Iterable[str], most: str) -> dict[str, Rule]:
    """Their rules over again, with at `most` that action for whatever changes things, and no other tool.

    A custom tool, or a plugin's, runs unasked even where a rule says "ask", so it can only be denied.
    """
    limits = (
        dict.fromkeys(_READING, "allow") | dict.fromkeys(_OUTWARD, "ask") | dict.fromkeys(_CHANGING, most)
    )
    built_in: dict[str, dict[str, str]] = {tool: {} for tool in limits}
    # An MCP tool is named SERVER_TOOL, and is asked about with "*" for its argument.
    prefixes = {f"{_UNNAMEABLE.sub('_', server)}_": most for server in servers} | {f"{SERVER}_": "allow"}
    served = {"*": "deny"}
    for tools, pattern, action in _entries(theirs):
        for tool, limit in limits.items():
            if fnmatchcase(tool, tools):
                if pattern == "*":
                    built_in[tool].clear()
                _put_last(built_in[tool], pattern, action, limit)
        if not fnmatchcase("*", pattern):
            continue
        if action == "deny":
            _put_last(served, tools, action)
        for prefix, limit in sorted(prefixes.items()):
            if tools.startswith(prefix):
                _put_last(served, tools, action, limit)
            elif tools.endswith("*") and fnmatchcase(prefix, tools):
                _put_last(served, f"{prefix}*", action, limit)
    plain = {tool: min(built_in[tool].values(), key=_ACTIONS.index) for tool in _WITHOUT_PATTERNS}
    return {tools: action for tools, action in served.items() if tools not in built_in} | built_in | plain


async def additions(
    command: list[str], environ: Mapping[str, str], folder: str, *, tools: bool
) -> dict[str, Any]:
    """To merge into `VARIABLE`. Only OpenCode knows what the layers of its settings come to in a folder."""
    program = command[: command.index("acp")] if "acp" in command else command[:1]
    printed = await processes.run([*program, "debug", "config"], {**environ, "PWD": folder}, folder)
    try:
        config = msgspec.json.decode(printed, type=_Config)
    except msgspec.DecodeError as error:
        raise PeerhailError(
            "harness_failed", f"Cannot read what `opencode debug config` prints: {error}."
        ) from None
    theirs = config.permission, config.agent.get(config.default_agent, _Mode()).permission

    def mode(description: str, most: str) -> dict[str, object]:
        return {"mode": "primary", "description": description, "permission": rules(theirs, config.mcp, most)}

    return {
        "agent": {
            ASK: mode("Asks before commands and edits.", "ask"),
            READ_ONLY: mode("Has no commands or edits.", "deny"),
        },
        "mcp": {} if tools else {name: {"enabled": False} for name in config.mcp},
    }
