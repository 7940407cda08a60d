"""`peerhail-broker worker`: an rq worker that takes JSON only and runs only the jobs in the catalog."""

import os
import signal
import sys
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
from broker.jobs.queue import open_queue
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

    told_to_stop = False

    def request_stop(self, signum: int, frame: Any) -> None:
        self.told_to_stop = True
        super().request_stop(signum, frame)  # type: ignore[no-untyped-call]

    def heartbeat(self, *arguments: Any, **options: Any) -> None:
        """rq would dial a lost server for ever. Ending the shift lets a Sentinel name the new one."""
        try:
            super().heartbeat(*arguments, **options)
        except RedisError as error:
            raise StopRequested from error


def run(settings: Settings, arguments: Namespace) -> int:
    logs.configure()
    if arguments.until_stdin_closes:
        threading.Thread(target=_exit_with_stdin, daemon=True).start()
    with open_queue(settings) as queue:
        queue.connection.ping()
    logs.info("worker ready", pid=os.getpid())
    while True:
        try:
            if _work_a_shift(settings):
                return 0
        except StoreError as error:
            logs.warning("job queue unavailable", reason=str(error))
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        time.sleep(defaults.PULSE_S)


def _work_a_shift(settings: Settings) -> bool:
    """Whether the worker was told to stop."""
    with open_queue(settings) as queue:
        worker = _Worker(
            [queue.name],
            connection=queue.connection,
            serializer=JSONSerializer,
            job_class=_job_class(settings),
        )
        try:
            worker.work(logging_level="WARNING")
        except RedisError:
            if not worker.told_to_stop:
                raise
        return worker.told_to_stop


def _exit_with_stdin() -> None:
    while os.read(0, 1024):
        pass
    os._exit(0)  # Jobs are safe to cut short.
