"""`peerhail-broker worker`: an rq worker that takes JSON only and runs only the jobs in the catalog."""

import os
import secrets
import signal
import threading
import time
from argparse import Namespace
from functools import partial
from typing import Any

from redis.exceptions import RedisError
from rq import SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer

from broker import defaults, logs
from broker.errors import StoreError
from broker.jobs.catalog import JOBS, perform
from broker.jobs.queue import WORKER_PREFIX, open_queue
from broker.settings import Settings


def _job_class(settings: Settings) -> type[Job]:
    class ListedJob(Job):
        """Plain rq would import and call whatever a job in Redis names, and post to any URL in it."""

        @property
        def func(self) -> Any:
            if self.func_name not in JOBS or self.instance or self.args or self.kwargs:
                raise ValueError("this is not one of the broker's jobs")
            return partial(perform, settings, self.func_name)

        def restore(self, raw_data: Any) -> None:
            super().restore(raw_data)
            self._success_callback_name = self._failure_callback_name = self._stopped_callback_name = None
            self.webhooks = []

    return ListedJob


class _Worker(SimpleWorker):
    """It does not fork, which is unsafe on macOS."""

    def _install_signal_handlers(self) -> None:
        """rq's own can miss a signal that comes between two jobs."""

    def heartbeat(self, *arguments: Any, **options: Any) -> None:
        """rq would dial a lost server for ever. Starting afresh lets a Sentinel name the new one."""
        try:
            super().heartbeat(*arguments, **options)
        except RedisError as error:
            raise StopRequested from error


def run(settings: Settings, arguments: Namespace) -> int:
    logs.configure()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _exit)
    if arguments.until_stdin_closes:
        threading.Thread(target=_exit_with_stdin, daemon=True).start()
    with open_queue(settings) as queue:
        queue.connection.ping()
    logs.info("worker ready", pid=os.getpid())
    while True:
        try:
            with open_queue(settings) as queue:
                _Worker(
                    [queue.name],
                    name=WORKER_PREFIX + secrets.token_hex(8),
                    connection=queue.connection,
                    serializer=JSONSerializer,
                    job_class=_job_class(settings),
                ).work(logging_level="WARNING")
        except StoreError as error:
            logs.warning("job queue unavailable", reason=str(error))
        time.sleep(defaults.PULSE_S)


def _exit(*_: object) -> None:
    """At once: every job is safe to cut short, and comes round again."""
    os._exit(0)


def _exit_with_stdin() -> None:
    while os.read(0, 1024):
        pass
    _exit()
