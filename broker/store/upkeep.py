"""Work that walks over mailboxes and counters: expiry, purges and usage roll-ups."""

import time
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from broker import defaults
from broker.store import access, rosters
from broker.store.keys import AccountKeys
from broker.store.mailboxes import Mailbox
from broker.store.node import WHEN_FULL, Script
from broker.store.store import Store

# Moves the running counts into a day's, and drops days before ARGV[2].
_ROLL_UP = Script(
    """
for _, unit in ipairs({'envelopes', 'bytes'}) do
  local amount = redis.call('HGET', KEYS[1], unit)
  if amount then
    redis.call('HINCRBY', KEYS[1], ARGV[1] .. ' ' .. unit, amount)
    redis.call('HDEL', KEYS[1], unit)
  end
end
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if field < ARGV[2] then redis.call('HDEL', KEYS[1], field) end
end
""",
    flag=WHEN_FULL,
)


class DayUsage(NamedTuple):
    day: str
    envelopes: int
    size: int


async def _members(store: Store, account: str) -> list[str]:
    return [device.decode() for device in await store.call("HKEYS", AccountKeys(account).members)]


async def expire_mail(store: Store, account: str) -> int:
    now = time.time()
    removed = 0
    for device in await _members(store, account):
        removed += await Mailbox(store, account, device).sweep(
            lambda slip: slip.stored_at + slip.keep_s < now
        )
    return removed


async def drop_mail_from(store: Store, account: str, devices: Collection[str]) -> int:
    """Drops what these former members left waiting, for their own account and for its friends."""
    removed = 0
    traces = {account, *devices}
    for owner in {account, *await access.friends_of(store, account)}:
        for device in await _members(store, owner):
            mailbox = Mailbox(store, owner, device)
            if traces & await mailbox.senders():
                removed += await mailbox.sweep(lambda slip: slip.sender in devices)
    return removed


async def purge(store: Store, account: str) -> int:
    """Clears away a deleted account, or what a replica that died during a revocation left undone."""
    filed = await rosters.load(store, account)
    if filed.deleted:
        await rosters.purge(store, account)
    if filed.roster and filed.roster.revoked:
        return await drop_mail_from(store, account, filed.roster.revoked)
    return 0


def _day(ago: int = 0) -> str:
    return (datetime.now(UTC) - timedelta(days=ago)).date().isoformat()


async def roll_up_usage(store: Store, account: str) -> int:
    await store.run(_ROLL_UP, [AccountKeys(account).usage], _day(), _day(defaults.USAGE_DAYS - 1))
    return 1


async def usage(store: Store, account: str) -> list[DayUsage]:
    """Stored envelopes that devices took, by UTC day. What is not rolled up yet counts as today's."""
    fields = await store.call("HGETALL", AccountKeys(account).usage)
    days: dict[str, dict[str, int]] = {}
    for field, amount in zip(fields[::2], fields[1::2], strict=True):
        day, _, unit = field.decode().rpartition(" ")
        days.setdefault(day or _day(), {"envelopes": 0, "bytes": 0})[unit] += int(amount)
    return [DayUsage(day, units["envelopes"], units["bytes"]) for day, units in sorted(days.items())]
