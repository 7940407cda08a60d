"""Mailboxes: one stream for each device, with a quota for each sender and lane, and one for the account.

A stream entry is a bundle: envelopes with one header that arrived together. Entries are numbered 1, 2, 3,
so a reader can tell that a bundle handed to it directly is the very next one.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from broker import defaults
from broker.errors import StoreError
from broker.protocol.envelope import Envelope, Header, Lane
from broker.protocol.frames import Problem
from broker.protocol.wire import Decoder, Record, encode
from broker.store import events
from broker.store.keys import AccountKeys
from broker.store.node import WHEN_FULL, Script
from broker.store.store import Store

# A member's value is its latest connection. When that is the one the replica will hand the bundle to,
# nobody needs waking.
_DEPOSIT = Script(f"""
local members, friends, mailbox, quotas, held = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local recipient, sender, friend, room, quota, channel = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local account_quota, reader, count, slip, envelopes = ARGV[7], ARGV[8], ARGV[9], ARGV[10], ARGV[11]
local known = redis.call('HMGET', members, recipient, sender)
if friend ~= '' then
  if not string.find(redis.call('HGET', friends, recipient) or '', friend, 1, true) then
    return '{Problem.FORBIDDEN}'
  end
elseif not known[2] then
  return '{Problem.UNAVAILABLE}'
end
if not known[1] then return '{Problem.FORBIDDEN}' end
local before = redis.call('HMGET', quotas, room, 'queued')
local used = (before[1] or 0) + #envelopes
if used > tonumber(quota) then return '{Problem.MAILBOX_FULL}' end
if redis.call('HINCRBY', held, recipient, #envelopes) > {defaults.MAILBOX_FLOOR_BYTES} then
  local total = 0
  for _, bytes in ipairs(redis.call('HVALS', held)) do total = total + bytes end
  if total > tonumber(account_quota) then
    redis.call('HINCRBY', held, recipient, -#envelopes)
    return '{Problem.MAILBOX_FULL}'
  end
end
local id = redis.call('XADD', mailbox, '0-*', 's', slip, 'e', envelopes)
redis.call('HSET', quotas, room, used, 'queued', (before[2] or 0) + count)
if known[1] ~= reader then redis.call('SPUBLISH', channel, '{events.WAKE.decode()}') end
return tonumber(string.sub(id, 3))
""")

# Quotas are given back only for what this call deleted, so removing a bundle twice is harmless.
_REMOVE = Script(
    """
local mailbox, quotas, usage, held = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local freed, count, size = {}, 0, 0
for i = 3, #ARGV, 4 do
  if redis.call('XDEL', mailbox, '0-' .. ARGV[i]) == 1 then
    freed[ARGV[i + 1]] = (freed[ARGV[i + 1]] or 0) + ARGV[i + 2]
    size, count = size + ARGV[i + 2], count + ARGV[i + 3]
  end
end
if count == 0 then return 0 end
for room, bytes in pairs(freed) do
  if redis.call('HINCRBY', quotas, room, -bytes) <= 0 then redis.call('HDEL', quotas, room) end
end
redis.call('HINCRBY', quotas, 'queued', -count)
if redis.call('HINCRBY', held, ARGV[2], -size) <= 0 then redis.call('HDEL', held, ARGV[2]) end
if ARGV[1] == '1' then
  redis.call('HINCRBY', usage, 'envelopes', count)
  redis.call('HINCRBY', usage, 'bytes', size)
end
return count
""",
    flag=WHEN_FULL,
)

decode_envelopes: Decoder[list[Envelope]] = Decoder(list[Envelope], "a bundle")


class Slip(Record, frozen=True):
    """What the broker knows of a bundle without opening it."""

    sender: str
    room: str  # the quota that it counts against
    count: int
    size: int
    stored_at: float
    keep_s: int


_decode_slip: Decoder[Slip] = Decoder(Slip, "a bundle's slip")


class Bundle(NamedTuple):
    number: int
    slip: Slip
    packed: bytes


class Depth(NamedTuple):
    envelopes: int
    size: int
    oldest_at: float | None


class Route:
    """All that follows from a header on a stored lane, worked out once."""

    __slots__ = ("_arguments", "_names", "_room", "header")

    def __init__(self, header: Header, mailbox_quota: int) -> None:
        self.header = header
        names, device = AccountKeys(header.to_account), header.to_device
        friend = header.from_account if header.from_account != header.to_account else ""
        if friend:
            quota = defaults.FRIEND_QUOTA_BYTES
        else:
            quota = defaults.RECEIPTS_QUOTA_BYTES if header.lane is Lane.RECEIPTS else mailbox_quota
        self._room = f"{friend or header.from_device}:{header.lane.value}"
        self._names = (names.members, names.friends, names.mailbox(device), names.quotas(device), names.held)
        self._arguments = (
            device,
            header.from_device,
            friend,
            self._room,
            quota,
            names.device_channel(device),
            mailbox_quota * defaults.QUOTAS_AN_ACCOUNT,
        )

    def deposit(
        self,
        store: Store,
        envelopes: Sequence[Envelope],
        reader: str,
        done: Callable[[int | Problem], None],
    ) -> Slip:
        """`done` gets the bundle's number once it is durable. The connection `reader` is not woken."""
        packed = encode(envelopes)
        header = self.header
        slip = Slip(header.from_device, self._room, len(envelopes), len(packed), time.time(), header.keep_s)

        def reply(value: int | bytes | StoreError) -> None:
            if isinstance(value, int):
                done(value)
            else:
                done(value.problem if isinstance(value, StoreError) else Problem(value.decode()))

        store.start(
            _DEPOSIT, self._names, (*self._arguments, reader or "-", slip.count, encode(slip), packed), reply
        )
        return slip


class Mailbox:
    __slots__ = ("_device", "_names", "_store")

    def __init__(self, store: Store, account: str, device: str) -> None:
        self._store = store
        self._names = AccountKeys(account)
        self._device = device

    async def read(self, after: int, count: int = defaults.BUNDLES_A_READ) -> list[Bundle]:
        key = self._names.mailbox(self._device)
        entries = await self._store.call("XRANGE", key, f"0-{after + 1}", "+", "COUNT", count)
        return [Bundle(int(number[2:]), _decode_slip(fields[1]), fields[3]) for number, fields in entries]

    def remove(self, bundles: Sequence[tuple[int, Slip]], *, taken: bool) -> asyncio.Future[Any]:
        """Gives the number of envelopes removed. Those `taken` by the device count as usage."""
        names = self._names
        return self._store.run(
            _REMOVE,
            (names.mailbox(self._device), names.quotas(self._device), names.usage, names.held),
            int(taken),
            self._device,
            *(fact for number, slip in bundles for fact in (number, slip.room, slip.size, slip.count)),
        )

    async def sweep(self, doomed: Callable[[Slip], bool]) -> int:
        removed = after = 0
        while bundles := await self.read(after):
            after = bundles[-1].number
            if found := [(number, slip) for number, slip, _ in bundles if doomed(slip)]:
                removed += await self.remove(found, taken=False)
        return removed

    async def senders(self) -> set[str]:
        """The devices of this account, and the friends' accounts, that have mail waiting here."""
        rooms = await self._store.call("HKEYS", self._names.quotas(self._device))
        return {room.decode().partition(":")[0] for room in rooms if room != b"queued"}

    async def depth(self) -> Depth:
        fields = await self._store.call("HGETALL", self._names.quotas(self._device))
        rooms = dict(zip(fields[::2], map(int, fields[1::2]), strict=True))
        queued = rooms.pop(b"queued", 0)
        oldest = await self.read(0, 1) if queued else []
        return Depth(queued, sum(rooms.values()), oldest[0].slip.stored_at if oldest else None)
