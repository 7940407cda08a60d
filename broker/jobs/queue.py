"""The rq queue. rq is synchronous, so a replica uses this from a thread."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from redis import ConnectionPool, Redis
from redis.connection import parse_url
from redis.exceptions import RedisError
from rq import Queue, Worker
from rq.command import PUBSUB_CHANNEL_TEMPLATE
from rq.serializers import JSONSerializer

from broker import defaults
from broker.errors import BrokerError, StoreFull, Unavailable
from broker.settings import Settings
from broker.store.node import is_full
from broker.store.topology import Topology, reachable

_NAME = "peerhail"
_KEEP_FAILURES_S = 86400


class QueueHealth(NamedTuple):
    workers: int
    queued: int
    failed: int


@contextmanager
def open_queue(settings: Settings, timeout_s: float = defaults.REDIS_TIMEOUT_S) -> Iterator[Queue]:
    topology = Topology(settings.jobs_redis_url or settings.store_url)
    if topology.kind == "cluster":
        raise BrokerError("rq cannot use a Redis Cluster; give --jobs-redis-url a Redis of its own")
    (shard,) = asyncio.run(topology.locate())
    timeouts = {"socket_timeout": timeout_s, "socket_connect_timeout": defaults.REDIS_TIMEOUT_S}
    with reachable(parse_url(shard.url) | timeouts) as options:  # type: ignore[no-untyped-call]
        pool = ConnectionPool(**options)
        try:
            yield Queue(_NAME, Redis(connection_pool=pool), serializer=JSONSerializer)
        except RedisError as error:
            if is_full(error):
                raise StoreFull(f"the job queue's Redis is full: {error}") from None
            raise Unavailable(f"cannot use the job queue at {topology.label}: {error}") from None
        finally:
            pool.disconnect()


def enqueue(settings: Settings, names: Iterable[str]) -> None:
    """A job that is still waiting is not queued again, so nothing piles up while no worker runs."""
    with open_queue(settings) as queue:
        waiting = set(queue.get_job_ids())
        for name in names:
            if (job_id := name.replace(".", "-")) not in waiting:
                queue.enqueue_call(
                    name,
                    job_id=job_id,
                    timeout=defaults.JOB_TIMEOUT_S,
                    result_ttl=0,
                    failure_ttl=_KEEP_FAILURES_S,
                )


def health(settings: Settings) -> QueueHealth:
    """A killed worker stays registered for minutes, but stops listening at once."""
    with open_queue(settings) as queue:
        prefix = Worker.redis_worker_namespace_prefix
        channels = [
            PUBSUB_CHANNEL_TEMPLATE % key.removeprefix(prefix) for key in Worker.all_keys(queue=queue)
        ]
        listening = queue.connection.pubsub_numsub(*channels) if channels else []
        failed = queue.failed_job_registry.get_job_count(cleanup=False)
        return QueueHealth(sum(count > 0 for _, count in listening), queue.count, failed)
