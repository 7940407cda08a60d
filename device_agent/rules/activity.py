"""The device's log of what chats, other devices and the person did, refusals included."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from msgspec import Struct

from device_agent.concurrency import Signal
from device_agent.errors import PeerhailError
from device_agent.model import Clock, Value, moment
from device_agent.rules.caller import Target
from device_agent.store.database import Database

_KEPT_S = 90 * 86400
_KEPT_ROWS = 50_000
_TARGET_LENGTH = 400


class Row(Value, frozen=True):
    at: datetime
    name: str
    actor: str
    chat: str | None  # the acting chat's id, when it is on this device
    target: str | None
    target_chat: str | None
    refusal: str | None  # an error code
    detail: str | None


class Step(Struct):
    """A row in the making."""

    name: str
    actor: str
    chat: str | None = None
    target: str | None = None
    target_chat: str | None = None
    refusal: str | None = None
    detail: str | None = None

    def aim(self, target: Target) -> Target:
        self.target, self.target_chat = str(target), target.chat.id
        return target


class Activity:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self.changed = Signal()

    def add(self, step: Step) -> None:
        self._database.write(
            "INSERT INTO activity VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._clock(), step.name, step.actor, step.chat, step.target and step.target[:_TARGET_LENGTH]),
            *(step.target_chat, step.refusal, step.detail),
        )
        self.changed.fire()

    @contextmanager
    def recording(self, step: Step) -> Iterator[Step]:
        try:
            yield step
        except PeerhailError as error:
            step.refusal, step.detail = error.code, error.message[:_TARGET_LENGTH]
            raise
        except BaseException:
            step.detail = "interrupted"
            raise
        finally:
            # A full disk must not turn what was done into a reported failure.
            with suppress(PeerhailError):
                self.add(step)

    def latest(self, count: int, chat: str | None = None) -> list[Row]:
        """Oldest first."""
        rows = "SELECT * FROM activity"
        if chat:  # SQLite merges the two indexes, where it would sort all that an OR finds
            rows = f"{rows} WHERE chat = ?1 UNION {rows} WHERE target_chat = ?1"
        found = self._database.rows(f"{rows} ORDER BY number DESC LIMIT ?2", chat, count)
        return [Row(moment(at), *rest) for _, at, *rest in reversed(found)]

    def prune(self) -> None:
        self._database.write(
            "DELETE FROM activity WHERE at < ? OR number <= (SELECT max(number) FROM activity) - ?",
            self._clock() - _KEPT_S,
            _KEPT_ROWS,
        )
