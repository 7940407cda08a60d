"""Whether the private Redis's disk has room for more mail."""

import math
import os
from contextlib import suppress

from broker.errors import StoreError
from broker.settings import Settings
from broker.store.store import Store


class Disk:
    def __init__(self, settings: Settings) -> None:
        self._path = None if settings.redis_url else str(settings.directory)
        self._reserve = settings.disk_reserve

    def is_full(self) -> bool:
        return self._free() < self._reserve

    async def make_room(self, store: Store) -> None:
        """Delivered mail stays in Redis's log until that is rewritten, which Redis does only as it grows."""
        if self.is_full():
            (info,) = await store.info()
            # The new log must fit beside the old one, and be worth writing.
            room = min(self._free(), int(info.get("aof_current_size", 0)))
            if info.get("aof_rewrite_in_progress") == "0" and 2 * int(info["used_memory"]) < room:
                with suppress(StoreError):
                    await store.ask_all("BGREWRITEAOF")

    def _free(self) -> float:
        if self._path is None:
            return math.inf
        try:
            disk = os.statvfs(self._path)
        except OSError:  # The directory was deleted. Redis goes on with its open files.
            return math.inf
        return disk.f_bavail * disk.f_frsize
