"""Whether the private Redis's disk has room for more mail."""

import os

from broker.settings import Settings


class Disk:
    def __init__(self, settings: Settings) -> None:
        self._path = None if settings.redis_url else str(settings.directory)
        self._reserve = settings.disk_reserve

    def is_full(self) -> bool:
        if self._path is None:
            return False
        try:
            disk = os.statvfs(self._path)
        except OSError:  # The directory was deleted. Redis goes on with its open files.
            return False
        return disk.f_bavail * disk.f_frsize < self._reserve
