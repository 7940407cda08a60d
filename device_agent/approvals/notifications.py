"""Tells the person, on their desktop, that something waits for them."""

import asyncio
import logging
import shutil
from contextlib import suppress
from subprocess import DEVNULL

from device_agent.concurrency import Background
from device_agent.config import Config

log = logging.getLogger(__name__)

# Whatever arrives this soon after a notification is gathered into the next one.
QUIET_S = 10.0
# A notifier can hang on a desktop that has no notification service.
_NOTIFIER_S = 5.0

_HINT = "See `peerhail console`."
# The text follows as one last argument, so it is never read as script or as an option.
_NOTIFIERS = {
    "osascript": (
        *("-e", "on run argv"),
        *("-e", 'display notification (item 1 of argv) with title "peerhail"'),
        *("-e", "end run", "--"),
    ),
    "notify-send": ("--app-name=peerhail", "--", "peerhail"),
}


class Notifications:
    def __init__(self, config: Config, background: Background, quiet_s: float = QUIET_S) -> None:
        self._config = config
        self._background = background
        self._quiet_s = quiet_s
        self._task: asyncio.Task[None] | None = None
        self._latest = ""
        self._untold = 0

    def announce(self, what: str) -> None:
        self._latest = what
        self._untold += 1
        if not self._task or self._task.done():
            self._task = self._background.spawn(self._tell())

    async def _tell(self) -> None:
        while count := self._untold:
            self._untold = 0
            if self._config.settings.notifications.enabled:
                more = f" (and {count - 1} more)" if count > 1 else ""
                await _show(f"{self._latest}{more}. {_HINT}")
                await asyncio.sleep(self._quiet_s)


async def _show(text: str) -> None:
    for name, arguments in _NOTIFIERS.items():
        if program := shutil.which(name):
            try:
                await _run(program, *arguments, text)
            except OSError as error:
                log.warning("%s showed no notification: %r", name, error)
            return


async def _run(*command: str) -> None:
    process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
    try:
        await asyncio.wait_for(process.wait(), _NOTIFIER_S)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
