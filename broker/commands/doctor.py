"""`peerhail-broker doctor`."""

import json
from argparse import Namespace
from functools import partial
from typing import NamedTuple

from broker.commands.common import with_store
from broker.errors import BrokerError
from broker.host.private_redis import find_server
from broker.settings import Settings
from broker.store.store import Store
from broker.web import status


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


def run(settings: Settings, arguments: Namespace) -> int:
    checks = []
    if not settings.redis_url:
        server = find_server()
        checks.append(
            Check("program", bool(server), server or "no Redis server; run `peerhail-broker setup`")
        )
    try:
        checks += with_store(settings, partial(_examine, settings))
    except BrokerError as error:
        checks.append(Check("redis", False, str(error)))
    healthy = all(check.ok for check in checks)
    if arguments.json:
        print(json.dumps({"ok": healthy, "checks": [check._asdict() for check in checks]}))
    else:
        for name, ok, detail in checks:
            print(f"{'ok' if ok else 'FAIL':4}  {name:8}  {detail}")
    return 0 if healthy else 1


async def _examine(settings: Settings, store: Store) -> list[Check]:
    redis = await status.redis_status(store, settings)
    versions = ", ".join(server.version or "version unknown" for server in redis.servers)
    replicas = await status.replica_status(store)
    running = ", ".join(f"{each.host} ({each.version}, {each.connections} connected)" for each in replicas)
    worker = await status.worker_status(store, settings)
    jobs = f"{worker.workers} running; {worker.queued_jobs} jobs waiting, {worker.failed_jobs} failed"
    return [
        *_checks("redis", redis.problems, f"{redis.mode}, {versions}"),
        Check("replicas", bool(replicas), running or "none is running; run `peerhail-broker serve`"),
        *_checks("worker", worker.problems, jobs),
    ]


def _checks(name: str, problems: list[str], otherwise: str) -> list[Check]:
    return [Check(name, False, problem) for problem in problems] or [Check(name, True, otherwise)]
