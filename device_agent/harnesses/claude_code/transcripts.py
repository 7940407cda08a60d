"""Claude Code's transcripts: a JSON row a line, in a format that is its own and may change.

Only the kinds of row and block named here are read. Others hold command output, diffs and reasoning.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from device_agent.harnesses import tag
from device_agent.model import Transcript, Turn

_CHUNK = 1 << 16
# How far a read goes back. A turn that began before this is shown without its prompt.
READ_BYTES = 32 << 20
# Claude Code repeats a chat's title near the end of the file, so that a list need not read more.
_SUMMARY_BYTES = 256 << 10
_TITLE_LENGTH = 60

_EDITS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SLASH_COMMAND = re.compile(
    r"<command-name>(.*?)</command-name>(?:.*<command-args>(.*)</command-args>)?", re.S
)
_NOT_PROMPTS = ("<bash-", "<local-command-", "<task-notification", "[Request interrupted")


class _Input(Struct):
    file_path: object = None
    notebook_path: object = None


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: _Input | None = None
    tool_use_id: str = ""
    is_error: bool | None = None


class _Message(Struct):
    content: str | list[_Block] = ""
    id: str | None = None


class _Source(Struct):
    kind: str
    body: str | None = None


class _Attachment(Struct):
    type: str
    prompt: str | list[_Block] = ""
    origin: _Source | None = None


class Row(Struct, rename="camel"):
    type: str
    message: _Message | None = None
    attachment: _Attachment | None = None
    origin: _Source | None = None
    content: object = None
    is_meta: bool = False
    is_sidechain: bool = False
    is_compact_summary: bool = False
    prevent_continuation: bool = False
    cwd: str | None = None
    entrypoint: str | None = None
    custom_title: str | None = None
    ai_title: str | None = None

    @property
    def prompt(self) -> str | None:
        """What the person or another chat put into the model's context with this row."""
        if self.type == "attachment" and self.attachment and self.attachment.type == "queued_command":
            text, source = _text(self.attachment.prompt), self.attachment.origin
        elif self.type == "user" and self.message and not self.is_compact_summary:
            text, source = _text(self.message.content), self.origin
        else:
            return None
        if text.startswith("<bash-input>"):
            return "(The person ran a shell command.)"
        if source and source.kind == "peer":
            return source.body or text
        if source and source.kind == "human" and not text.startswith(_NOT_PROMPTS):
            command = _SLASH_COMMAND.search(text) if text.startswith("<command-") else None
            return " ".join(filter(None, command.groups())) if command else text
        # Older versions name no source. What they add themselves is marked, or is inside a tag.
        return None if source or self.is_meta or text.startswith(("<", *_NOT_PROMPTS)) else text or None

    @property
    def notice(self) -> str:
        """What Claude Code told the person, and not the model."""
        return self.content if self.type == "system" and isinstance(self.content, str) else ""

    @property
    def blocks(self) -> list[_Block]:
        return self.message.content if self.message and isinstance(self.message.content, list) else []


class Summary(Struct, frozen=True, array_like=True):
    title: str | None
    folder: str | None
    entrypoint: str | None


_decode = msgspec.json.Decoder(Row).decode


def _text(content: str | list[_Block]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block.text for block in content if block.type == "text")


def _rows(lines: Iterable[bytes]) -> Iterator[Row]:
    """Leaves out half-written rows, and those of other shapes."""
    for line in lines:
        try:
            row = _decode(line)
        except (ValueError, RecursionError, msgspec.DecodeError):
            continue
        if not row.is_sidechain:
            yield row


def _lines_backwards(file: BinaryIO, budget: int) -> Iterator[bytes]:
    position = file.seek(0, os.SEEK_END)
    floor = max(0, position - budget)
    ending: list[bytes] = []  # the pieces of a line whose start is not read yet, last first
    while position > floor:
        start = max(floor, position - _CHUNK)
        first, *rest = os.pread(file.fileno(), position - start, start).split(b"\n")
        if rest:
            yield rest.pop() + b"".join(reversed(ending))
            yield from reversed(rest)
            ending.clear()
        ending.append(first)
        position = start
    if not floor:
        yield b"".join(reversed(ending))


def read(path: Path, count: int) -> Transcript:
    """A turn's prompt takes in what joined it on the way. Its reply is the last that the model wrote."""
    turns: list[Turn] = []
    files: dict[str, None] = {}
    succeeded: set[str] = set()
    prompts: list[str] = []
    reply: list[str] = []
    reply_id = None

    def end_turn() -> None:
        turns.append(Turn("\n\n".join(reversed(prompts)), "\n\n".join(reversed(reply)) or None))
        prompts.clear()
        reply.clear()

    with path.open("rb") as file:
        for row in _rows(_lines_backwards(file, READ_BYTES)):
            if (prompt := row.prompt) is not None:
                prompts.append(prompt)
                if row.type == "user":
                    end_turn()
                if len(turns) == count:
                    break
            elif row.type == "user":
                succeeded.update(block.tool_use_id for block in row.blocks if not block.is_error)
            elif row.type == "assistant" and row.message:
                if (text := _text(row.message.content)) and (not reply or row.message.id == reply_id):
                    reply.append(text)
                    reply_id = row.message.id
                for block in reversed(row.blocks):
                    if block.name in _EDITS and block.id in succeeded and block.input:
                        files.setdefault(str(block.input.file_path or block.input.notebook_path))
    if prompts or reply:
        end_turn()
    return Transcript(turns[::-1], list(reversed(files)))


def summary(path: Path) -> Summary | None:
    """None when nothing was ever said in it."""
    chosen = made = prompt = folder = entrypoint = None
    with path.open("rb") as file:
        for row in _rows(file.read(_SUMMARY_BYTES).split(b"\n")):
            folder, entrypoint, prompt = folder or row.cwd, entrypoint or row.entrypoint, row.prompt
            if prompt:
                break
        if not prompt and file.tell() < _SUMMARY_BYTES:
            return None
        titles = (line for line in _lines_backwards(file, _SUMMARY_BYTES) if b'-title"' in line[:32])
        for row in _rows(titles):
            chosen, made = row.custom_title, made or row.ai_title
            if chosen:
                break
    return Summary(chosen or made or title_of(prompt), folder, entrypoint)


def title_of(prompt: str | None) -> str | None:
    """Our labels and other tags make no title. A word that the cut would split is left out, since half a
    secret is no longer masked."""
    if not prompt or prompt.startswith("<"):
        return None
    words = " ".join(prompt[: 10 * _TITLE_LENGTH].split())
    return words if len(words) <= _TITLE_LENGTH else words[: _TITLE_LENGTH + 1].rpartition(" ")[0] or None


def size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def rows_after(path: Path, offset: int) -> tuple[list[Row], int]:
    """The whole rows from `offset` on, as far as one read goes, and where the next begins."""
    try:
        with path.open("rb") as file:
            data = os.pread(file.fileno(), min(READ_BYTES, max(0, size(path) - offset)), offset)
    except OSError:
        return [], offset
    end = data.rfind(b"\n") + 1 or (len(data) if len(data) == READ_BYTES else 0)
    return list(_rows(data[:end].split(b"\n"))), offset + end


def holds(path: Path, message: str, since: int | None) -> bool | None:
    """Whether a message entered the chat after the offset `since`. Without one, only the end is searched."""
    if not path.exists():
        return False
    label = tag.opening_of(message)
    budget = READ_BYTES if since is None else size(path) - since
    with path.open("rb") as file:
        # One byte more, to see that the first row is whole.
        lines = (line for line in _lines_backwards(file, budget + 1) if message.encode() in line)
        if any(line.startswith(label) for row in _rows(lines) for line in (row.prompt or "").split("\n")):
            return True
    return False if since is not None or size(path) <= budget else None
