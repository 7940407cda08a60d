"""Plays Claude Code's part for one chat: starts the plugin's pipe, and runs its hooks on each message.

Prints the chat's id, then a line for each message with what the hooks took. The agent knows a chat by its
process, so this is a program of its own.
"""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

PLUGIN = Path(sys.argv[1])
CLAUDE = PLUGIN.parents[1]
ID = str(uuid.uuid4())
TRANSCRIPT = CLAUDE / "projects" / "project" / f"{ID}.jsonl"
STARTED_MS = time.time() * 1000


def announce(status):
    entry = {"pid": os.getpid(), "sessionId": ID, "cwd": os.getcwd(), "startedAt": STARTED_MS}
    entry |= {"entrypoint": "cli", "status": status, "statusUpdatedAt": time.time() * 1000}
    (CLAUDE / "sessions" / f"{os.getpid()}.json").write_text(json.dumps(entry))


def hook(name, **details):
    (group,) = json.loads((PLUGIN / "hooks" / "hooks.json").read_text())["hooks"][name]
    (program,) = group["hooks"]
    event = {"hook_event_name": name, "session_id": ID, "transcript_path": str(TRANSCRIPT), **details}
    given = json.dumps(event | {"permission_mode": "default"}).encode()
    began = time.perf_counter()
    done = subprocess.run(
        [program["command"], *program["args"]], input=given, capture_output=True, check=True
    )
    assert b'"block"' not in done.stdout, done.stdout
    return (time.perf_counter() - began) * 1000


def take(text):
    announce("busy")
    prompt_ms = hook("UserPromptSubmit", prompt=text, prompt_id=str(uuid.uuid4()))
    asked = {"type": "user", "message": {"content": text}, "origin": {"kind": "peer"}}
    answered = {"type": "assistant", "message": {"content": "Noted.", "stop_reason": "end_turn"}}
    with TRANSCRIPT.open("a") as file:
        print(json.dumps(asked), json.dumps(answered), sep="\n", file=file)
    stop_ms = hook("Stop", last_assistant_message="Noted.")
    announce("idle")
    print(json.dumps({"text": text, "prompt": prompt_ms, "stop": stop_ms}), flush=True)


def main():
    for folder in (TRANSCRIPT.parent, CLAUDE / "sessions"):
        folder.mkdir(parents=True, exist_ok=True)
    TRANSCRIPT.touch()
    inbox = socket.create_server("inbox.sock", family=socket.AF_UNIX)
    os.environ.update(
        CLAUDE_PID=str(os.getpid()), CLAUDE_CODE_MESSAGING_SOCKET="inbox.sock", CLAUDE_CODE_MESSAGING_TOKEN=ID
    )
    announce("idle")
    hook("SessionStart")
    (server,) = json.loads((PLUGIN / ".mcp.json").read_text())["mcpServers"].values()
    with subprocess.Popen([server["command"], *server["args"]], stdin=subprocess.PIPE, stdout=sys.stderr):
        print(ID, flush=True)
        while True:
            with inbox.accept()[0] as connection, connection.makefile() as lines:
                *_, message = lines
            take(json.loads(message)["message"]["content"])


main()
