"""Who this device is: its keys, its account's roster, and whom it trusts."""

import os
import socket
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from broker.protocol.entries import Entry
from broker.protocol.identity import DeviceKeys
from broker.protocol.limits import MAX_NAME_LENGTH
from broker.protocol.origin import Endpoint
from broker.protocol.roster import Member, Roster, Standing
from device_agent.concurrency import Signal
from device_agent.errors import PeerhailError
from device_agent.home import Home
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf


class Papers(Struct, frozen=True):
    device: str
    name: str
    broker: Endpoint | None = None
    entries: list[Entry] = []
    hosted: bool = False  # the broker is the one that this device hosts
    store: bytes | None = None  # the broker's store, as last seen
    distrusted: list[str] = []  # revoked here, but not in the roster yet
    removed: bool = False  # revoked, or left behind by a recovery
    admin_token: bytes | None = None  # its hash


class Membership:
    def __init__(self, database: Database, home: Home) -> None:
        self._shelf = Shelf(database, "membership", Papers)
        self._database = database
        self._key_folder = Path(home.keys)
        self.changed = Signal()
        self.departed = Signal()  # by the id of a device that is no longer trusted
        if not self._shelf:
            keys = DeviceKeys.generate()
            self._write_keys(keys)
            self._shelf[""] = Papers(
                keys.id, socket.gethostname().partition(".")[0][:MAX_NAME_LENGTH] or "device"
            )
            database.commit()
        self.load()

    def load(self, _: str = "") -> None:
        path = self._key_folder / self.papers.device
        try:
            self.keys = DeviceKeys(path.read_bytes())
        except (OSError, ValueError) as error:
            raise PeerhailError("storage", f"Cannot read this device's keys from {path}: {error}.") from None
        self.roster = Roster(self.papers.entries) if self.papers.entries else None

    def _write_keys(self, keys: DeviceKeys) -> None:
        self._key_folder.mkdir(mode=0o700, exist_ok=True)
        with open(
            self._key_folder / keys.id, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            file.write(keys.secret)
            file.flush()
            os.fsync(file.fileno())
        folder = os.open(self._key_folder, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    @property
    def papers(self) -> Papers:
        return self._shelf[""]

    @property
    def name(self) -> str:
        return self.papers.name

    def note(self, **changes: object) -> None:
        self._shelf[""] = replace(self.papers, **changes)

    def require(self) -> Roster:
        if not self.roster:
            raise PeerhailError(
                "no_account", "This device is in no account. Run `peerhail up` or `peerhail join`."
            )
        return self.roster

    def name_of(self, device: str) -> str:
        """Of HERE, of a member, or of a former one."""
        member = self.find(device) if device else None
        return member.name if member else device or self.name

    def trusted(self, device: str) -> Member | None:
        """Another device of the account, in good standing."""
        if not self.roster or device == self.keys.id or device in self.papers.distrusted:
            return None
        return self.roster.members.get(device)

    def peers(self) -> list[Member]:
        return [
            member
            for device in (self.roster.members if self.roster else ())
            if (member := self.trusted(device))
        ]

    def find(self, name: str) -> Member | None:
        """A member by name or id, this device included."""
        if not self.roster:
            return None
        return self.roster.members.get(name.lower()) or self.roster.named(name)

    def enter(self, keys: DeviceKeys, roster: Roster, broker: Endpoint, *, hosted: bool = False) -> None:
        """Each membership has keys of its own, since a revocation is for good."""
        old = self._key_folder / self.keys.id
        self._write_keys(keys)
        self.keys = keys
        self._change(Papers(keys.id, roster.members[keys.id].name, broker, roster.entries, hosted), roster)
        self._database.after_commit(old.unlink)

    def exit(self, *, removed: bool = False) -> None:
        self._change(Papers(self.keys.id, self.name, removed=removed), None)

    def learn(self, offered: Roster) -> Standing:
        """Takes a verified log if it extends or outranks ours, or is ours with new stamps."""
        standing = self.require().compare(offered)
        if standing not in (Standing.NEWER, Standing.SAME):
            return standing
        if me := offered.members.get(self.keys.id):
            distrusted = [device for device in self.papers.distrusted if device in offered.members]
            self._change(
                replace(self.papers, name=me.name, entries=offered.entries, distrusted=distrusted), offered
            )
        else:
            self.exit(removed=True)
        return standing

    def distrust(self, device: str) -> None:
        if device not in self.papers.distrusted:
            self._change(replace(self.papers, distrusted=[*self.papers.distrusted, device]), self.roster)

    def _change(self, papers: Papers, roster: Roster | None) -> None:
        before = self.peers()
        self._shelf[""], self.roster = papers, roster
        for member in before:
            if not self.trusted(member.id):
                self.departed.fire(member.id)
        self.changed.fire()
