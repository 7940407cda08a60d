"""Starts a chat in Claude Code's background service, where it outlives the agent and a person can attach."""

import asyncio
import json
import re
import subprocess
from collections.abc import Mapping

from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Launch
from device_agent.harnesses.claude_code.installation import Installation, access_of
from device_agent.harnesses.claude_code.plugin import TOOLS
from device_agent.harnesses.processes import chat_environment
from device_agent.model import Access, Level
from device_agent.text import one_line

_RUN_S = 60.0
# Claude Code attaches the file that a first prompt names after an @, with no permission asked. It leaves
# quoted lines alone, so the message stays as written, but the label holds a title that a model may choose.
_MENTION = re.compile(r"(?<![A-Za-z0-9\\/])@")
# Left to itself, a background chat moves to a worktree of its own before it edits.
_SETTINGS = json.dumps({"worktree": {"bgIsolation": "none"}})
# From a chat that works alone: every way to other chats, and the questions that would wait for a person.
_WITHHELD = f"{TOOLS},SendMessage,ListAgents,ExitPlanMode,AskUserQuestion"


async def run(
    settings: Mapping[str, str], *arguments: str, folder: str | None = None, stdin: str = ""
) -> str:
    """What the program prints."""
    environment = chat_environment({})
    environment.pop("CLAUDE_CONFIG_DIR", None)
    if "variable" in settings:
        environment["CLAUDE_CONFIG_DIR"] = settings["variable"]
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            [settings["program"], *arguments],
            input=stdin,
            cwd=folder,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_RUN_S,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise PeerhailError("timeout", f"Claude Code did not answer in {_RUN_S:.0f} s.") from None
    except OSError as error:
        raise PeerhailError(
            "harness_failed",
            f"Cannot run {settings['program']}: {error.strerror}. Run `peerhail connect claude` again.",
        ) from None
    if done.returncode:
        raise PeerhailError(
            "harness_failed", f"Claude Code says: {one_line(done.stderr or done.stdout)[-500:]}"
        )
    return done.stdout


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


async def start(settings: Mapping[str, str], launch: Launch, mode: str | None) -> str:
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
    printed = await run(settings, "--bg", *arguments, folder=launch.folder, stdin=prompt)
    if not (job := re.search(r"claude attach ([0-9a-f]+)", printed)):
        raise PeerhailError("harness_failed", f"Claude Code named no new chat: {one_line(printed)[-500:]}")
    return job[1]
