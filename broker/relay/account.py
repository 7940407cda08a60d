"""An account as one replica sees it: its roster, its presence, and those of its devices connected here."""

import asyncio
from time import monotonic
from typing import Protocol

from broker import defaults
from broker.errors import StoreError
from broker.protocol.frames import Presence, Problem, Seen
from broker.protocol.roster import Roster
from broker.relay.mail import MailFeed
from broker.relay.share import Share
from broker.relay.socket import Socket
from broker.settings import Settings
from broker.store import events, rosters
from broker.store.keys import AccountKeys
from broker.store.presence import PresenceBook, Sighting
from broker.store.rosters import Filed
from broker.store.store import Store
from broker.tasks import spawn


class Attached(Protocol):
    """A connected device, as its account and its senders need it."""

    id: str
    socket: Socket
    mail: MailFeed

    def roster_changed(self) -> None: ...

    def superseded(self, by: Sighting) -> None:
        """Redis no longer has this connection on record as online."""


class Account:
    def __init__(self, store: Store, settings: Settings, account: str, share: Share) -> None:
        self.id = account
        self.holders = 0
        self.filed = Filed(0, None)
        self.connections: dict[str, Attached] = {}
        self.book = PresenceBook(store, account, silence_s=settings.silence, grace_s=settings.reconnect_grace)
        self.share = share
        self.names = AccountKeys(account)
        self._store = store
        self._listening: asyncio.Task[None] | None = None
        self._sightings: dict[str, Sighting] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = 0.0

    @property
    def roster(self) -> Roster | None:
        return self.filed.roster

    def has_member(self, device: str) -> bool:
        return self.roster is not None and device in self.roster.members

    def is_revoked(self, device: str) -> bool:
        return self.roster is not None and device in self.roster.revoked

    def online_through(self, device: str) -> str | None:
        """The id of the connection that the device is online through, on any replica."""
        sighting = self._sightings.get(device)
        return sighting.connection if sighting and sighting.presence is Presence.ONLINE else None

    def seen(self, device: str) -> Seen:
        sighting = self._sightings.get(device)
        return sighting.frame if sighting else Seen(device, Presence.OFFLINE, None)

    async def listen(self) -> None:
        if not self._listening:
            self._listening = asyncio.create_task(self._store.listen(self.names.channel, self._event))
        await asyncio.shield(self._listening)

    def close(self) -> None:
        self._store.unlisten(self.names.channel, self._event)
        if self._alarm:
            self._alarm.cancel()

    def adopt(self, filed: Filed) -> None:
        if filed.revision <= self.filed.revision:
            return
        before = self.roster.members if self.roster else {}
        self.filed = filed
        for device in before:
            if not self.has_member(device):
                self._sightings.pop(device, None)
        for connection in list(self.connections.values()):
            connection.roster_changed()
        # A new device can be sighted before its replica's news of the roster has been read here.
        for device in self._sightings.keys() - before.keys():
            self._announce(device)

    def note(self, sighting: Sighting) -> None:
        """Replies and events travel on different connections, so either can be the older."""
        device = sighting.device
        known = self._sightings.get(device)
        if known is None or sighting.turn > known.turn:
            self._sightings[device] = sighting
            local = self.connections.get(device)
            if local and local.id != self.online_through(device):
                local.superseded(sighting)
            self._announce(device)
        # A connection here is timed by its own socket. Any other could lapse with nobody left to say so.
        if sighting.presence is not Presence.OFFLINE and device not in self.connections:
            self._look_in(sighting.due_in_s)

    def check_elsewhere(self) -> None:
        """Some replica has died."""
        if any(self.online_through(device) for device in self._sightings.keys() - self.connections.keys()):
            self._look_in(0)

    async def reload(self) -> None:
        try:
            self.adopt(await rosters.load(self._store, self.id))
        except StoreError:
            self._start_over()

    def _announce(self, device: str) -> None:
        if self.has_member(device):
            for other, connection in list(self.connections.items()):
                if other != device:
                    connection.socket.send(self.seen(device))

    def _event(self, message: bytes | None) -> None:
        if message is None:
            self._start_over()
        elif message == events.ROSTER:
            spawn(self.reload())
        elif message.startswith(events.PRESENCE):
            self.note(Sighting.parse(message[1:]))

    def _look_in(self, seconds: float) -> None:
        at = monotonic() + seconds
        if self.holders and (not self._alarm or at < self._alarm_at):
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = at
            self._alarm = asyncio.get_running_loop().call_later(seconds, lambda: spawn(self._look()))

    async def _look(self) -> None:
        self._alarm = None
        try:
            for sighting in await self.book.look():
                self.note(sighting)
        except StoreError:
            self._look_in(defaults.PULSE_S)

    def _start_over(self) -> None:
        for connection in list(self.connections.values()):
            connection.socket.refuse(Problem.RECONNECT)
