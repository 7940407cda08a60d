"""The chats that are not running. Each transcript is summed up once, and again only when it has changed."""

import asyncio
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from msgspec import Struct

from device_agent.harnesses.base import Chat, Host
from device_agent.harnesses.claude_code import NAME, transcripts
from device_agent.harnesses.claude_code.installation import Installation, is_automation
from device_agent.harnesses.claude_code.transcripts import Summary
from device_agent.model import Ability, Status
from device_agent.text import legible

UNTITLED = "Untitled chat"

_CAN = frozenset({Ability.MESSAGE, Ability.MID_TURN, Ability.FORK})


class _Stored(Struct, frozen=True, array_like=True):
    """One file."""

    path: str
    modified: float
    size: int
    summary: Summary | None


def resume_command(id: str, folder: str | None) -> str:
    return (f"cd {shlex.quote(folder)} && " if folder else "") + f"claude --resume {shlex.quote(id)}"


def _look(paths: Iterable[Path], known: Sequence[_Stored]) -> list[_Stored]:
    """The one to read comes first. A project that was moved or copied leaves several, and some are stubs."""
    found = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            now = str(path), status.st_mtime, status.st_size
            same = next((one for one in known if (one.path, one.modified, one.size) == now), None)
            if S_ISREG(status.st_mode) and legible(str(path)) == str(path):
                found.append(same or _Stored(*now, transcripts.summary(path)))
    return sorted(found, key=lambda one: (bool(one.summary), one.modified, one.size), reverse=True)


class History:
    def __init__(self, host: Host, installation: Installation) -> None:
        self._installation = installation
        self._stored = host.shelf("claude transcripts", list[_Stored])
        self._by_root: defaultdict[str, set[str]] = defaultdict(set)

    async def load(self) -> list[str]:
        found = await asyncio.to_thread(self._scan, dict(self._stored))
        for id in self._stored.keys() - found.keys():
            del self._stored[id]
        for id, files in found.items():
            self._keep(id, files)
        return list(found)

    def _scan(self, known: dict[str, list[_Stored]]) -> dict[str, list[_Stored]]:
        paths = defaultdict(list)
        for path in self._installation.projects.glob("*/*.jsonl"):
            paths[path.stem].append(path)
        return {id: files for id, own in paths.items() if (files := _look(own, known.get(id, ())))}

    def _keep(self, id: str, files: list[_Stored]) -> None:
        self._stored[id] = files
        if (summary := files[0].summary) and summary.root and not summary.names_source:
            self._by_root[summary.root].add(id)

    def update(self, id: str, path: Path) -> None:
        if files := _look({path, *self._installation.transcripts(id)}, self._stored.get(id, ())):
            self._keep(id, files)
        else:
            self._stored.pop(id, None)

    def paths(self, id: str) -> list[Path]:
        return [Path(one.path) for one in self._stored.get(id, ())]

    def _summary(self, id: str) -> Summary | None:
        return files[0].summary if (files := self._stored.get(id)) else None

    def title(self, id: str) -> str | None:
        return summary.title if (summary := self._summary(id)) else None

    def titled(self, title: str) -> set[str]:
        return {id for id in self._stored if self.title(id) == title}

    def kin(self, id: str) -> set[str]:
        """Chats with the same first prompt, where nothing says which is the copy: any may be."""
        summary = self._summary(id)
        if not summary or not summary.root or summary.names_source:
            return set()
        return self._by_root[summary.root] - {id}

    def chat(self, id: str) -> Chat | None:
        """Its access is unknown: it can be resumed in any mode."""
        if not (summary := self._summary(id)):
            return None
        modified = self._stored[id][0].modified
        return Chat(
            id=id,
            harness=NAME,
            title=summary.title or UNTITLED,
            status=Status.CLOSED,
            last_activity=modified,
            revision=modified,
            folder=summary.folder,
            can=_CAN,
            automation=is_automation(summary.entrypoint),
            open_with=resume_command(id, summary.folder),
        )
