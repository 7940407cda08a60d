"""One SQLite connection, used from the event loop, with group commit.

Writes join the open transaction, which is committed between two steps of the loop. So whatever a function
writes without awaiting is atomic, and one fsync serves every write of that moment. Nothing may leave the
agent on the strength of a write until `durable` or `after_commit` says that it is on disk.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import resources
from typing import Any

from device_agent.concurrency import Alarm, Signal
from device_agent.errors import PeerhailError

log = logging.getLogger(__name__)

# A write that nobody waits for rides with the next commit, or makes its own after this long.
_LAZY_COMMIT_S = 0.05

# SQLite would checkpoint inside a commit that a message waits for. We do it in a lull, and early: the log
# then starts over, and syncing a file that does not grow takes half the time. SQLite's own is the backstop.
_CHECKPOINT_COMMITS = 24
_LULL_S = 0.005
_BACKSTOP_PAGES = 4000


def _migrations() -> list[str]:
    files = (resources.files(__package__) / "migrations").iterdir()
    return [file.read_text("utf-8") for file in sorted(files, key=lambda file: file.name)]


class Database:
    """With `autocommit` off, only `commit` commits, and no event loop is needed."""

    def __init__(self, path: str, *, autocommit: bool = True) -> None:
        self._path = path
        self._alarm = Alarm(self.commit) if autocommit else None
        self._lull = Alarm(self._checkpoint)
        self._commits = 0
        self._callbacks: list[Callable[[], object]] = []
        self._waiters: list[asyncio.Future[None]] = []
        self.losses = 0
        self.rolled_back = Signal()
        try:
            self._open()
        except sqlite3.Error as error:
            raise PeerhailError("storage", f"Cannot open {path}: {error}.") from None

    def _open(self) -> None:
        with ExitStack() as on_failure:
            self._sql = sqlite3.connect(self._path, isolation_level=None)
            on_failure.callback(self._sql.close)
            self._sql.execute("PRAGMA journal_mode = WAL")
            self._sql.execute("PRAGMA synchronous = FULL")
            self._sql.execute(f"PRAGMA wal_autocheckpoint = {_BACKSTOP_PAGES}")
            self._sql.execute("PRAGMA fullfsync = ON")  # macOS: plain fsync stops at the drive's cache
            self._migrate()
            on_failure.pop_all()

    def _migrate(self) -> None:
        migrations = _migrations()
        (version,) = self._sql.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise PeerhailError("storage", f"{self._path} was written by a newer peerhail. Upgrade this one.")
        for number, script in enumerate(migrations[version:], version + 1):
            self._sql.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")

    def rows(self, query: str, *values: object) -> list[Any]:
        return self._sql.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def write(self, query: str, *values: object) -> list[Any]:
        try:
            if not self._sql.in_transaction:
                self._sql.execute("BEGIN")
                if self._alarm:
                    self._alarm.set(_LAZY_COMMIT_S)
            return self.rows(query, *values)
        except sqlite3.OperationalError as error:
            raise self._fail(error) from None

    def after_commit(self, callback: Callable[[], object], *, hurry: bool = True) -> None:
        """Calls back once all writes so far are on disk, and never if they are lost."""
        if not self._sql.in_transaction:
            callback()
            return
        self._callbacks.append(callback)
        if self._alarm and hurry:
            self._alarm.set()

    async def durable(self, since: int | None = None, *, hurry: bool = True) -> None:
        """One who has awaited since writing gives `losses` as it was before: the write may be gone."""
        if since is not None and since != self.losses:
            raise PeerhailError("storage", f"A write to {self._path} failed. Free some space and try again.")
        if self._sql.in_transaction:
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            self.after_commit(lambda: None if waiter.done() else waiter.set_result(None), hurry=hurry)
            await waiter

    def commit(self) -> None:
        self._commits += self._sql.in_transaction
        if self._alarm and self._commits >= _CHECKPOINT_COMMITS:
            self._lull.cancel()
            self._lull.set(_LULL_S)
        try:
            self._sql.commit()
        except sqlite3.OperationalError as error:
            self._fail(error)
            return
        callbacks, self._callbacks, self._waiters = self._callbacks, [], []
        for callback in callbacks:
            try:
                callback()
            except Exception:
                log.exception("a step after a commit failed")

    def _checkpoint(self) -> None:
        self._commits = 0
        self.commit()
        if not self._sql.in_transaction:
            with suppress(sqlite3.OperationalError):  # on a full disk the log stays, and loses nothing
                self.rows("PRAGMA wal_checkpoint")

    def rollback(self, error: PeerhailError) -> None:
        self._sql.rollback()
        self.losses += 1
        waiters, self._callbacks, self._waiters = self._waiters, [], []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_exception(error)
        self.rolled_back.fire()

    def _fail(self, cause: sqlite3.Error) -> PeerhailError:
        error = PeerhailError(
            "storage", f"Cannot write {self._path}: {cause}. Free some space and try again."
        )
        log.error("%s", error)
        self.rollback(error)
        return error

    def close(self) -> None:
        self._callbacks.clear()
        self.commit()
        self._lull.cancel()
        if self._alarm:
            self._alarm.cancel()
        self._sql.close()
