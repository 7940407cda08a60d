"""The entries of a roster, as they are signed and stored."""

import re
from typing import Self

from broker.protocol.errors import BadRoster
from broker.protocol.identity import DeviceKeys, PublicKeys, Signer, verify
from broker.protocol.labels import Label
from broker.protocol.limits import MAX_NAME_LENGTH
from broker.protocol.wire import Bytes32, Decoder, Id, Number, Record, Signature, encode

# Spelled out, not asked of the Unicode database, so that every Python agrees on which rosters are valid.
_NOT_IN_NAMES = re.compile(
    r"[@\x00-\x1f\x7f-\x9f\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff]|^ | \Z"
)


def check_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise BadRoster(f"a name has 1 to {MAX_NAME_LENGTH} characters, and this one has {len(name)}")
    if _NOT_IN_NAMES.search(name):
        raise BadRoster("a name cannot hold '@' or control characters, or start or end with a space")


class Candidate(Record, frozen=True):
    """A device that asks to be a member, with its countersignature."""

    keys: PublicKeys
    name: str
    consent: Signature

    @classmethod
    def make(cls, keys: DeviceKeys, name: str, account: str, sponsor: str) -> Self:
        return cls(keys.public, name, keys.sign(Label.CONSENT, *_terms(keys.public, name, account, sponsor)))

    def check(self, account: str, sponsor: str) -> None:
        check_name(self.name)
        self.keys.check()
        verify(
            self.keys.signing, self.consent, Label.CONSENT, *_terms(self.keys, self.name, account, sponsor)
        )


def _terms(keys: PublicKeys, name: str, account: str, sponsor: str) -> tuple[bytes, ...]:
    return keys.signing, keys.sealing, name.encode(), account.encode(), sponsor.encode()


class Genesis(Record, frozen=True, tag="genesis"):
    """Names only the recovery key, so that the recovery code alone can make this entry again."""

    recovery_key: Bytes32


class Recover(Record, frozen=True, tag="recover"):
    """Starts a generation with one device. It always follows `genesis`; an account's first device too."""

    generation: Number
    candidate: Candidate


class Add(Record, frozen=True, tag="add"):
    candidate: Candidate


class Rename(Record, frozen=True, tag="rename"):
    """The signer's own new name."""

    name: str


class Revoke(Record, frozen=True, tag="revoke"):
    device: Id


Change = Genesis | Recover | Add | Rename | Revoke


class Statement(Record, frozen=True):
    previous: bytes
    signer: Id
    change: Change


decode_statement: Decoder[Statement] = Decoder(Statement, "a roster entry")


class Stamp(Record, frozen=True):
    """The broker's note that it accepted an entry: when, and a MAC that only it can check."""

    at_us: Number
    mac: Bytes32


class Entry(Record, frozen=True):
    statement: bytes
    signature: Signature
    stamp: Stamp | None = None

    @classmethod
    def signed(cls, signer: Signer, previous: bytes, change: Change) -> Self:
        statement = encode(Statement(previous, signer.id, change))
        return cls(statement, signer.sign(Label.ENTRY_SIGNATURE, statement))

    @property
    def hash(self) -> bytes:
        return Label.ENTRY_HASH.digest(self.statement)


decode_entries: Decoder[list[Entry]] = Decoder(list[Entry], "a roster")
