"""The chats that are not running. Each transcript is summed up once, and again only when it has changed."""

import asyncio
import os
import shlex
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from device_agent.harnesses.base import Chat, Host
from device_agent.harnesses.claude_code import transcripts
from device_agent.harnesses.claude_code.hook import NAME
from device_agent.harnesses.claude_code.installation import Installation, is_automation
from device_agent.harnesses.claude_code.transcripts import Summary
from device_agent.model import Ability, Status

UNTITLED = "Untitled chat"

_CAN = frozenset({Ability.MESSAGE, Ability.MID_TURN, Ability.FORK})


class Past(Struct, frozen=True, array_like=True):
    path: str
    modified: float
    summary: Summary | None


def resume_command(id: str, folder: str | None) -> str:
    return (f"cd {shlex.quote(folder)} && " if folder else "") + f"claude --resume {shlex.quote(id)}"


def _look(path: str, known: Past | None) -> Past | None:
    with suppress(OSError):
        modified = os.stat(path).st_mtime
        if known and (known.path, known.modified) == (path, modified):
            return known
        return Past(path, modified, transcripts.summary(Path(path)))
    return None


class History:
    def __init__(self, host: Host, installation: Installation) -> None:
        self._installation = installation
        self._past = host.shelf("claude past", Past)

    async def load(self) -> list[str]:
        found = await asyncio.to_thread(self._scan, dict(self._past))
        for id in self._past.keys() - found.keys():
            del self._past[id]
        self._past.update(found)
        return list(found)

    def _scan(self, known: dict[str, Past]) -> dict[str, Past]:
        paths = self._installation.projects.glob("*/*.jsonl")
        return {path.stem: past for path in paths if (past := _look(str(path), known.get(path.stem)))}

    def update(self, id: str, path: Path) -> None:
        if past := _look(str(path), self._past.get(id)):
            self._past[id] = past
        else:
            self._past.pop(id, None)

    def path(self, id: str) -> Path | None:
        return Path(self._past[id].path) if id in self._past else None

    def title(self, id: str) -> str | None:
        past = self._past.get(id)
        return past.summary.title if past and past.summary else None

    def chat(self, id: str) -> Chat | None:
        """Its access is unknown: it can be resumed in any mode."""
        if not (past := self._past.get(id)) or not past.summary:
            return None
        return Chat(
            id=id,
            harness=NAME,
            title=past.summary.title or UNTITLED,
            status=Status.CLOSED,
            last_activity=past.modified,
            folder=past.summary.folder,
            can=_CAN,
            automation=is_automation(past.summary.entrypoint),
            open_with=resume_command(id, past.summary.folder),
        )
