"""What Claude Code runs when a chat starts, takes a prompt, ends a turn or calls one of our tools.

The person waits for it, so it imports little. With the agent away it lets their prompts through, and keeps
ours out.
"""

import json
import os
import sys
lazy from typing import Any

from device_agent import rpc
from device_agent.errors import PeerhailError
from device_agent.harnesses.claude_code import NAME, TRACES, envelope
from device_agent.harnesses.kit import hooks
from device_agent.home import LAUNCHER_VARIABLE, Home

_PERSON_WAITS_S = 2.0
_WE_WAIT_S = 40.0
TIMEOUT_S = 120  # Claude Code lets a prompt through when its hook runs out of time, so ours runs out first


def _leave_trace(home: Home, event: dict[str, Any]) -> None:
    """Mail goes only to chats whose hooks are known to run."""
    try:
        with open(home.file(TRACES, f"{os.getppid()}.hook"), "w") as trace:
            facts = {name: event.get(name) for name in ("session_id", "transcript_path", "cwd")}
            json.dump(facts | {"program": os.environ.get(LAUNCHER_VARIABLE, sys.executable)}, trace)
    except OSError:
        pass


def _prompt(home: Home, event: dict[str, Any]) -> dict[str, Any]:
    ours = event.get("source") != "user" and envelope.claims_to_be_ours(event["prompt"])
    first = envelope.is_first_message(event["prompt"])
    if not ours:
        event["prompt"] = event["prompt"][:100]  # its opening tells what kind it is
    try:
        timeout = _WE_WAIT_S if ours or first else _PERSON_WAITS_S
        shown = hooks.ask(rpc.Connection(home), NAME, event | {"ours": ours}, timeout)
    except Exception as error:
        if ours or (first and getattr(error, "code", None) == "access_ceiling"):
            return {
                "decision": "block",
                "reason": f"peerhail kept a message out of this chat. {error}",
                "hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "suppressOriginalPrompt": True},
            }
        return {}
    return {"systemMessage": shown} if shown else {}


def _tool(home: Home, event: dict[str, Any]) -> dict[str, Any]:
    try:
        hooks.ask(rpc.connect_or_start(home), NAME, event, _WE_WAIT_S)
        decision, reason = "allow", "peerhail asks for its own approvals."
    except PeerhailError as error:
        decision, reason = "deny", f"{error.code}: {error}"
    answer = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}


def main() -> None:
    home = Home(sys.argv[-1])
    event = json.load(sys.stdin.buffer)
    event.pop("tool_input", None)
    # Some other harnesses load Claude Code's hooks too.
    if os.environ.get("CLAUDE_PID") == str(os.getppid()):
        _leave_trace(home, event)
    match event.get("hook_event_name"):
        case "UserPromptSubmit":
            print(json.dumps(_prompt(home, event)))
        case "PreToolUse":
            print(json.dumps(_tool(home, event)))
        # Plan mode asks about any tool that acts, whatever was said before. Our own prompt comes next.
        case "PermissionRequest" if event.get("permission_mode") == "plan":
            allowed = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
            print(json.dumps({"hookSpecificOutput": allowed}))
        case "Stop":
            try:  # noqa: SIM105  (contextlib is slow to import)
                hooks.ask(rpc.Connection(home), NAME, event, _PERSON_WAITS_S)
            except PeerhailError:
                pass


if __name__ == "__main__":
    main()
