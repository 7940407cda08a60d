"""The replicas that serve this Redis. One is alive for as long as it listens on its own channel."""

import time

import msgspec

from broker import defaults
from broker.store import keys
from broker.store.node import READS, WHEN_FULL, Script
from broker.store.store import Store

_LIST = Script(
    """
local rows, all = {}, redis.call('HGETALL', KEYS[1])
for i = 1, #all, 2 do
  rows[#rows + 1] = {all[i + 1], redis.call('PUBSUB', 'SHARDNUMSUB', ARGV[1] .. all[i])[2]}
end
return rows
""",
    flag=READS,
)

_REPORT = Script("return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])", flag=WHEN_FULL)


class Report(msgspec.Struct, frozen=True):
    """JSON with named fields, since replicas of two releases meet during an upgrade."""

    id: str
    host: str
    version: str
    started_at: float
    reported_at: float
    connections: int
    url: str
    pin: bytes | None
    secret_fingerprint: str


async def report(store: Store, own: Report) -> None:
    await store.run(_REPORT, [keys.REPLICAS], own.id, msgspec.json.encode(own))


async def census(store: Store) -> tuple[list[Report], list[Report]]:
    """The living and the dead."""
    living: list[Report] = []
    dead: list[Report] = []
    for line, listeners in await store.run(_LIST, [keys.REPLICAS], keys.replica_channel("")):
        (living if listeners else dead).append(msgspec.json.decode(line, type=Report))
    return living, dead


def forget_old(store: Store, dead: list[Report]) -> None:
    for replica in dead:
        if time.time() - replica.reported_at > defaults.FORGET_REPLICA_S:
            store.call("HDEL", keys.REPLICAS, replica.id)
