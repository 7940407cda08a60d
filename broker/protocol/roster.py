"""The roster: an account's hash-linked, signed log of which devices belong to it.

A `Roster` exists only for a log that was verified from its first entry, and never changes.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from broker.protocol.entries import (
    Add,
    Candidate,
    Change,
    Entry,
    Genesis,
    Recover,
    Rename,
    Revoke,
    Statement,
    check_name,
    decode_statement,
)
from broker.protocol.errors import BadRoster
from broker.protocol.identity import (
    DeviceKeys,
    PublicKeys,
    Signer,
    check_signing_key,
    device_id,
    short_id,
    verify,
)
from broker.protocol.labels import Label
from broker.protocol.limits import MAX_DEVICES, MAX_ROSTER_GROWTH
from broker.protocol.names import fold
from broker.protocol.wire import Bytes32, Number, Record


class Head(Record, frozen=True):
    generation: Number
    length: Number
    hash: Bytes32


class Member(Struct, frozen=True):
    id: str
    name: str
    keys: PublicKeys
    added_by: str


class Standing(Enum):
    """Where another copy of the roster stands against this one."""

    SAME = auto()
    OLDER = auto()
    NEWER = auto()  # by its own word: only its entries can show that it extends this one
    CONFLICT = auto()


class Roster:
    """Raises a `ProtocolError` unless `entries` is a whole, valid log."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        if len(entries) < 2:
            raise BadRoster("a roster has at least a genesis and a first device")
        self.entries: list[Entry] = []
        self.members: dict[str, Member] = {}
        self.revoked: dict[str, Member] = {}
        self.generation = 0
        self._hashes: list[bytes] = []
        self._recovery_key = b""
        self.account = short_id(entries[0].hash)
        self._take(entries)

    @classmethod
    def found(cls, recovery: Signer, keys: DeviceKeys, name: str, generation: int) -> Self:
        """The roster of a new account, or of one that is recovered with a higher `generation`."""
        genesis = Entry.signed(recovery, b"", Genesis(recovery.signing_key))
        candidate = Candidate.make(keys, name, short_id(genesis.hash), recovery.id)
        return cls([genesis, Entry.signed(recovery, genesis.hash, Recover(generation, candidate))])

    def extended(self, entries: Sequence[Entry]) -> Self:
        longer = object.__new__(type(self))
        for name, value in vars(self).items():
            setattr(longer, name, value.copy() if isinstance(value, list | dict) else value)
        longer._take(entries)
        return longer

    def propose(self, signer: Signer, change: Change) -> Entry:
        """The next entry, signed and checked. It counts only once the broker has appended it."""
        entry = Entry.signed(signer, self.head.hash, change)
        self.extended([entry])
        return entry

    def locate(self, head: Head) -> Standing:
        if head.generation != self.generation:
            return Standing.NEWER if head.generation > self.generation else Standing.OLDER
        if head.length > len(self._hashes):
            return Standing.NEWER
        if head.length == 0 or self._hashes[head.length - 1] != head.hash:
            return Standing.CONFLICT
        return Standing.SAME if head.length == len(self._hashes) else Standing.OLDER

    def holds(self, head: Head) -> bool:
        """Whether this log passes through `head`."""
        return head.generation == self.generation and self.locate(head) in (Standing.SAME, Standing.OLDER)

    def compare(self, other: Roster) -> Standing:
        """As `locate`, for a whole log: `NEWER` then means that it extends or outranks this one."""
        if other.account != self.account:
            return Standing.CONFLICT
        standing = self.locate(other.head)
        if standing is Standing.NEWER and other.locate(self.head) is not Standing.OLDER:
            return Standing.CONFLICT
        return standing

    def named(self, name: str) -> Member | None:
        wanted = fold(name)
        return next((member for member in self.members.values() if fold(member.name) == wanted), None)

    def _take(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            statement = decode_statement(entry.statement)
            if statement.previous != (self._hashes[-1] if self._hashes else b""):
                raise BadRoster("an entry does not follow the one before it")
            verify(self._signing_key(statement), entry.signature, Label.ENTRY_SIGNATURE, entry.statement)
            self._apply(statement.signer, statement.change)
            self.entries.append(entry)
            self._hashes.append(entry.hash)
        self.head = Head(self.generation, len(self._hashes), self._hashes[-1])

    def _signing_key(self, statement: Statement) -> bytes:
        """The key of the one who may make this statement at this place in the log."""
        match len(self.entries), statement.change:
            case 0, Genesis(key):
                check_signing_key(key)
            case 1, Recover():
                key = self._recovery_key
            case (0 | 1, _) | (_, Genesis() | Recover()):
                raise BadRoster("a roster starts with genesis and recover, and has them nowhere else")
            case _:
                if statement.signer not in self.members:
                    raise BadRoster("an entry's signer is not a member")
                key = self.members[statement.signer].keys.signing
        if device_id(key) != statement.signer:
            raise BadRoster("an entry names the wrong signer")
        return key

    def _apply(self, signer: str, change: Change) -> None:
        if len(self.entries) >= MAX_ROSTER_GROWTH and not isinstance(change, Revoke):
            raise BadRoster(f"the roster has {MAX_ROSTER_GROWTH} entries; recovering the account resets it")
        match change:
            case Genesis(key):
                self._recovery_key = key
            case Recover(generation, candidate):
                self.generation = generation
                self._admit(candidate, signer)
            case Add(candidate):
                self._admit(candidate, signer)
            case Rename(name):
                check_name(name)
                self._check_free(name, signer)
                self.members[signer] = replace(self.members[signer], name=name)
            case Revoke(device):
                if device not in self.members:
                    raise BadRoster("only a member can be revoked")
                self.revoked[device] = self.members.pop(device)

    def _admit(self, candidate: Candidate, sponsor: str) -> None:
        candidate.check(self.account, sponsor)
        device = candidate.keys.device
        if device in self.members or device in self.revoked:
            raise BadRoster("a device's keys can be added only once")
        if len(self.members) >= MAX_DEVICES:
            raise BadRoster(f"an account has at most {MAX_DEVICES} devices")
        self._check_free(candidate.name, device)
        self.members[device] = Member(device, candidate.name, candidate.keys, sponsor)

    def _check_free(self, name: str, device: str) -> None:
        holder = self.named(name)
        if holder and holder.id != device:
            raise BadRoster(f"another device is already named {holder.name}")
