"""Folders as the disk knows them, whatever they are called. All of this can block."""

import ctypes
import hashlib
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

from device_agent.text import legible

_REPLACEMENT = "\ufffd"


def on_disk(folder: str) -> Path:
    """JSON cannot carry a name that is not UTF-8, so such a folder is found again by what is left of it."""
    if _REPLACEMENT not in folder:
        return Path(folder)
    path = Path()
    for part in Path(folder).parts:
        alike = []
        if _REPLACEMENT in part:
            with suppress(OSError):
                alike = [name for name in os.listdir(path) if legible(name) == part]
        path /= alike[0] if len(alike) == 1 else part
    return path


def identity(folder: Path) -> int | None:
    """The same through a rename, a link, a second mount or another letter case. None if it does not exist.

    A removed folder's inode is soon used again, so the time of its birth goes with it.
    """
    try:
        found = folder.stat()
    except OSError, ValueError:
        return None
    facts = f"{found.st_ino} {_birth(folder, found) or found.st_dev}"
    return int.from_bytes(hashlib.blake2b(facts.encode(), digest_size=7).digest())


if sys.platform == "linux":
    # From linux/stat.h. Python has no statx where it was built against an old C library.
    _AT_FDCWD, _STATX_BTIME = -100, 0x800
    _STATX = struct.Struct("I76xqI164x")  # which fields are set, and the birth's seconds and nanoseconds
    _statx = getattr(ctypes.CDLL(None), "statx", None)

    def _birth(folder: Path, found: os.stat_result) -> object:
        answer = ctypes.create_string_buffer(_STATX.size)
        if not _statx or _statx(_AT_FDCWD, os.fsencode(folder), 0, _STATX_BTIME, answer):
            return None
        fields, *birth = _STATX.unpack(answer.raw)
        return birth if fields & _STATX_BTIME else None

else:

    def _birth(folder: Path, found: os.stat_result) -> object:
        return found.st_birthtime
