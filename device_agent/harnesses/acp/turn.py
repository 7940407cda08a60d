"""What one turn has said and touched so far. Command output, diffs and reasoning are never kept."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from device_agent.config import AcpAgent
from device_agent.harnesses.acp import wire
from device_agent.harnesses.acp.agents import matches
from device_agent.text import clip

# Well past what one read returns.
_REPLY_LENGTH = 100_000
_FILES = 1000

_CHANGING_KINDS = ("edit", "delete", "move")
_TOOL_UPDATES = ("tool_call", "tool_call_update")
# Only a model that was given the prompt brings these about.
_MODEL_UPDATES = ("agent_message_chunk", "agent_thought_chunk", "plan", *_TOOL_UPDATES)


class Tool(Struct):
    """A tool call that has not ended."""

    title: str | None  # as first announced
    sub_agent: bool
    kind: str | None = None
    paths: list[str] = []
    running: bool = False


class AcpTurn:
    def __init__(self, entry: AcpAgent, folder: str) -> None:
        self._entry = entry
        self._folder = Path(folder)
        self._earlier = ""
        self._saying = ""
        self._message: str | None = None
        self._files: dict[str, None] = {}
        self.tools: dict[str, Tool] = {}
        self.answered = False
        self.cut: str | None = None
        self.joined: dict[str, int] = {}

    @property
    def reply(self) -> str | None:
        """A chunk can end in half of a surrogate pair, and the next one begin with the other."""
        saying = self._saying.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return "\n\n".join(filter(None, (self._earlier, saying.strip()))) or None

    @property
    def files(self) -> list[str]:
        return list(self._files)

    @property
    def in_sub_agent(self) -> bool:
        return any(tool.sub_agent for tool in self.tools.values())

    def announced_mode(self, update: dict[str, Any]) -> str | None:
        """A model could write the same words to pass for narrower or wider than it is. But the mode is
        changed by a tool, and while one runs the model is silent."""
        notice = self._entry.mode_notice
        if not notice or update.get("sessionUpdate") != "agent_message_chunk":
            return None
        text = msgspec.convert(update, wire.Chunk).content.text
        believed = text.startswith(notice) and any(tool.running for tool in self.tools.values())
        return text.removeprefix(notice) if believed else None

    def take(self, update: dict[str, Any]) -> bool:
        """True when it was a step that is worth recording."""
        kind = update.get("sessionUpdate")
        self.answered |= kind in _MODEL_UPDATES
        if kind == "agent_message_chunk":
            self._say(msgspec.convert(update, wire.Chunk))
        elif kind in _TOOL_UPDATES:
            return self._use(update)
        return False

    def remark(self, text: str) -> None:
        """Adds our own word on how the turn ended."""
        self._pause()
        self._saying = f"[{text}]"

    def join(self, messages: list[str]) -> None:
        self.joined |= dict.fromkeys(messages, len(self.reply or ""))

    def decided(self, call: str, allowed: bool) -> None:
        if not allowed:
            self.tools.pop(call, None)
        elif tool := self.tools.get(call):
            tool.running = True

    def _say(self, chunk: wire.Chunk) -> None:
        if chunk.meta and chunk.meta.get("reset"):  # the model's answer broke off, and begins again
            self._saying = ""
        if chunk.message_id != self._message:
            self._pause()
            self._message = chunk.message_id
        self._saying += chunk.content.text
        if len(self._saying) > 2 * _REPLY_LENGTH:
            self._saying = clip(self._saying, _REPLY_LENGTH)

    def _pause(self) -> None:
        self._earlier, self._saying = clip(self.reply or "", _REPLY_LENGTH), ""

    def _use(self, update: dict[str, Any]) -> bool:
        call = msgspec.convert(update, wire.ToolCall)
        if new := call.tool_call_id not in self.tools:
            self._pause()
            self.tools[call.tool_call_id] = Tool(call.title, matches(self._entry.sub_agent_call, update))
        tool = self.tools[call.tool_call_id]
        tool.kind = call.kind or tool.kind
        tool.paths = call.paths or tool.paths
        tool.running |= call.status == "in_progress"
        if call.status not in ("completed", "failed"):
            return new
        del self.tools[call.tool_call_id]
        if call.status == "completed" and tool.kind in _CHANGING_KINDS:
            for path in map(self._folder.joinpath, tool.paths[: _FILES - len(self._files)]):
                inside = path.is_relative_to(self._folder)
                self._files[str(path.relative_to(self._folder) if inside else path)] = None
        return True
