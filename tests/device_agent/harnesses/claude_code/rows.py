"""Rows of the shape that Claude Code writes, and a Claude Code folder to hold them."""

import json
import os
from pathlib import Path

from tests.support.devices import scrubbed_environment


def typed(text, **more):
    message = {"role": "user", "content": text}
    return {"type": "user", "message": message, "origin": {"kind": "human"}, "entrypoint": "cli", **more}


def said(*blocks, id="msg", **more):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"type": "assistant", "message": {"id": id, "content": content}, **more}


def call(id, name, **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def result(id, text, **more):
    block = {"type": "tool_result", "tool_use_id": id, "content": text, **more}
    return {"type": "user", "message": {"content": [block]}, "toolUseResult": {"stdout": text}}


def joined(text):
    source = {"kind": "peer", "body": text}
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": text, "origin": source}}


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def environment(folder, version="2.1.358"):
    """With a stand-in for the program, which only tells its version."""
    program = Path(folder, "programs", "claude")
    program.parent.mkdir(parents=True, exist_ok=True)
    program.write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
    program.chmod(0o755)
    scrubbed = scrubbed_environment(folder)
    return scrubbed | {"PATH": f"{program.parent}{os.pathsep}{scrubbed['PATH']}"}
