"""The other accounts that this device has paired with, and their rosters."""

import logging
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from broker.protocol import frames
from broker.protocol.entries import Entry, check_name
from broker.protocol.errors import BadRoster
from broker.protocol.frames import Problem
from broker.protocol.limits import MAX_FRIENDS
from broker.protocol.names import fold
from broker.protocol.roster import Member, Roster, Standing
from device_agent.concurrency import Background, Signal
from device_agent.errors import PeerhailError
from device_agent.link.link import Link
from device_agent.link.partings import Partings
from device_agent.parts import Part
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

log = logging.getLogger(__name__)


class Friend(Struct, frozen=True):
    name: str  # this person's own name for them
    account: str
    device: str  # the one that paired with this one
    friendship: str  # the same at both ends, and new with each pairing
    entries: list[Entry]


class Friends(Part):
    _database: Database
    _link: Link
    _partings: Partings
    _background: Background

    def __post_init__(self) -> None:
        self._shelf = Shelf(self._database, "friend", Friend)
        self._rosters: dict[str, Roster] = {}
        self.departed = Signal()  # by device
        self.changed = Signal()

    def all(self) -> list[Friend]:
        return sorted(self._shelf.values(), key=lambda friend: friend.name.casefold())

    def named(self, name: str) -> Friend | None:
        return next((f for f in self._shelf.values() if fold(name) in (fold(f.name), f.account)), None)

    def require(self, name: str) -> Friend:
        if friend := self.named(name):
            return friend
        known = ", ".join(friend.name for friend in self.all()) or "none"
        raise PeerhailError("not_found", f"No friend is named {name!r}. Friends of this device: {known}.")

    def of_device(self, device: str) -> Friend | None:
        return next((friend for friend in self._shelf.values() if friend.device == device), None)

    def roster(self, friend: Friend) -> Roster:
        if friend.account not in self._rosters:
            self._rosters[friend.account] = Roster(friend.entries)
        return self._rosters[friend.account]

    def member(self, friend: Friend) -> Member:
        return self.roster(friend).members[friend.device]

    def check_room(self, name: str, account: str | None = None) -> None:
        try:
            check_name(name)
        except BadRoster as error:
            raise PeerhailError("usage", f"That will not do as a friend's name: {error}.") from None
        if (holder := self.named(name)) and holder.account != account:
            raise PeerhailError(
                "name_taken", f"A friend is already named {holder.name!r}. Pick another name."
            )
        if account not in self._shelf and len(self._shelf) >= MAX_FRIENDS:
            raise PeerhailError("rate_limited", f"A device has at most {MAX_FRIENDS} friends.")

    async def add(self, friend: Friend) -> None:
        if (old := self._shelf.get(friend.account)) and old.device != friend.device:
            self.remove(old)
        self._shelf[friend.account] = friend
        self._rosters.pop(friend.account, None)
        self.changed.fire()
        await self._declare()

    def remove(self, friend: Friend) -> None:
        del self._shelf[friend.account]
        self._rosters.pop(friend.account, None)
        self.departed.fire(friend.device)
        self.changed.fire()
        self._background.spawn(self._declare())

    def part_with(self, friend: Friend) -> None:
        """As `remove`, when the friend does not know yet."""
        self._partings.send(friend.account, self.member(friend), friend.friendship)
        self.remove(friend)

    def take_leave(self, _: str) -> None:
        """Once it has left its account, this device can tell its friends nothing.

        With the link down nobody can be told, and the device may stay in its account after all.
        """
        if self._link.session:
            for friend in self.all():
                self.part_with(friend)

    def remove_all(self) -> None:
        for friend in self.all():
            self.remove(friend)

    def rename(self, friend: Friend, name: str) -> None:
        self.check_room(name, friend.account)
        self._shelf[friend.account] = replace(friend, name=name)
        self.changed.fire()

    async def confirm(self, friend: Friend) -> None:
        """Fetches the friend's roster, and raises unless their device is still in it."""
        try:
            await self._link.require().request(lambda number: frames.FetchRoster(number, friend.account))
        except PeerhailError as error:
            cause = "It was revoked, has ended the friendship, or must come online first."
            raise PeerhailError(
                "refused" if error.code == Problem.FORBIDDEN else error.code,
                f"Cannot confirm that the device of {friend.name} is still a friend's. "
                + (cause if error.code == Problem.FORBIDDEN else error.message),
            ) from None
        if not self.of_device(friend.device):
            raise PeerhailError(
                "refused",
                f"The device of {friend.name} was revoked or has left, so the friendship has ended.",
            )

    async def _declare(self) -> None:
        """While the link is down this can wait: it is done again on each connection."""
        try:
            await self._link.require().request(lambda number: frames.SetFriends(number, list(self._shelf)))
        except PeerhailError as error:
            log.info("the list of friends did not reach the broker: %s", error)

    async def catch_up(self) -> None:
        await self._declare()
        for friend in self.all():
            with suppress(PeerhailError):
                await self.confirm(friend)

    def learn(self, roster: Roster) -> None:
        friend = self._shelf.get(roster.account)
        if not friend or self.roster(friend).compare(roster) is not Standing.NEWER:
            return
        if friend.device in roster.members:
            self._shelf[friend.account] = replace(friend, entries=roster.entries)
            self._rosters[friend.account] = roster
        else:
            self.remove(friend)
