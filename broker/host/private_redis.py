"""The Redis that `serve` runs for itself: on a Unix socket, with every write synced before it is answered."""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from typing import IO

lazy import psutil

from broker import defaults
from broker.errors import BrokerError, NoRedisServer
from broker.host.children import Child, Process
from broker.host.directory import try_lock
from broker.settings import Settings

SERVERS = ("redis-server", "valkey-server")


def find_server() -> str | None:
    return next(filter(None, map(shutil.which, SERVERS)), None)


class PrivateRedis:
    def __init__(self, settings: Settings) -> None:
        program = find_server()
        if not program:
            raise NoRedisServer(
                "no Redis server is installed (redis-server or valkey-server); run `peerhail-broker setup`"
            )
        self._program = os.path.abspath(program)
        self._settings = settings
        self._socket = settings.private_socket
        self._folder = self._socket.parent
        self._log = self._folder / "redis.log"
        self.child = Child("redis", self._launch)

    def failure(self) -> BrokerError:
        lines = self._log.read_text(errors="replace").strip().splitlines() or ["it said nothing"]
        return BrokerError(f"the private Redis did not start: {lines[-1]} (see {self._log})")

    def _launch(self) -> Process:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Paths are relative to the folder, so its length and its spaces do not matter.
        options = {
            "port": "0",
            "unixsocket": self._socket.name,
            "unixsocketperm": "600",
            "pidfile": "redis.pid",
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            "maxmemory": str(self._settings.redis_memory),
            "maxmemory-policy": "noeviction",
            "loglevel": "warning",
        }
        command = [self._program, *(word for name, value in options.items() for word in (f"--{name}", value))]
        # Redis inherits this lock, so it is held for as long as any Redis can write to these files.
        with (self._folder / "redis.lock").open("ab") as lock, self._log.open("ab") as log:
            self._evict_orphan(lock)
            return subprocess.Popen(
                command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                umask=0o077,
            )

    def _evict_orphan(self, lock: IO[bytes]) -> None:
        """Ends the Redis of a `serve` that was killed. All that it ever acknowledged is on disk."""
        deadline = time.monotonic() + defaults.STOP_S
        while not try_lock(lock):
            if time.monotonic() > deadline:
                raise BrokerError(f"another process still uses {self._folder}; stop it and try again")
            for process in psutil.process_iter():
                with suppress(psutil.Error, OSError):
                    if process.name() in SERVERS and self._folder.samefile(process.cwd()):
                        process.kill()
            time.sleep(0.02)
