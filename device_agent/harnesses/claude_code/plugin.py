"""The plugin's files. Claude Code loads a plugin from its skills folder with no setting changed."""

import json
from importlib.resources import files

from broker.protocol.version import __version__
from device_agent.harnesses.claude_code import TRACES, envelope, hook
from device_agent.harnesses.kit.processes import module_command
from device_agent.home import Home

NAME = "peerhail"
TOOLS = f"mcp__plugin_{NAME}_{NAME}"


def _program(module: str, home: Home) -> dict[str, object]:
    """With `args` no shell is involved, so no path needs quoting."""
    command, *arguments = module_command(f"{__package__}.{module}", home)
    return {"command": command, "args": arguments}


def contents(home: Home) -> dict[str, str]:
    """By path in the plugin's folder."""
    run: dict[str, object] = {
        "hooks": [{"type": "command", **_program("hook", home), "timeout": hook.TIMEOUT_S}]
    }
    hooks = {event: [run] for event in ("SessionStart", "UserPromptSubmit", "Stop")}
    hooks |= {event: [{"matcher": f"^{TOOLS}__.*", **run}] for event in ("PreToolUse", "PermissionRequest")}
    documents = {
        ".claude-plugin/plugin.json": {
            "name": NAME,
            "version": __version__,
            "description": "Lets this chat list, read, message and wait for your other chats.",
        },
        ".mcp.json": {"mcpServers": {NAME: _program("pipe", home)}},
        "hooks/hooks.json": {"modules": ["./mod.js"], "hooks": hooks},
    }
    constants = {
        "AWAIT_STOP": module_command(f"{__package__}.orders", home),
        "SENDER": envelope.SENDER,
        "TRACES": home.file(TRACES),
    }
    return {
        **{path: json.dumps(document, indent=2) + "\n" for path, document in documents.items()},
        "hooks/mod.js": files(__package__).joinpath("mod.js").read_text("utf-8"),
        "hooks/paths.js": "".join(
            f"export const {name} = {json.dumps(value)};\n" for name, value in constants.items()
        ),
    }
