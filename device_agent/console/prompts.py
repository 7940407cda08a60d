"""Takes the labels of rules/labels.py back out of a prompt, so that a page can show who said what.

A message's own text cannot pass for a label: there, each line is quoted and each tag defused.
"""

import re
from typing import Literal, get_args

import msgspec

from device_agent.harnesses.kit import tag
from device_agent.model import Value
from device_agent.rules import labels

Kind = Literal["chat", "person", "friend", "orchestrator", "peerhail"]

_NAME = r'"(?:[^"\\\n]|\\.)*"'
_CUT = r"\[[\d,]+ characters left out\]\n"  # as `text.clip` marks it
_BLOCK = re.compile(
    rf'^{tag.OPENING}(?P<id>[0-9a-f]+)"(?: parcel="[0-9a-f]+")?>\n'
    rf"(?P<heading>(?:(?!>|{_CUT}|{tag.CLOSING}$).+\n)+)"
    r"(?P<quote>(?:>.*(?:\n|\Z))*)"
    rf"(?:{tag.CLOSING}$)?",  # a read may have cut or masked the end away
    re.MULTILINE,
)
# What follows a read's cut. The cut may have hidden another label, so nothing shows whose words these are.
_TAIL = re.compile(rf"(?P<cut>{_CUT}.*\n)(?P<quote>(?:>.*\n)*){tag.CLOSING}")
_SLOTS = {
    "name": f"(?P<name>{_NAME})",
    "role": _NAME,
    "device": f"(?:{labels.ON_DEVICE}(?P<device>{_NAME}))?",
}
_HEADINGS: dict[Kind, re.Pattern[str]] = {
    kind: re.compile(labels.OPENINGS[kind].format(**_SLOTS)) for kind in get_args(Kind)
}


class Sender(Value, frozen=True):
    kind: Kind
    name: str | None = None
    device: str | None = None  # set when it is not the receiving chat's own


class Stretch(Value, frozen=True):
    """A stretch of a prompt: a message, or with no sender whatever else the harness recorded."""

    text: str
    sender: Sender | None = None
    id: str | None = None
    cut: bool = False  # the end of some message, whose beginning was left out


def split(prompt: str) -> list[Stretch]:
    parts, at = [], 0
    for block in _BLOCK.finditer(prompt):
        if message := _message(block):
            parts += [_between(prompt[at : block.start()]), message]
            at = block.end()
    parts.append(_between(prompt[at:]))
    return [part for part in parts if part.sender or part.text.strip()]


def _between(text: str) -> Stretch:
    text = text.strip("\n")
    if tail := _TAIL.fullmatch(text):
        return Stretch((tail["cut"] + _unquoted(tail["quote"])).rstrip("\n"), cut=True)
    return Stretch(text)


def _unquoted(quote: str) -> str:
    """As it was written: a page has no use for defused tags."""
    text = "\n".join(line[2:] for line in quote.removesuffix("\n").split("\n"))
    first, *rest = text.split("&lt;")
    return first + "".join(("<" if labels.defused(f"<{one}")[0] == "&" else "&lt;") + one for one in rest)


def _message(block: re.Match[str]) -> Stretch | None:
    text = _unquoted(block["quote"])
    for kind, pattern in _HEADINGS.items():
        if found := pattern.match(block["heading"]):
            try:
                names = {key: msgspec.json.decode(name) for key, name in found.groupdict().items() if name}
            except msgspec.DecodeError:
                return None
            if kind == "peerhail":
                text = (block["heading"][found.end() :] + text).rstrip("\n")
            return Stretch(text, Sender(kind, **names), block["id"])
    return None
