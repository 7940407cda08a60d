"""The broker's data directory: its lock, its secrets, and the file that says where it listens."""

import fcntl
import json
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from broker.errors import BrokerError
from broker.protocol.origin import Endpoint

# Whoever asks whether a broker runs here takes the lock for an instant.
_LOCK_PATIENCE_S = 0.5


def try_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Directory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._endpoint = path / "endpoint.json"

    def create(self) -> None:
        # The parent may be the device's home, which is private too.
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """One `serve` at a time. Children do not inherit the lock, so it ends with this process."""
        self.create()
        with (self.path / "serve.lock").open("ab") as lock:
            deadline = time.monotonic() + _LOCK_PATIENCE_S
            while not try_lock(lock):
                if time.monotonic() > deadline:
                    raise BrokerError(
                        f"another broker is serving {self.path}; stop it, or give this one its own --data"
                    )
                time.sleep(0.02)
            self._endpoint.unlink(missing_ok=True)
            try:
                yield
            finally:
                self._endpoint.unlink(missing_ok=True)

    def write(self, name: str, content: bytes, *, replace: bool = True) -> Path:
        """Atomic, durable, and readable by this user only."""
        self.create()
        handle, draft = tempfile.mkstemp(dir=self.path, prefix=f".{name}.")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(handle)
            with suppress(FileExistsError):
                (os.replace if replace else os.link)(draft, self.path / name)
        finally:
            Path(draft).unlink(missing_ok=True)
        return self.path / name

    def keep(self, name: str, make: Callable[[], bytes]) -> bytes:
        """The file's content, made on first use. Of two processes that race, both get the winner's."""
        if not (self.path / name).exists():
            self.write(name, make(), replace=False)
        return (self.path / name).read_bytes()

    def secret(self, name: str) -> str:
        """Text, so that it can move to an environment variable when the broker moves."""
        secret = (
            self.keep(name, lambda: f"{secrets.token_hex(32)}\n".encode()).decode(errors="replace").strip()
        )
        if len(secret) < 32:
            raise BrokerError(f"{self.path / name} is damaged; restore it from a backup, or delete it")
        return secret

    def publish(self, endpoint: Endpoint, local_url: str) -> None:
        pin = endpoint.pin.hex() if endpoint.pin else None
        facts = {"url": endpoint.url, "local_url": local_url, "pin": pin, "pid": os.getpid()}
        self.write(self._endpoint.name, json.dumps(facts).encode())
