"""The running broker: the replica behind uvicorn, its children, and an orderly stop."""

import asyncio
import gc
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import cast

import uvicorn

from broker import defaults, logs
from broker.errors import StoreError
from broker.host.addresses import BACKLOG
from broker.host.children import Child, Process
from broker.host.http import Http
from broker.host.private_redis import PrivateRedis
from broker.jobs.schedule import keep_scheduling
from broker.relay.lobby import Lobby
from broker.relay.replica import Replica
from broker.relay.socket import Socket
from broker.settings import PREFIX, Settings
from broker.tasks import spawn
from broker.web.app import create_app
from broker.web.clients import Paced

# Lets the last frames and the closing handshakes leave before the process does.
_LINGER_S = 0.05


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, replica: Replica, stop: asyncio.Event, on_ready: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self._replica = replica
        self._stop = stop
        self._on_ready = on_ready

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """`run` has them: uvicorn would raise them again, before the children are stopped."""
        yield

    async def main_loop(self) -> None:
        """In place of uvicorn's, which wakes ten times a second."""
        self._on_ready()
        await self._stop.wait()
        logs.info("draining")
        for server in self.servers:
            server.close()
        await self._replica.drain()
        await asyncio.sleep(_LINGER_S)
        self.servers = []  # Waiting for them would mean waiting for devices that do not read.


async def run(
    replica: Replica,
    listener: socket.socket,
    tls: ssl.SSLContext | None,
    redis: PrivateRedis | None,
    operator_token: str | None,
    on_ready: Callable[[], None],
) -> None:
    settings = replica.settings
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    config = uvicorn.Config(
        Paced(create_app(replica, operator_token), behind_proxy=settings.behind_proxy),
        http=cast(type[asyncio.Protocol], partial(Http, replica, Lobby())),
        ws=Socket,  # `Http` builds each one.
        ssl_context_factory=(lambda *_: tls) if tls else None,
        backlog=BACKLOG,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=int(defaults.STOP_S),
    )
    worker = Child("worker", partial(_launch_worker, settings))
    tasks = [spawn(replica.run())]
    try:
        await _first_contact(replica, redis, stop)
        if stop.is_set():
            return
        tasks.append(spawn(keep_scheduling(replica)))
        if redis:
            tasks += spawn(redis.child.keep_running()), spawn(_run_worker(worker))
        # Start-up's objects last for good, so the collector need not walk them again.
        gc.freeze()
        # By default it would walk every connection's objects several times a second while a fleet arrives.
        gc.set_threshold(20_000)
        await _Server(config, replica, stop, on_ready).serve([listener])
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        worker.stop()


async def _first_contact(replica: Replica, redis: PrivateRedis | None, stop: asyncio.Event) -> None:
    """Waits for Redis, and raises what is wrong if it does not come."""
    deadline = time.monotonic() + (defaults.REDIS_START_S if redis else defaults.REDIS_TIMEOUT_S)
    while not (replica.ready.is_set() or stop.is_set()):
        if redis and redis.child.exited:
            raise redis.failure()
        trouble = replica.trouble
        if trouble and (not isinstance(trouble, StoreError) or time.monotonic() > deadline):
            raise trouble
        with suppress(TimeoutError):
            await asyncio.wait_for(replica.ready.wait(), defaults.REDIS_RETRY_S)


async def _run_worker(worker: Child) -> None:
    await asyncio.sleep(defaults.WORKER_DELAY_S)
    await worker.keep_running()


def _launch_worker(settings: Settings) -> Process:
    """The worker ends when its stdin does, so it cannot outlive a `serve` that is killed."""
    given = {
        "DATA": str(settings.directory),
        "REDIS_URL": "",
        "JOBS_REDIS_URL": settings.jobs_redis_url or "",
    }
    return subprocess.Popen(
        # -P: a folder named `broker` in the working directory must not stand in for this package.
        [sys.executable, "-P", "-m", "broker", "worker", "--until-stdin-closes"],
        env=os.environ | {PREFIX + name: value for name, value in given.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    )
