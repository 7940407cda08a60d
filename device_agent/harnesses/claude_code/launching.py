"""Starts a chat in Claude Code's background service, where it outlives the agent and a person can attach."""

import json
import re

from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Launch
from device_agent.harnesses.claude_code.installation import Installation, access_of
from device_agent.model import Access, Level
from device_agent.text import one_line

# Claude Code attaches the file that a first prompt names after an @, with no permission asked. It leaves
# quoted lines alone, so the message stays as written, but the label holds a title that a model may choose.
_MENTION = re.compile(r"(?<![A-Za-z0-9\\/])@")
# Left to itself, a background chat moves to a worktree of its own before it edits.
_SETTINGS = json.dumps({"worktree": {"bgIsolation": "none"}})
# From a chat that works alone: all that MCP servers offer, every way to other chats, and the questions that
# would wait for a person. The servers still start, since ours also posts the person's mail.
_WITHHELD = (
    "mcp__*,ListMcpResourcesTool,ReadMcpResourceTool,ReadMcpResourceDirTool,"
    "SendMessage,ListAgents,ExitPlanMode,AskUserQuestion"
)


def mode_for(access: Access | None, forked: str | None, installation: Installation) -> str | None:
    """Several modes have full access and prompt. Of those, the one that the person would have had."""
    if access is None:
        return None
    if access.level is not Level.FULL:
        return "plan"
    if access.skips_prompts:
        return "bypassPermissions"
    usual = [*installation.values("permissions", "defaultMode"), "auto"][0]
    mode = next((mode for mode in (forked, usual) if access_of(mode) == access), "default")
    return "manual" if mode == "default" else mode


async def start(installation: Installation, launch: Launch, mode: str | None) -> str:
    """Returns the short id of the job. The prompt goes on stdin, where other users cannot see it."""
    options = {
        "settings": _SETTINGS,
        "permission-mode": mode,
        "name": launch.title and one_line(launch.title),
        "model": launch.model,
        "effort": launch.effort,
        "resume": launch.fork_of and launch.fork_of.id,
        "disallowedTools": None if launch.tools else _WITHHELD,
    }
    arguments = [f"--{name}={value}" for name, value in options.items() if value]
    arguments += ["--fork-session"] * bool(launch.fork_of)
    prompt = "\n".join(
        line if line.startswith("> ") else _MENTION.sub(r"\\@", line) for line in launch.prompt.split("\n")
    )
    printed = await installation.run("--bg", *arguments, folder=launch.folder, stdin=prompt)
    if not (job := re.search(r"claude attach ([0-9a-f]+)", printed)):
        raise PeerhailError("harness_failed", f"Claude Code named no new chat: {one_line(printed)[-500:]}")
    return job[1]
