"""Rosters and keys from fixed seeds."""

import hashlib

from broker.protocol.entries import Add, Candidate
from broker.protocol.identity import DeviceKeys, Signer
from broker.protocol.roster import Roster

RECOVERY = Signer(b"r" * 32)


def keys_of(name):
    return DeviceKeys(hashlib.sha512(name.encode()).digest())


def changed(roster, signer, change):
    return roster.extended([roster.propose(keys_of(signer), change)])


def added(roster, signer, name):
    return changed(
        roster, signer, Add(Candidate.make(keys_of(name), name, roster.account, keys_of(signer).id))
    )


def roster_of(first, *others, generation=1):
    roster = Roster.found(RECOVERY, keys_of(first), first, generation)
    for name in others:
        roster = added(roster, first, name)
    return roster
