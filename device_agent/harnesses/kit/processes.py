"""What adapters share in running programs: ours inside a harness, and a harness's from the agent."""

import asyncio
import os
import shutil
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from device_agent import launcher
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Check
from device_agent.harnesses.origin import MARKS
from device_agent.home import Home
from device_agent.text import one_line

SERVER = "peerhail"  # the name under which a chat is given our MCP server

_RUN_S = 120  # the first start of Codex's daemon copies the program, some 400 MB
_LAST_WORDS = 500

# What a chat puts in its children's environment, besides its marks. The agent may have been started by one,
# and a chat that inherited these would take itself for that chat's child.
_OF_A_CHAT = (
    "CLAUDE_CODE_CHILD_",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_LAUNCHED_BY_",
    "CLAUDE_CODE_MESSAGING_",
    "CLAUDE_CODE_PERSONS_",
    "CLAUDE_CODE_SESSION_",
    "CLAUDE_CODE_STARTER_",
    "CLAUDE_EFFORT",
    "CLAUDE_ENV_FILE",
    "CLAUDE_JOB_DIR",
    "CLAUDE_PLUGIN_",
    "CLAUDE_PROJECT_DIR",
    "CODEX_TOOL_CALL_ID",
)


def module_command(module: str, home: Home) -> list[str]:
    """Runs one of our modules whatever the chat's PATH, folder and environment are."""
    return [*launcher.command(home), "-P", "-m", module, "--home", home.path]


def pipe_command(home: Home) -> list[str]:
    """The MCP server, as a harness is to start it."""
    return module_command("device_agent.mcp.pipe", home)


def find(program: str, environ: Mapping[str, str]) -> str | None:
    return shutil.which(program, path=environ.get("PATH", ""))


def chat_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not (name in MARKS or name.startswith(_OF_A_CHAT))
    }


async def spawn(
    command: Sequence[str], environ: Mapping[str, str], folder: str | Path | None, **options: Any
) -> Process:
    try:
        return await asyncio.create_subprocess_exec(
            *command, env=environ, cwd=folder, start_new_session=True, **options
        )
    except OSError as error:
        where = f" in {folder}" if folder else ""
        raise PeerhailError(
            "harness_failed", f"Cannot run {command[0]}{where}: {error.strerror}. Run `peerhail doctor`."
        ) from None


async def run(
    command: Sequence[str], environ: Mapping[str, str], folder: str | Path | None = None, stdin: str = ""
) -> str:
    """What the program prints. Raises if it fails."""
    name = " ".join((Path(command[0]).name, *command[1:2]))
    # Not pipes: a quick program ends before we have written, and OpenCode writes no more than one holds.
    file = partial(tempfile.TemporaryFile, "w+", encoding="utf-8", errors="replace")
    with file() as given, file() as printed:
        given.write(stdin)
        given.seek(0)
        process = await spawn(command, environ, folder, stdin=given, stdout=printed, stderr=PIPE)
        try:
            async with asyncio.timeout(_RUN_S):
                _, errors = await process.communicate()
        except TimeoutError:
            raise PeerhailError("timeout", f"`{name}` did not end in {_RUN_S} s.") from None
        finally:
            if process.returncode is None:
                process.kill()
        printed.seek(0)
        output = printed.read().strip()
    if process.returncode:
        said = one_line(errors.decode(errors="replace") or output)[-_LAST_WORDS:]
        raise PeerhailError("harness_failed", f"`{name}` failed: {said or f'status {process.returncode}'}")
    return output


def version_check(harness: str, title: str, version: str, tested: str, install: str) -> Check:
    """`install` is the command that brings the tested version."""
    if version == tested:
        return Check(harness, True, f"{title} {version}, the version that peerhail was tested with.")
    finding = f"{title} is {version}, and peerhail was tested with {tested}. It may work all the same."
    return Check(harness, False, finding, f"If its chats misbehave, upgrade peerhail or run `{install}`.")
