"""Who may do what: sign-up codes, rendezvous, admin tokens and friends. Secrets are kept as digests."""

import hmac
import secrets
import time
from collections.abc import Sequence
from enum import IntEnum

from broker import defaults
from broker.protocol.entries import Entry, decode_entries
from broker.protocol.frames import Problem
from broker.protocol.labels import Label
from broker.protocol.limits import INVITE_S, MAX_OPEN_INVITES
from broker.stamps import proof_of_removal
from broker.store import keys, rosters
from broker.store.keys import AccountKeys
from broker.store.node import WHEN_FULL, Script
from broker.store.store import Store


class Redeemed(IntEnum):
    NO = 0
    NOW = 1
    BEFORE = 2  # by the same account, whose connection dropped before it heard


_REDEEM = Script("""
local holder = redis.call('GET', KEYS[1])
if holder == ARGV[1] then return 2 end
if holder ~= '' then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'KEEPTTL')
return 1
""")

_COUNT_INVITE = Script("""
local invites, rendezvous = KEYS[1], ARGV[1]
redis.call('ZREMRANGEBYSCORE', invites, '-inf', ARGV[2])
if not redis.call('ZSCORE', invites, rendezvous) and redis.call('ZCARD', invites) >= tonumber(ARGV[4]) then
  return 0
end
redis.call('ZADD', invites, ARGV[3], rendezvous)
redis.call('EXPIRE', invites, ARGV[5])
return 1
""")

_EXPECT = Script("""
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
return 1
""")

# Sets or clears the field of a device that is still a member: a revocation must leave nothing of it behind.
_SET_AS_MEMBER = Script(
    """
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return 0 end
if ARGV[2] == '' then return redis.call('HDEL', KEYS[2], ARGV[1]) end
return redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
""",
    flag=WHEN_FULL,
)


async def issue_signup(store: Store) -> bytes:
    secret = secrets.token_bytes(32)
    await store.call("SET", keys.signup(Label.SIGNUP.digest(secret)), "", "EX", defaults.SIGNUP_S)
    return secret


async def redeem_signup(store: Store, secret: bytes, account: str) -> Redeemed:
    return Redeemed(await store.run(_REDEEM, [keys.signup(Label.SIGNUP.digest(secret))], account))


async def expect(store: Store, account: str, device: str, rendezvous: bytes, for_s: int) -> Problem | None:
    now = int(time.time())
    invites = AccountKeys(account).invites(device)
    if not await store.run(
        _COUNT_INVITE, [invites], rendezvous, now, now + for_s, MAX_OPEN_INVITES, INVITE_S
    ):
        return Problem.TOO_MANY
    taken = not await store.run(_EXPECT, [keys.rendezvous(rendezvous)], f"{account} {device}", for_s)
    return Problem.FORBIDDEN if taken else None


async def inviter_channel(store: Store, rendezvous: bytes) -> str | None:
    inviter = await store.call("GET", keys.rendezvous(rendezvous))
    if not inviter:
        return None
    account, device = inviter.decode().split()
    return AccountKeys(account).device_channel(device)


async def set_admin_token(store: Store, account: str, device: str, digest: bytes | None) -> None:
    """Each device has one, which lasts only while it is a member."""
    names = AccountKeys(account)
    await store.run(_SET_AS_MEMBER, [names.members, names.tokens], device, digest or b"")


async def is_admin_token(store: Store, account: str, token: str) -> bool:
    given = Label.ADMIN_TOKEN.digest(token.encode())
    digests = await store.call("HVALS", AccountKeys(account).tokens)
    return any(hmac.compare_digest(digest, given) for digest in digests)


async def set_friends(store: Store, account: str, device: str, friends: Sequence[str]) -> None:
    names = AccountKeys(account)
    await store.run(_SET_AS_MEMBER, [names.members, names.friends], device, " ".join(friends))


async def friends_of(store: Store, account: str) -> set[str]:
    """The accounts that any device of this one has listed."""
    return set(b" ".join(await store.call("HVALS", AccountKeys(account).friends)).decode().split())


async def roster_for_friend(store: Store, account: str, friend: str) -> list[Entry] | None:
    """The friend of a device that was removed gets the log up to that entry, and no further."""
    names = AccountKeys(account)
    if friend in await friends_of(store, account):
        log = await store.call("HGET", names.account, "log")
        return decode_entries(log) if log else None
    fields = await store.call("HGETALL", names.former_friends)
    lists = zip(fields[::2], fields[1::2], strict=True)
    devices = [device.decode() for device, friends in lists if friend in friends.decode().split()]
    if not devices or not (roster := (await rosters.load(store, account)).roster):
        return None
    # One that this roster does not list as revoked was of an earlier generation.
    return max((proof_of_removal(roster, device, roster.generation - 1) or [] for device in devices), key=len)
