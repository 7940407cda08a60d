"""Takes the labels of chats/labels.py back out of a prompt, so that a page can show who said what.

A message's own text cannot pass for a label: there, each line is quoted and each tag defused.
"""

import re
from typing import Literal

import msgspec

from device_agent.model import Value

Kind = Literal["chat", "person", "friend", "orchestrator", "peerhail"]

_NAME = r'"(?:[^"\\\n]|\\.)*"'
_BLOCK = re.compile(
    r'^<peerhail-message id="(?P<id>[0-9a-f]+)"(?: parcel="[0-9a-f]+")?>\n'
    r"(?P<heading>(?:(?!>|</peerhail-message>$).+\n)+)"
    r"(?P<quote>(?:>.*(?:\n|\Z))*)"
    r"(?:</peerhail-message>$)?",  # a read may have cut or masked the end away
    re.MULTILINE,
)
_DEVICE = rf"(?: on device (?P<device>{_NAME}))?"
_HEADINGS: dict[Kind, re.Pattern[str]] = {
    "chat": re.compile(rf"From chat (?P<name>{_NAME}){_DEVICE}"),
    "person": re.compile(rf"From the person, through peerhail{_DEVICE}"),
    "friend": re.compile(rf"A task from the person's friend (?P<name>{_NAME})"),
    "orchestrator": re.compile(rf"You are a {_NAME} agent for the orchestrator (?P<name>{_NAME})"),
    "peerhail": re.compile(r"From peerhail: "),
}


class Sender(Value, frozen=True):
    kind: Kind
    name: str | None = None
    device: str | None = None  # set when it is not the receiving chat's own


class Part(Value, frozen=True):
    """A stretch of a prompt: a message, or with no sender whatever else the harness recorded."""

    text: str
    sender: Sender | None = None
    id: str | None = None


def split(prompt: str) -> list[Part]:
    parts, at = [], 0
    for block in _BLOCK.finditer(prompt):
        if message := _message(block):
            parts += [Part(prompt[at : block.start()].strip("\n")), message]
            at = block.end()
    parts.append(Part(prompt[at:].strip("\n")))
    return [part for part in parts if part.sender or part.text.strip()]


def _message(block: re.Match[str]) -> Part | None:
    text = "\n".join(line[2:] for line in block["quote"].removesuffix("\n").split("\n"))
    for kind, pattern in _HEADINGS.items():
        if found := pattern.match(block["heading"]):
            try:
                names = {key: msgspec.json.decode(name) for key, name in found.groupdict().items() if name}
            except msgspec.DecodeError:
                return None
            if kind == "peerhail":
                text = (block["heading"][found.end() :] + text).rstrip("\n")
            return Part(text, Sender(kind, **names), block["id"])
    return None
