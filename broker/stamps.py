"""Stamps, and which copy of a roster the broker keeps. No I/O.

A stamp proves that this broker accepted an entry, and when, to a Redis that has forgotten it.
"""

import hmac
import time
from collections.abc import Callable, Sequence

from broker.protocol.entries import Entry, Revoke, Stamp, decode_statement
from broker.protocol.labels import Label
from broker.protocol.roster import Roster, Standing


class Stamper:
    def __init__(self, secret: bytes, clock: Callable[[], float] = time.time) -> None:
        self._secret = secret
        self._clock = clock
        # Lets replicas see that they share a secret, without showing it to Redis.
        self.fingerprint = Label.STAMP.mac(secret, b"fingerprint")[:8].hex()

    def accepted_at(self, entry: Entry) -> int | None:
        """When this broker stamped the entry, if it did."""
        stamp = entry.stamp
        return (
            stamp.at_us if stamp and hmac.compare_digest(stamp.mac, self._mac(entry, stamp.at_us)) else None
        )

    def stamp(self, entry: Entry) -> Entry:
        """An entry that has our stamp keeps it, and with it its rank against other branches."""
        if self.accepted_at(entry) is not None:
            return entry
        now = int(self._clock() * 1e6)
        return Entry(entry.statement, entry.signature, Stamp(now, self._mac(entry, now)))

    def vouches_for(self, entries: Sequence[Entry], *, known: bool) -> bool:
        """Whether this log may be filed without a sign-up code. `known`: the account is on file.

        A log of two entries is a recovery. The recovery key signed it, so only the account must be ours.
        """
        if len(entries) == 2:
            return known or self.accepted_at(entries[0]) is not None
        return bool(entries) and all(self.accepted_at(entry) is not None for entry in entries)

    def outranks(self, offered: Roster, filed: Roster) -> bool:
        standing = filed.compare(offered)
        if standing is not Standing.CONFLICT:
            return standing is Standing.NEWER
        theirs, ours = next(
            pair for pair in zip(offered.entries, filed.entries, strict=False) if pair[0].hash != pair[1].hash
        )
        offered_at = self.accepted_at(theirs)
        return offered_at is not None and ours.stamp is not None and offered_at < ours.stamp.at_us

    def _mac(self, entry: Entry, at_us: int) -> bytes:
        return Label.STAMP.mac(self._secret, entry.hash, at_us.to_bytes(8))


def proof_of_removal(roster: Roster, device: str, generation: int) -> list[Entry] | None:
    """The log up to the entry that removed a device, which was a member in `generation`, and no further."""
    if device in roster.revoked:
        changes = [decode_statement(entry.statement).change for entry in roster.entries]
        return roster.entries[: changes.index(Revoke(device)) + 1]
    return roster.entries[:2] if generation < roster.generation else None
