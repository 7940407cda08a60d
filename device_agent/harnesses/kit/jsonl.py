"""Harnesses' logs, with a JSON row a line, as they really are: huge, half written, rewritten and damaged."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeForm

import msgspec
from msgspec import Struct

from device_agent.harnesses.base import Past

LONGEST_ROW = 64 << 20
# How far a read goes back. A turn that began before this is shown without its prompt.
READ_BYTES = 32 << 20
_CHUNK = 1 << 16
_SCANS_KEPT = 256
_SEAM = 512
# An escape that is to stay, or else half of a surrogate pair, which JavaScript writes and UTF-8 cannot hold.
_ESCAPE = re.compile(r"(\\ud[89ab]..\\ud[c-f]..|\\\\)|\\ud[89a-f]..", re.IGNORECASE)


def decoder[T](row_type: TypeForm[T]) -> Callable[[bytes], T | None]:
    """It gives None for a row that is half written, or of another shape."""
    decode = msgspec.json.Decoder(row_type).decode

    def tolerant(line: bytes) -> T | None:
        try:
            try:
                return decode(line)
            except msgspec.ValidationError:
                raise
            except UnicodeDecodeError, msgspec.DecodeError:
                text = line.decode("utf-8-sig", "replace")
                return decode(_ESCAPE.sub(lambda escape: escape[1] or "\ufffd", text))
        except RecursionError, msgspec.DecodeError:
            return None

    return tolerant


def document[T](path: Path, shape: type[T]) -> T | None:
    """A file that is one JSON value. None if it is missing, half written or of another shape."""
    with suppress(OSError):
        return decoder(shape)(path.read_bytes())
    return None


def size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def lines(file: BinaryIO) -> Iterator[bytes]:
    """From where the file stands. A line that is too long for a row comes in pieces."""
    return iter(lambda: file.readline(LONGEST_ROW), b"")


def lines_backwards(file: BinaryIO, budget: int = READ_BYTES) -> Iterator[bytes]:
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


class Tail:
    """What is added to a log from now on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.start = self._at = size(path)

    def lines(self) -> list[bytes]:
        """The whole lines since the last call, as far as one read goes."""
        try:
            with self.path.open("rb") as file:
                data = os.pread(file.fileno(), min(READ_BYTES, max(0, size(self.path) - self._at)), self._at)
        except OSError:
            return []
        end = data.rfind(b"\n") + 1 or (len(data) if len(data) == READ_BYTES else 0)
        self._at += end
        return data[:end].split(b"\n")


class _Scanned(Struct, frozen=True):
    offset: int = 0
    seam: bytes = b""  # what lies just before the offset, by which a rewritten file is known
    folders: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()


class Scanner:
    """Reads whole logs for a chat's past, and of a log that it has seen only what was added. It blocks.

    `clues` gives the folders and the chats that one line names.
    """

    def __init__(self, clues: Callable[[bytes], tuple[Iterable[str | None], Iterable[str | None]]]) -> None:
        self._clues = clues
        self._scanned: dict[Path, _Scanned] = {}
        self._lock = threading.Lock()

    def past(self, paths: Iterable[Path]) -> Past:
        """A log that does not exist holds nothing to show."""
        folders, sources, whole = set[str](), set[str](), True
        for path in paths:
            try:
                scanned = self._scan(path)
            except OSError as error:
                whole &= isinstance(error, FileNotFoundError)
            else:
                folders |= scanned.folders
                sources |= scanned.sources
        return Past(frozenset(folders), frozenset(sources), whole)

    def _scan(self, path: Path) -> _Scanned:
        known = self._scanned.get(path, _Scanned())
        with path.open("rb") as file:
            file.seek(known.offset - len(known.seam))
            if file.read(len(known.seam)) != known.seam:
                known = _Scanned(file.seek(0))
            offset, seam, folders, sources = known.offset, known.seam, set(known.folders), set(known.sources)
            for line in lines(file):
                named, copied = self._clues(line)
                folders.update(folder for folder in named if folder and folder.startswith("/"))
                sources.update(filter(None, copied))
                if line.endswith(b"\n"):
                    offset, seam = file.tell(), line[-_SEAM:]
        scanned = _Scanned(offset, seam, frozenset(folders), frozenset(sources))
        with self._lock:
            self._scanned.pop(path, None)
            self._scanned[path] = scanned
            if len(self._scanned) > _SCANS_KEPT:
                del self._scanned[next(iter(self._scanned))]
        return scanned
