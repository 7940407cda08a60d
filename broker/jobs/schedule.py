"""Queues the periodic jobs. Any replica may; a lock in Redis lets one do so each period."""

import asyncio

from broker import defaults, logs
from broker.errors import BrokerError, StoreFull
from broker.jobs.catalog import JOBS, perform
from broker.relay.replica import Replica
from broker.settings import Settings
from broker.store import keys
from broker.store.node import WHEN_FULL, Script
lazy from broker.jobs.queue import enqueue  # rq is slow to import

# Expiry is what frees a full Redis. Gives 0 with the lock, or else the time that the lock has left.
_LOCK = Script(
    """
if redis.call('SET', KEYS[1], '', 'NX', 'PX', ARGV[1]) then return 0 end
return math.max(1, redis.call('PTTL', KEYS[1]))
""",
    flag=WHEN_FULL,
)

_RETRY_S = 60.0


async def keep_scheduling(replica: Replica) -> None:
    settings = replica.settings
    wait_s = defaults.WORKER_DELAY_S
    while True:
        await asyncio.sleep(min(wait_s, settings.jobs_every))
        try:
            store = (await replica.hub()).store
            left_ms = await store.run(_LOCK, [keys.JOBS_LOCK], int(settings.jobs_every * 1000))
            wait_s = left_ms / 1000 or settings.jobs_every
            if not left_ms:
                await _queue_or_run(settings)
        except BrokerError as error:
            logs.warning("jobs not queued", reason=str(error))
            wait_s = _RETRY_S


async def _queue_or_run(settings: Settings) -> None:
    try:
        await asyncio.to_thread(_enqueue, settings)
    except StoreFull:
        # A full Redis takes no job, and only this one can make room.
        await perform(settings, "peerhail.expire_mail")


def _enqueue(settings: Settings) -> None:
    enqueue(settings, JOBS)
