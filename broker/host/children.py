"""A child process that is started again when it dies."""

import asyncio
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from broker import defaults, logs
from broker.errors import BrokerError

Process = subprocess.Popen[bytes]


class Child:
    def __init__(self, name: str, launch: Callable[[], Process]) -> None:
        self._name = name
        self._launch = launch
        self._process: Process | None = None

    @property
    def exited(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def start(self) -> None:
        self.stop()
        self._process = self._launch()

    async def keep_running(self) -> None:
        """Until cancelled. Starts the child if it has not been started."""
        pause_s = defaults.RESTART_S
        while True:
            began = time.monotonic()
            try:
                if self._process is None or self.exited:
                    await asyncio.to_thread(self.start)
                assert self._process
                logs.warning("child exited", child=self._name, status=await _exit_of(self._process))
            except (OSError, BrokerError) as error:
                logs.warning("child did not start", child=self._name, reason=str(error))
            if time.monotonic() - began > defaults.MAX_RESTART_S:
                pause_s = defaults.RESTART_S
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, defaults.MAX_RESTART_S)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.terminate()
                process.send_signal(signal.SIGCONT)
                try:
                    process.wait(defaults.STOP_S)
                except subprocess.TimeoutExpired:
                    process.kill()


async def _exit_of(process: Process) -> int:
    """Waits on a thread of its own: one from the loop's pool would hold up the loop's shutdown."""
    loop = asyncio.get_running_loop()
    exited = asyncio.Event()

    def wait() -> None:
        process.wait()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(exited.set)

    threading.Thread(target=wait, daemon=True).start()
    await exited.wait()
    return process.returncode
