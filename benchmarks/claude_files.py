"""Transcripts of the shape that Claude Code writes."""

import json
import uuid

from tests.device_agent.harnesses.claude_code import rows

LAST_REPLY = "That was the last turn."


def _turn(folder, number, reply):
    edit = rows.call(f"edit-{number}", "Edit", file_path=f"{folder}/module_{number}.py")
    turn = (
        rows.typed(f"Please mend test number {number}, and say what was wrong with it.", cwd=str(folder)),
        rows.said("I will look.", edit, id=f"look-{number}"),
        rows.result(f"edit-{number}", "a line of output\n" * 200),
        rows.said(reply, id=f"reply-{number}"),
    )
    return "".join(json.dumps(row) + "\n" for row in turn).encode()


def write_transcript(machine, size):
    """A chat of about that many bytes, in whole turns. The file's stem is the chat's id."""
    path = machine.folder / ".claude" / "projects" / "project" / f"{uuid.uuid4()}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    turn = _turn(machine.folder, 1, "The fixture closed its socket too early. " * 10)
    with path.open("wb") as file:
        file.writelines(turn for _ in range(size // len(turn)))
        file.write(_turn(machine.folder, 2, LAST_REPLY))
    return path
