"""What adapters share in running programs: ours inside a harness, and a harness's from the agent."""

import os
import sys
from collections.abc import Mapping

from device_agent.home import Home

# What a chat puts in its children's environment. The agent may have been started by one, and a chat that
# inherited these would take itself for that chat's child.
_OF_A_CHAT = (
    "AI_AGENT",
    "CLAUDECODE",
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
    "CLAUDE_PID",
    "CLAUDE_PLUGIN_",
    "CLAUDE_PROJECT_DIR",
    "CODEX_THREAD_ID",
    "CODEX_SANDBOX",
)


def module_command(module: str, home: Home) -> list[str]:
    """Runs one of our modules whatever the chat's PATH, folder and environment are."""
    return [sys.executable, "-P", "-m", module, "--home", home.path]


def pipe_command(home: Home) -> list[str]:
    """The MCP server, as a harness is to start it."""
    return module_command("device_agent.mcp.pipe", home)


def chat_environment(extra: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_OF_A_CHAT)} | dict(
        extra
    )
