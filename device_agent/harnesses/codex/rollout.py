"""What only a thread's log tells: its last permissions, and where it has been.

The daemon tells permissions only to a subscriber, and a subscriber keeps a thread loaded. So this is how we
know them for an idle chat, and for one that runs outside the daemon.
"""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from device_agent.harnesses.codex.access import NO_SANDBOX, READ_ONLY, WORKSPACE, Permissions
from device_agent.harnesses.codex.wire import Policy
from device_agent.harnesses.kit import jsonl

_MARK = b'"approval_policy":'
_ROOT = {"type": "special", "value": {"kind": "root"}}


class _Rule(Struct):
    path: Any
    access: str


class _Files(Struct):
    type: str
    entries: list[_Rule] = []


class _Profile(Struct):
    type: str
    file_system: _Files | None = None

    @property
    def sandbox(self) -> str:
        if self.type != "managed" or not self.file_system or self.file_system.type != "restricted":
            return NO_SANDBOX
        writable = [rule.path for rule in self.file_system.entries if rule.access == "write"]
        return NO_SANDBOX if _ROOT in writable else WORKSPACE if writable else READ_ONLY


class _Settings(Struct):
    approval_policy: Policy
    permission_profile: _Profile
    approvals_reviewer: str = "user"


class _Context(Struct, tag="turn_context"):
    payload: _Settings


class _Applied(Struct, tag="thread_settings_applied"):
    thread_settings: _Settings


class _Event(Struct, tag="event_msg"):
    payload: _Applied


_decode_settings = jsonl.decoder(_Context | _Event)


def last_permissions(path: str | None) -> Permissions | None:
    """They are written at the start of each turn and at each change."""
    if not path:
        return None
    with suppress(OSError), open(path, "rb") as file:  # there is none before the first prompt
        for line in jsonl.lines_backwards(file):
            if _MARK in line and (row := _decode_settings(line)):
                found = row.payload.thread_settings if isinstance(row, _Event) else row.payload
                return Permissions(
                    found.permission_profile.sandbox, found.approval_policy, found.approvals_reviewer
                )
    return None


class _Located(Struct):
    cwd: str | None = None


class _Payload(Struct):
    cwd: str | None = None
    forked_from_id: str | None = None
    thread_settings: _Located | None = None
    item: _Located | None = None


class _Whereabouts(Struct):
    payload: _Payload


_decode_whereabouts = jsonl.decoder(_Whereabouts)


def clues(line: bytes) -> tuple[list[str | None], list[str | None]]:
    """The folders that a row's turn or command ran in, and the thread that this one was forked from."""
    if b'"cwd"' not in line or not (row := _decode_whereabouts(line)):
        return [], []
    folders = [
        one.cwd for one in (row.payload, row.payload.thread_settings, row.payload.item) if one and one.cwd
    ]
    paths = [unquote(urlsplit(one).path) if one.startswith("file:") else one for one in folders]
    return [*paths], [row.payload.forked_from_id]
