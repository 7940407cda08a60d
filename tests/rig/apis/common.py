"""What the model APIs share."""

import json
import re
import uuid
from dataclasses import dataclass, field
from typing import Any

from tests.rig.request import Request
from tests.rig.steps import Mcp, Tool


class ScriptError(Exception):
    """The script asks for something that this chat cannot do."""


class Detour(Tool):
    """A call that must come first, after which the step is tried again."""


@dataclass
class Answer:
    """One response of the model. Without a call, it ends the turn."""

    thought: str = ""
    text: str = ""
    call: Tool | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:20])


def text_of(content: Any) -> str:
    """The text of a string, or of a list of content blocks."""
    if isinstance(content, list):
        return "\n".join(block.get("text") or json.dumps(block) for block in content)
    return content or ""


def offered(request: Request, pattern: str) -> str:
    for name in request.tools:
        if re.fullmatch(pattern, name):
            return name
    raise ScriptError(f"No tool matches {pattern!r}. The harness offers: {', '.join(request.tools)}.")


def offered_mcp(request: Request, action: Mcp) -> str:
    return offered(request, rf"(.*_)?{re.escape(action.server)}[_.]+{re.escape(action.tool)}")
