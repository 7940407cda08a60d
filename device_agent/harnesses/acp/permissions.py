"""An agent's permission request as the person reads it, and the answer as the agent reads it."""

import difflib
import json

import msgspec

from device_agent.config import AcpAgent
from device_agent.harnesses.acp import wire
from device_agent.harnesses.acp.agents import matches
from device_agent.text import clip

_DIFF_LENGTH = 4000

CANCELLED = {"outcome": {"outcome": "cancelled"}}


def is_for_peerhail(entry: AcpAgent, request: wire.Permission, first_title: str | None) -> bool:
    """Our tools ask the person themselves. A later title may be made of the model's arguments, so the one
    that the call was announced under must fit too."""
    call = request.tool_call
    return all(matches(entry.peerhail_call, one) for one in (call, call | {"title": first_title}))


def describe(request: wire.Permission) -> str:
    """A command is shown whole. Only a diff is cut."""
    call = msgspec.convert(request.tool_call, wire.ToolCall)
    title = call.title or "an unnamed tool"
    lines = [f"{call.kind}: {title}" if call.kind not in (None, "other") else title]
    if changes := [change for change in call.content or () if change.path]:
        lines += [clip(_diff(change), _DIFF_LENGTH) for change in changes]
    elif call.raw_input and call.raw_input != {"command": title}:
        lines.append(json.dumps(call.raw_input, ensure_ascii=False))
    else:
        lines += [path for path in call.paths if path not in title]
    return "\n".join(lines)


def _diff(change: wire.Diff) -> str:
    old, new = (change.old_text or "").splitlines(), (change.new_text or "").splitlines()
    return "\n".join([f"{change.path}", *list(difflib.unified_diff(old, new, lineterm=""))[3:]])


def answer(request: wire.Permission, allowed: bool) -> object:
    """Never "always": an approval is good once."""
    wanted = "allow_once" if allowed else "reject_once"
    chosen = next((option.option_id for option in request.options if option.kind == wanted), None)
    return CANCELLED if chosen is None else {"outcome": {"outcome": "selected", "optionId": chosen}}
