"""Gathers the status of an account, or of the whole broker, from Redis."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import chain
from typing import Literal, cast

from broker.errors import BrokerError, StoreError
from broker.jobs.catalog import last_done
from broker.protocol.frames import Presence
from broker.protocol.names import fold
from broker.protocol.roster import Member, Roster
from broker.protocol.version import __version__
from broker.settings import Settings
from broker.store import replicas, rosters, upkeep
from broker.store.disk import Disk
from broker.store.mailboxes import Depth, Mailbox
from broker.store.presence import PresenceBook, Sighting
from broker.store.store import Store
from broker.web import models
lazy from broker.jobs.queue import health  # rq is slow to import

# Enough to share round trips, and few enough that relaying does not wait behind them.
_ACCOUNTS_AT_ONCE = 16

_NEARLY_FULL = 0.9


def _at(timestamp: float) -> datetime:
    return datetime.fromtimestamp(round(timestamp, 3), UTC)


async def account_status(store: Store, settings: Settings, account: str) -> models.AccountStatus | None:
    roster = (await rosters.load(store, account)).roster
    return await _account(store, settings, roster) if roster else None


async def _account(store: Store, settings: Settings, roster: Roster) -> models.AccountStatus:
    account = roster.account
    book = PresenceBook(store, account, silence_s=settings.silence, grace_s=settings.reconnect_grace)
    sightings = {sighting.device: sighting for sighting in await book.look()}
    devices = [
        _device(member, sightings.get(member.id), await Mailbox(store, account, member.id).depth())
        for member in roster.members.values()
    ]
    days = [
        models.DayUsage(day=date.fromisoformat(day), envelopes=envelopes, bytes=size)
        for day, envelopes, size in await upkeep.usage(store, account)
    ]
    usage = models.Usage(
        envelopes=sum(day.envelopes for day in days), bytes=sum(day.bytes for day in days), days=days
    )
    return models.AccountStatus(
        account=account, time=_at(time.time()), broker_version=__version__, devices=devices, usage=usage
    )


def _device(member: Member, sighting: Sighting | None, depth: Depth) -> models.DeviceStatus:
    return models.DeviceStatus(
        id=member.id,
        name=member.name,
        presence=sighting.presence if sighting else Presence.OFFLINE,
        since=_at(sighting.since_ms / 1000) if sighting else None,
        last_seen=_at(sighting.last_seen_ms / 1000) if sighting else None,
        version=sighting.software if sighting else None,
        queued=depth.envelopes,
        queued_bytes=depth.size,
        oldest_queued_s=round(max(0.0, time.time() - depth.oldest_at), 3) if depth.oldest_at else None,
    )


async def accounts(
    store: Store, settings: Settings, *, after: str = "", find: str = "", limit: float = math.inf
) -> tuple[list[models.AccountStatus], str | None]:
    """Those that match, in the order of their ids, and where the next page starts if there is one."""
    ids = [account for account in await rosters.accounts(store) if account > after]
    wanted = fold(find)
    page: list[models.AccountStatus] = []
    for at in range(0, len(ids), _ACCOUNTS_AT_ONCE):
        some = await asyncio.gather(*(rosters.load(store, each) for each in ids[at : at + _ACCOUNTS_AT_ONCE]))
        matches = [roster for _, roster in some if roster and _matches(roster, wanted)]
        room = int(min(len(matches), limit - len(page)))
        page += await asyncio.gather(*(_account(store, settings, roster) for roster in matches[:room]))
        if room < len(matches):
            return page, page[-1].account
    return page, None


def _matches(roster: Roster, wanted: str) -> bool:
    names = (fold(member.name) for member in roster.members.values())
    return any(wanted in text for text in chain([roster.account], roster.members, names))


async def replica_status(store: Store) -> list[models.ReplicaStatus]:
    living, _ = await replicas.census(store)
    return [
        models.ReplicaStatus(
            id=replica.id,
            host=replica.host,
            version=replica.version,
            started_at=_at(replica.started_at),
            reported_at=_at(replica.reported_at),
            connections=replica.connections,
        )
        for replica in sorted(living, key=lambda replica: replica.started_at)
    ]


async def redis_status(store: Store, settings: Settings) -> models.RedisStatus:
    infos = await store.info()
    problems = [problem for info in infos for problem in _redis_problems(info)]
    with suppress(StoreError):  # Hosted services often forbid CONFIG.
        if any(reply[1:] != [b"always"] for reply in await store.ask_all("CONFIG", "GET", "appendfsync")):
            problems.append("Redis answers before a write is on disk; set appendfsync always")
    if Disk(settings).is_full():
        problems.append(
            f"the disk is nearly full, so new mail is refused; free space in {settings.directory}"
        )
    servers = [
        models.RedisServerStatus(
            version=info.get("valkey_version") or info.get("redis_version"),
            used_memory=int(info.get("used_memory", 0)) or None,
            max_memory=int(info.get("maxmemory", 0)) or None,
        )
        for info in infos
    ]
    mode = store.topology.kind or ("single" if settings.redis_url else "private")
    return models.RedisStatus(
        mode=cast(Literal["private", "single", "sentinel", "cluster"], mode),
        healthy=not problems,
        problems=list(dict.fromkeys(problems)),
        servers=servers,
    )


def _redis_problems(info: dict[str, str]) -> Iterator[str]:
    if info.get("aof_enabled") == "0":
        yield "Redis loses waiting mail when it stops; set appendonly yes"
    if info.get("maxmemory_policy", "noeviction") != "noeviction":
        yield "Redis may evict mail and rosters; set maxmemory-policy noeviction"
    if 0 < int(info.get("maxmemory", 0)) * _NEARLY_FULL < int(info.get("used_memory", 0)):
        yield "Redis is at or near maxmemory, where new mail is refused; raise it"
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        yield "Redis cannot write to its disk; free space there"


async def worker_status(store: Store, settings: Settings) -> models.WorkerStatus:
    workers = queued = failed = 0
    try:
        workers, queued, failed = await asyncio.to_thread(_queue_health, settings)
        problems = (
            [] if workers else ["no worker runs, so old mail is not expired; run `peerhail-broker worker`"]
        )
    except BrokerError as error:
        problems = [str(error)]
    return models.WorkerStatus(
        healthy=not problems,
        problems=problems,
        workers=workers,
        queued_jobs=queued,
        failed_jobs=failed,
        last_done={name: _at(at) if at else None for name, at in (await last_done(store)).items()},
    )


def _queue_health(settings: Settings) -> tuple[int, int, int]:
    return health(settings)


async def broker_status(
    store: Store, settings: Settings, after: str, find: str, limit: int
) -> models.BrokerStatus:
    page, next_after = await accounts(store, settings, after=after, find=find, limit=limit)
    return models.BrokerStatus(
        time=_at(time.time()),
        broker_version=__version__,
        accounts=page,
        next=next_after,
        replicas=await replica_status(store),
        redis=await redis_status(store, settings),
        worker=await worker_status(store, settings),
    )
