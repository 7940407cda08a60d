"""Rosters on file, changed only by compare-and-set, and the accounts that they define."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from broker import defaults
from broker.protocol.entries import decode_entries
from broker.protocol.roster import Roster
from broker.protocol.wire import encode
from broker.store import events, keys
from broker.store.keys import AccountKeys
from broker.store.node import WHEN_FULL, Script
from broker.store.store import Store

# Longer logs take milliseconds to verify, which the event loop cannot spare.
_INLINE_BYTES = 8 << 10

# Each further thread would take its own turns at the interpreter from the event loop.
_verifier = ThreadPoolExecutor(1)

# The keys after the seventh belong to devices that are no longer members.
_FILE = Script(
    """
local account, members, presence, friends = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local former_friends, tokens, held = KEYS[5], KEYS[6], KEYS[7]
if (redis.call('HGET', account, 'revision') or '0') ~= ARGV[1] then return 0 end
redis.call('HSET', account, 'log', ARGV[2])
local stays = {}
for device in string.gmatch(ARGV[3], '%S+') do
  stays[device] = true
  redis.call('HSETNX', members, device, '')
end
for _, device in ipairs(redis.call('HKEYS', members)) do
  if not stays[device] then
    redis.call('HDEL', members, device)
    redis.call('HDEL', presence, device)
    redis.call('HDEL', tokens, device)
    redis.call('HDEL', held, device)
    local listed = redis.call('HGET', friends, device) or ''
    redis.call('HDEL', friends, device)
    if listed ~= '' then
      redis.call('HSET', former_friends, device, listed)
      redis.call('EXPIRE', former_friends, ARGV[6])
    end
  end
end
if ARGV[2] == '' then redis.call('UNLINK', former_friends) end
for i = 8, #KEYS do redis.call('UNLINK', KEYS[i]) end
redis.call('SPUBLISH', ARGV[4], ARGV[5])
return redis.call('HINCRBY', account, 'revision', 1)
""",
    flag=WHEN_FULL,
)


class Filed(NamedTuple):
    """`roster` is `None` for an account that is unknown (revision 0) or deleted."""

    revision: int
    roster: Roster | None

    @property
    def deleted(self) -> bool:
        return self.roster is None and self.revision > 0


@lru_cache(maxsize=64)
def _verified(log: bytes) -> Roster:
    return Roster(decode_entries(log))


# Each lasts while one of its devices is connected, so a fleet's return costs one check for each account.
_in_use: WeakValueDictionary[bytes, Roster] = WeakValueDictionary()


async def verify(log: bytes) -> Roster:
    digest = hashlib.sha256(log).digest()
    if (roster := _in_use.get(digest)) is None:
        if len(log) <= _INLINE_BYTES:
            roster = _verified(log)
        else:
            roster = await asyncio.wrap_future(_verifier.submit(_verified, log))
        _in_use[digest] = roster
    return roster


async def load(store: Store, account: str) -> Filed:
    revision, log = await store.call("HMGET", AccountKeys(account).account, "revision", "log")
    return Filed(int(revision or 0), await verify(log) if log else None)


async def revision(store: Store, account: str) -> int:
    return int(await store.call("HGET", AccountKeys(account).account, "revision") or 0)


async def replace(store: Store, account: str, old: Filed, roster: Roster | None) -> Filed | None:
    """Files `roster` and drops the mailboxes of those it removes. `None` if `old` is out of date."""
    if old.roster is None:
        # First, so that no account exists unlisted.
        await store.call("SADD", keys.ACCOUNTS, account)
    names = AccountKeys(account)
    members = roster.members if roster else {}
    removed = [device for device in (old.roster.members if old.roster else ()) if device not in members]
    revision = await store.run(
        _FILE,
        [
            *(
                names.account,
                names.members,
                names.presence,
                names.friends,
                names.former_friends,
                names.tokens,
                names.held,
            ),
            *(key(device) for device in removed for key in (names.mailbox, names.quotas, names.invites)),
        ],
        old.revision,
        encode(roster.entries) if roster else b"",
        " ".join(members),
        names.channel,
        events.ROSTER,
        defaults.FORMER_FRIENDS_S,
    )
    return Filed(revision, roster) if revision else None


async def delete(store: Store, account: str) -> bool:
    """The revision stays behind, so that the account's stamps cannot bring it back."""
    while (filed := await load(store, account)).roster:
        if await replace(store, account, filed, None):
            return True
    return False


async def accounts(store: Store) -> list[str]:
    """Deleted accounts too, until they are purged."""
    return sorted(account.decode() for account in await store.call("SMEMBERS", keys.ACCOUNTS))


async def purge(store: Store, account: str) -> None:
    """Removes what is left of a deleted account."""
    await store.call("UNLINK", AccountKeys(account).usage)
    await store.call("SREM", keys.ACCOUNTS, account)
    if (await load(store, account)).roster:  # It signed up again meanwhile.
        await store.call("SADD", keys.ACCOUNTS, account)
