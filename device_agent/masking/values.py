"""Reads the value that begins at some point of a text: in quotes, or bare."""

from typing import NamedTuple

from device_agent.masking.literals import MASK, is_scrambled
from device_agent.masking.window import regex, run_end

# A longer value is judged by its beginning, so that a refused one costs little.
_JUDGED = 200

_OPENING = r"""(?:[bruBRULN@]|br|rb)? (?P<quote>"{3}|'{3}|\\{0,7}["']|`|&quot;|[“‘])"""
_CLOSING = {"“": "”", "‘": "’"}

_BARE = r"""(?: [^\s"'`\\<&;,|”’%] | %(?!26\w+%3[dD]|22) | \\(?![nrt"'\\\s]|$)
    | <(?![/a-z]) | '(?=\w+(?:\s|$))
    # A separator is part of a password unless the next field or command follows.
    | [&;,|](?![\s&|"'`\\]|$|amp;|[\w.-]{1,30}(?:[ ]\w{1,20}){0,2}[=:]) )*+"""


class Value(NamedTuple):
    start: int
    text: str
    quoted: bool
    # How it goes on, if `text` is only its beginning.
    rest: str | None = None

    def end(self, text: str) -> int:
        end = self.start + len(self.text)
        return run_end(text, end, self.rest) if self.rest else end


def read(text: str, at: int) -> Value | None:
    if opening := regex(_OPENING).match(text, at, at + 16):
        at = opening.end()
        closing = _CLOSING.get(opening["quote"], opening["quote"])
        inside = _inside(closing)
        value = _run(text, at, inside)
        if closing == "`" and " " in value and text[at - 2] == "=":
            return None  # a command for the shell
        if text.startswith(closing, at + len(value)):
            return Value(at, value, True)
        if len(value) >= _JUDGED - 8:
            return Value(at, value, True, inside)
        # Either the text was cut short, or the quote closed a string and what follows is code.
        if not regex(r"[\w+/=.!@\#$-]{8,}").fullmatch(value):
            return None
    if text.startswith(MASK, at):
        return None
    if is_scrambled(word := _run(text, at, r"""[^\s"'`]*""")):
        return Value(at, word, False, _BARE if len(word) == _JUDGED else None)
    value = _run(text, at, _BARE)
    if len(value) >= _JUDGED - 8:
        return Value(at, value, False, _BARE)
    value = _trimmed(value)
    return Value(at, value, False) if value else None


def _run(text: str, at: int, run: str) -> str:
    found = regex(run).match(text, at, at + _JUDGED)
    return found[0] if found else ""


def _inside(closing: str) -> str:
    if len(closing) == 1:
        return rf"(?:[^{closing}\\\n]++|\\.|''(?=\w))*+"
    closing = closing.replace("\\", r"\\")
    return rf"(?:\\{{3}}{closing}|(?!{closing}).)*+"


def _trimmed(value: str) -> str:
    """Without the punctuation of the sentence or the brackets that it stands in."""
    if value.endswith("...") and len(value) < 19:
        return value
    value = value.rstrip(".,;:").removesuffix("**")
    for opening, closing in ("()", "{}", "[]", "<>", "()"):
        if opening not in value:
            value = value.rstrip(closing)
    return value
