"""Reads Claude Code's transcripts, from their end where that will do."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct

from device_agent.harnesses.claude_code.rows import SHELL_COMMAND, Row, clues, rows, typed
from device_agent.harnesses.kit import jsonl, speech, tag
from device_agent.harnesses.kit.jsonl import READ_BYTES, lines_backwards, size
from device_agent.model import Ending, Transcript, Turn

# Claude Code repeats a chat's title near the end of the file, so that a list need not read more.
_SUMMARY_BYTES = 256 << 10


class Summary(Struct, frozen=True, array_like=True):
    title: str | None
    folder: str | None
    entrypoint: str | None
    root: str | None = None  # the id of its first prompt, which a copy keeps
    names_source: bool = False  # it says which chat it is a copy of


class _Gathered(Struct):
    """One turn, from its end back."""

    parts: list[speech.Prompt | str] = []
    ending: str | None = None
    at: float | None = None
    had_output: bool = False  # of a command that Claude Code ran itself

    def add(self, row: Row, prompt: str | None) -> None:
        if self.ending is None:
            self.ending = row.ending if prompt is None else speech.UNFINISHED
            self.at = row.at
        self.had_output |= row.is_command_output
        if prompt is not None:
            self.parts.append(speech.Prompt(prompt))
        elif row.is_models:
            self.parts.append(row.text)

    def told(self) -> tuple[Turn, Ending]:
        return speech.told(reversed(self.parts), self.ending or None, self.at)


def _turns(backwards: Iterator[Row], files: dict[str, None]) -> Iterator[_Gathered]:
    """Latest first. `files` gains those that each turn changed."""
    turn, seen, succeeded = _Gathered(), set[str | None](), set[str]()
    opening: str | None = None  # the id of the prompt that began `turn`, which others may have come with
    for row in backwards:
        if row.uuid and row.uuid in seen:
            continue
        seen.add(row.uuid)
        prompt = row.prompt
        if opening and not (prompt and row.prompt_id == opening):
            if prompt is None and row.ending is None and not row.is_command_output:
                continue
            yield turn
            turn, opening = _Gathered(), None
        if prompt and row.is_command and not turn.parts and (turn.had_output or prompt == SHELL_COMMAND):
            turn = _Gathered()
            continue
        turn.add(row, prompt)
        for block in reversed(row.blocks):
            if block.type == "tool_result" and not block.is_error:
                succeeded.add(block.tool_use_id)
            elif block.id in succeeded and (file := block.changed_file):
                files.setdefault(file)
        if prompt is not None and row.type == "user" and not (opening := row.prompt_id):
            yield turn
            turn = _Gathered()
    if turn.parts:
        yield turn


def read(path: Path, count: int) -> Transcript:
    """A turn's prompt takes in what joined it on the way. Its reply is all that the model wrote."""
    files: dict[str, None] = {}
    with path.open("rb") as file:
        latest = islice(_turns(rows(lines_backwards(file)), files), count)
        told = [turn.told() for turn in latest][::-1]
    return Transcript([turn for turn, _ in told], list(reversed(files)), [ending for _, ending in told])


def summary(path: Path) -> Summary | None:
    """None when nothing was ever said in it."""
    title = command = folder = entrypoint = root = None
    spoken = names_source = False
    with path.open("rb") as file:
        patience = READ_BYTES  # a pasted picture makes one row as large as it is
        for line in jsonl.lines(file):
            names_source |= not {None, path.stem}.issuperset(clues(line)[1])
            for row in rows([line]):
                folder, entrypoint = folder or row.cwd, entrypoint or row.entrypoint
                if prompt := row.prompt:
                    root = root or row.uuid
                    if not row.is_command:
                        spoken, title = True, title or title_of(prompt)
                    elif prompt != SHELL_COMMAND:
                        command = title_of(prompt)
                elif row.is_models:
                    spoken, title, patience = True, title or command, 0 if title or command else patience
            if title:
                patience = min(patience, file.tell() + _SUMMARY_BYTES)
            if file.tell() > patience or (spoken and not title and file.tell() > _SUMMARY_BYTES + len(line)):
                break
        if not spoken:
            return None
        chosen = made = None
        for row in rows(line for line in lines_backwards(file, _SUMMARY_BYTES) if b'-title"' in line[:32]):
            chosen, made = row.custom_title, made or row.ai_title
            if chosen:
                break
    return Summary(chosen or made or title, folder, entrypoint, root, names_source)


def title_of(prompt: str) -> str | None:
    """Our labels, and Claude Code's own notes, make no title."""
    words = typed(prompt)
    is_note = words.startswith(("(The person ", tag.OPENING, "<cross-session-message", "<task-notification"))
    return None if is_note else speech.title_from(words) or None


def holds(path: Path, message: str, since: int | None) -> bool | None:
    """Whether a message entered the chat after the offset `since`. Without one, only the end is searched."""
    if not path.exists():
        return False
    budget = READ_BYTES if since is None else size(path) - since
    with path.open("rb") as file:
        # One byte more, to see that the first row is whole.
        lines = (line for line in lines_backwards(file, budget + 1) if message.encode() in line)
        if any(message in tag.messages_in(row.prompt or "") for row in rows(lines)):
            return True
    return False if since is not None or size(path) <= budget else None
