"""The jobs. A worker runs these and nothing else."""

import time
from collections.abc import Awaitable, Callable

from broker import logs
from broker.settings import Settings
from broker.store import keys, rosters, upkeep
from broker.store.store import Store
from broker.store.topology import Topology

# Each is run for every account, and is safe to run twice or to cut short.
JOBS: dict[str, Callable[[Store, str], Awaitable[int]]] = {
    "peerhail.expire_mail": upkeep.expire_mail,
    "peerhail.purge": upkeep.purge,
    "peerhail.roll_up_usage": upkeep.roll_up_usage,
}


async def perform(settings: Settings, name: str) -> None:
    async with Store.open(Topology(settings.store_url)) as store:
        count = sum([await JOBS[name](store, account) for account in await rosters.accounts(store)])
        await store.call("HSET", keys.JOBS_DONE, name, int(time.time()))
    logs.info("job done", job=name, count=count)


async def last_done(store: Store) -> dict[str, int | None]:
    times = await store.call("HMGET", keys.JOBS_DONE, *JOBS)
    return {name: int(at) if at else None for name, at in zip(JOBS, times, strict=True)}
