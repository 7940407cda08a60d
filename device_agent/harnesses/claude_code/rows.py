"""The rows of Claude Code's transcripts, in a format that is its own and has changed over its versions.

Only the kinds of row and block named here are read. Others hold command output, diffs and reasoning.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from msgspec import Struct

from device_agent.harnesses.kit import jsonl, speech, tag

SHELL_COMMAND = "(The person ran a shell command.)"

_INTERRUPTION = "[Request interrupted"
_SLASH_COMMAND = re.compile(
    r"<command-name>(.*?)</command-name>(?:.*<command-args>(.*)</command-args>)?", re.S
)
# What an editor, a hook or Claude Code itself puts beside the person's words.
_ASIDE = re.compile(r"^<(ide_\w+|system-reminder|user-prompt-submit-hook)>.*?</\1>\s*", re.S | re.M)
_NOT_PROMPTS = ("<bash-", "<local-command-", "<task-notification", _INTERRUPTION)
# Older versions name no source. What they write themselves is inside a tag of several words, or begins so.
_OWN_WORDS = re.compile(
    rf"(?!{tag.OPENING})<([a-z]+[-_][\w-]+)[^>]*>.*</\1>\s*\Z|This session is being continued from a previous"
    r"|Caveat: The messages below were generated",
    re.S,
)


class _Input(Struct):
    file_path: object = None
    notebook_path: object = None


class _Block(Struct):
    type: str = ""
    text: str | None = None
    id: str = ""
    name: str = ""
    input: _Input | str | list[object] | None = None
    tool_use_id: str = ""
    is_error: bool | None = None

    @property
    def changed_file(self) -> str | None:
        if self.name in ("Edit", "MultiEdit", "Write", "NotebookEdit") and isinstance(self.input, _Input):
            path = self.input.file_path or self.input.notebook_path
            return path if isinstance(path, str) else None
        return None


_Content = str | list[_Block | str] | None


class _Message(Struct):
    content: _Content = None
    model: str | None = None
    stop_reason: str | None = None


class _Source(Struct):
    kind: str
    body: str | None = None


class _Attachment(Struct, rename="camel"):
    type: str
    prompt: _Content = None
    origin: _Source | None = None


def _blocks(content: _Content) -> list[_Block]:
    parts = [content] if isinstance(content, str) else content or []
    return [_Block("text", part) if isinstance(part, str) else part for part in parts]


def _text(content: _Content) -> str:
    return "\n".join(block.text for block in _blocks(content) if block.type == "text" and block.text)


def typed(text: str) -> str:
    """The person's own words in a prompt."""
    return _ASIDE.sub("", text) if "</" in text else text


class Row(Struct, rename="camel"):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    prompt_id: str | None = None
    timestamp: object = None
    version: str | None = None
    message: _Message | None = None
    attachment: _Attachment | None = None
    origin: _Source | None = None
    row_source: str | None = None
    content: object = None
    is_meta: bool | None = None
    is_sidechain: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    prevent_continuation: bool | None = None
    cwd: str | None = None
    entrypoint: str | None = None
    custom_title: str | None = None
    ai_title: str | None = None

    @property
    def blocks(self) -> list[_Block]:
        return _blocks(self.message.content) if self.message else []

    @property
    def text(self) -> str:
        return _text(self.message.content) if self.message else ""

    @property
    def prompt(self) -> str | None:
        """What the person or another chat put into the model's context with this row."""
        if self.type == "attachment" and self.attachment and self.attachment.type == "queued_command":
            content, source = self.attachment.prompt, self.attachment.origin
        elif self.type == "user" and self.message and not self.is_compact_summary:
            content, source = self.message.content, self.origin
        else:
            return None
        if source and source.kind == "peer":
            return source.body or _text(content)
        text = typed(_text(content))
        if text.startswith("<bash-input>"):
            return SHELL_COMMAND
        if (source.kind != "human" if source else self.is_meta) or text.startswith(_NOT_PROMPTS):
            return None
        if text.startswith("<command-") and (command := _SLASH_COMMAND.search(text)):
            return " ".join(filter(None, command.groups()))
        kinds = {block.type for block in _blocks(content)}
        if not source and (self.row_source == "harness" or "tool_result" in kinds or _OWN_WORDS.match(text)):
            return None
        return text or (speech.ATTACHMENT if kinds & {"image", "document"} else None)

    @property
    def is_command(self) -> bool:
        """A prompt that Claude Code may deal with itself, and never show to the model."""
        return typed(self.text).startswith(("<command-", "<bash-input>"))

    @property
    def is_command_output(self) -> bool:
        return (self.text if self.type == "user" else self.notice).startswith("<local-command-std")

    @property
    def is_models(self) -> bool:
        """Claude Code writes errors and fillers as if the model had."""
        if self.type != "assistant" or not self.message:
            return False
        return self.message.model != "<synthetic>" and not self.is_api_error_message

    @property
    def notice(self) -> str:
        """What Claude Code told the person, and not the model."""
        return self.content if self.type == "system" and isinstance(self.content, str) else ""

    @property
    def at(self) -> float | None:
        with suppress(ValueError):
            return datetime.fromisoformat(str(self.timestamp)).timestamp()
        return None

    @property
    def ending(self) -> str | None:
        """Why a turn that ends with this row was cut short: empty if it was not, None if it does not say."""
        if self.is_api_error_message:
            return speech.failed(self.text)
        if self.subtype == "stop_hook_summary":  # it runs only when the model has finished
            return ""
        if self.type == "user":
            if self.text.startswith(_INTERRUPTION):
                return speech.INTERRUPTED
            return speech.UNFINISHED if any(block.type == "tool_result" for block in self.blocks) else None
        if not (self.is_models and self.message):
            return None
        reason = self.message.stop_reason
        if reason is None and (self.version or "") < "2.1":  # which left it out of a last row too
            reason = "end_turn" if self.text and all(one.type != "tool_use" for one in self.blocks) else None
        return "" if reason in ("end_turn", "stop_sequence", "refusal") else speech.UNFINISHED


_decode_row = jsonl.decoder(Row)


def rows(lines: Iterable[bytes]) -> Iterator[Row]:
    """Leaves out half-written rows, those of other shapes, and sub-agents'."""
    return (row for row in map(_decode_row, lines) if row and not row.is_sidechain)


class _Fork(Struct, rename="camel"):
    session_id: str | None = None


class _Whereabouts(Struct, rename="camel"):
    """A fork's rows get its own folder and id. Each version keeps the source's id in one of these."""

    cwd: str | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    forked_from: _Fork | None = None


_decode_whereabouts = jsonl.decoder(_Whereabouts)


def clues(line: bytes) -> tuple[list[str | None], list[str | None]]:
    """The folder that a row was written in, and the chats that it was written for."""
    if not (row := _decode_whereabouts(line)):
        return [], []
    return [row.cwd], [
        row.session_id,
        row.request_session_id,
        row.forked_from.session_id if row.forked_from else None,
    ]
