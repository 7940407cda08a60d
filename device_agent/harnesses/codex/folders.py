"""Follows a folder of Codex's that may not exist yet, or may be removed and made again."""

import logging
from contextlib import suppress
from pathlib import Path

from device_agent.harnesses.watching import Callback, Cancel, on_change

log = logging.getLogger(__name__)


class FolderWatch:
    def __init__(self, folder: Path, changed: Callback) -> None:
        self._folder = folder
        self._changed = changed
        self._watched: tuple[Path, int] | None = None
        self._cancel: Cancel = lambda: None
        self._aim()

    def _nearest(self) -> tuple[Path, int] | None:
        for path in (self._folder, *self._folder.parents):
            with suppress(OSError):
                return path, path.stat().st_ctime_ns  # a new folder can have the old one's inode
        return None

    def _aim(self) -> None:
        """Looks again after each move, since the next folder down may have appeared meanwhile."""
        while (nearest := self._nearest()) and nearest != self._watched:
            self.close()
            self._watched = nearest
            try:
                self._cancel = on_change(nearest[0], self._woken)
            except OSError as error:
                log.warning("cannot watch %s: %s", nearest[0], error)

    def _woken(self) -> None:
        self._aim()
        if self._folder.exists():
            self._changed()

    def close(self) -> None:
        self._cancel()
        self._cancel = lambda: None
