"""The two modes that peerhail adds to OpenCode. Both of its own, plan included, run commands unasked.

A mode's permission rules come after the person's, and the last one that matches wins. So ours are made from
theirs, which keeps denied whatever they deny.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from device_agent.errors import PeerhailError
from device_agent.harnesses import processes
from device_agent.harnesses.acp.wire import SERVER

VARIABLE = "OPENCODE_CONFIG_CONTENT"
ASK, READ_ONLY = "peerhail-ask", "peerhail-read-only"

_CHANGING = ("edit", "bash", "*_*")  # MCP tools are named SERVER_TOOL
_OUTWARD = ("webfetch", "websearch")  # an address or a query can carry off whatever the chat has read
_OURS = f"{SERVER}_"

Rule = str | dict[str, str]  # an action, or the actions by pattern
Rules = str | dict[str, Rule]  # an action, or the rules by tool


class _Mode(Struct):
    permission: Rules = {}


class _Config(Struct):
    permission: Rules = {}
    agent: dict[str, _Mode] = {}
    default_agent: str = "build"
    mcp: dict[str, Any] = {}


def _capped(rule: Rule, most: str) -> Rule:
    if isinstance(rule, str):
        return "deny" if rule == "deny" else most
    return {pattern: "deny" if action == "deny" else most for pattern, action in rule.items()}


def rules(theirs: Sequence[Rules], most: str) -> dict[str, Rule]:
    """Their rules over again, with the action `most` for whatever changes things and is not denied."""
    found: dict[str, Rule] = {}

    def add(tools: str, rule: Rule) -> None:
        while tools in found:  # a table holds a key once, and the order counts
            tools += "*"
        found[tools] = rule

    def for_all(rule: Rule) -> None:
        for tools in _CHANGING:
            add(tools, _capped(rule, most))
        for tools in _OUTWARD:
            add(tools, _capped(rule, "ask"))
        add(f"{_OURS}*", rule)

    for_all("allow")
    for layer in theirs:
        for tools, rule in ({"*": layer} if isinstance(layer, str) else layer).items():
            if tools == "*":
                add(tools, rule)
                for_all(rule)
            elif tools.startswith(_OURS):
                add(tools, rule)
            elif tools in _OUTWARD:
                add(tools, _capped(rule, "ask"))
            elif tools.isalpha() and tools not in _CHANGING:
                # A bare * would let in an MCP server whose name begins the same. " *" matches nothing too.
                add(f"{tools} *" if tools in found else tools, rule)
            else:
                add(tools, _capped(rule, most))
    # Sub-agents run under rules of their own, and OpenCode does not pass on their permission requests.
    add("task", "deny")
    return found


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
        return {"mode": "primary", "description": description, "permission": rules(theirs, most)}

    return {
        "agent": {
            ASK: mode("Asks before commands and edits.", "ask"),
            READ_ONLY: mode("Has no commands or edits.", "deny"),
        },
        "mcp": {} if tools else {name: {"enabled": False} for name in config.mcp},
    }
