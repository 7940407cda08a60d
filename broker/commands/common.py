"""What the operator's commands share."""

import asyncio
from collections.abc import Awaitable, Callable

from broker.errors import BrokerError, Unavailable
from broker.settings import Settings
from broker.store.store import Store
from broker.store.topology import Topology

_COMMAND_S = 120.0


def with_store[T](settings: Settings, work: Callable[[Store], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Store.open(Topology(settings.store_url)) as store, asyncio.timeout(_COMMAND_S):
            return await work(store)

    try:
        return asyncio.run(run())
    except TimeoutError:
        raise Unavailable("Redis stopped answering; run `peerhail-broker doctor`") from None
    except Unavailable as error:
        if settings.redis_url:
            raise
        raise BrokerError(
            f"no broker is running in {settings.directory}; start one with `peerhail-broker serve`, "
            "or name another with --data or --redis-url"
        ) from error
