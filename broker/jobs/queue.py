"""The rq queue. rq is synchronous, so a replica uses this from a thread."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from redis import ConnectionPool, Redis
from redis.connection import UnixDomainSocketConnection
from redis.exceptions import RedisError
from rq import Queue
from rq.command import PUBSUB_CHANNEL_TEMPLATE
from rq.serializers import JSONSerializer

from broker import defaults
from broker.errors import BrokerError, StoreFull, Unavailable
from broker.settings import Settings
from broker.store.node import is_full
from broker.store.topology import Topology, short_path

WORKER_PREFIX = "peerhail-"

_NAME = "peerhail"
_KEEP_FAILURES_S = 86400


class QueueHealth(NamedTuple):
    workers: int
    queued: int
    failed: int


class _AnyLengthSocket(UnixDomainSocketConnection):
    def _connect(self) -> Any:
        path = self.path
        try:
            with short_path(path) as self.path:
                return super()._connect()  # type: ignore[no-untyped-call]
        finally:
            self.path = path


@contextmanager
def open_queue(settings: Settings) -> Iterator[Queue]:
    topology = Topology(settings.jobs_redis_url or settings.store_url)
    if topology.kind == "cluster":
        raise BrokerError("rq cannot use a Redis Cluster; give --jobs-redis-url a Redis of its own")
    (shard,) = asyncio.run(topology.locate())
    timeout_s = defaults.REDIS_TIMEOUT_S
    pool = ConnectionPool.from_url(shard.url, socket_timeout=timeout_s, socket_connect_timeout=timeout_s)
    if pool.connection_class is UnixDomainSocketConnection:
        pool.connection_class = _AnyLengthSocket
    try:
        yield Queue(_NAME, Redis(connection_pool=pool), serializer=JSONSerializer)
    except RedisError as error:
        kind = StoreFull if is_full(error) else Unavailable
        raise kind(f"cannot use the job queue at {topology.label}: {error}") from None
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
    """Counts the workers that listen. rq's own list keeps a killed one for minutes, and none after a wipe."""
    with open_queue(settings) as queue:
        listening = queue.connection.pubsub_channels(PUBSUB_CHANNEL_TEMPLATE % f"{WORKER_PREFIX}*")
        return QueueHealth(
            len(listening), queue.count, queue.failed_job_registry.get_job_count(cleanup=False)
        )
