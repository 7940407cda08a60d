"""Grants: the person's approval, in advance, of some messages from one given chat to another."""

from datetime import datetime

from msgspec.structs import replace

from device_agent.errors import PeerhailError
from device_agent.model import Clock, Value, moment, new_id
from device_agent.rules import limits
from device_agent.rules.caller import Target
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf


class Grant(Value, frozen=True, rename={"sender": "from"}):
    id: str
    sender: str
    to: str
    left: int
    expires_at: datetime


class Grants:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._shelf = Shelf(database, "grant", Grant)
        self._clock = clock

    def give(self, sender: Target, to: Target, count: int, duration_s: float) -> Grant:
        """Takes the place of an earlier grant for the same two chats."""
        if not sender.local:
            raise PeerhailError(
                "local_only", f"A grant is given where the sender runs. Run this on {sender.chat.device}."
            )
        if sender.key == to.key:
            raise PeerhailError("self", "A grant is between two different chats.")
        if not 0 < count <= limits.GRANT_MESSAGES or not 0 < duration_s <= limits.GRANT_S:
            raise PeerhailError(
                "too_long" if count > 0 and duration_s > 0 else "usage",
                f"A grant is for 1 to {limits.GRANT_MESSAGES} messages and at most "
                f"{limits.GRANT_S // 3600} hours.",
            )
        grant = Grant(new_id(8), str(sender), str(to), count, moment(self._clock() + duration_s))
        self._shelf[f"{sender.chat.id} {to.key}"] = grant
        return grant

    def use(self, sender: str, to: Target) -> bool:
        grant = self._shelf.get(key := f"{sender} {to.key}")
        if not grant or not self._is_live(grant):
            return False
        self._shelf[key] = replace(grant, left=grant.left - 1)
        return True

    def _is_live(self, grant: Grant) -> bool:
        return grant.left > 0 and self._clock() < grant.expires_at.timestamp()

    def all(self) -> list[Grant]:
        return [grant for grant in self._shelf.values() if self._is_live(grant)]

    def end(self, id: str) -> None:
        key = next((key for key, grant in self._shelf.items() if grant.id == id), None)
        if not key:
            raise PeerhailError("not_found", f"No grant has the id {id!r}. See `peerhail grants`.")
        del self._shelf[key]

    def prune(self) -> None:
        for key in [key for key, grant in self._shelf.items() if not self._is_live(grant)]:
            del self._shelf[key]
