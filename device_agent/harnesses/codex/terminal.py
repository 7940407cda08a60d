"""Whether a person's terminal still shows a thread.

The daemon keeps a thread loaded for a while after its last client has gone, and does not say that it has.
Mail delivered then would run a turn that nobody sees, so we follow the terminal's process.
"""

import asyncio
from collections.abc import Callable

from device_agent.concurrency import Alarm
from device_agent.errors import PeerhailError
from device_agent.harnesses.codex import programs
from device_agent.harnesses.codex.server import Server
from device_agent.harnesses.watching import Cancel, on_exit

_ASK_S = 10
# Longer than the daemon keeps an idle thread with no client. One that outlasts this has some other client.
_STILL_HELD_S = 90


class Terminal:
    def __init__(self, server: Server, thread: str, changed: Callable[[], object]) -> None:
        self._server = server
        self._thread = thread
        self._changed = changed
        self._cancel: Cancel = lambda: None
        self._own_resumes = 0
        self._closed = False
        self._outlasted = Alarm(self._someone_came)
        self.shown = False
        self.left = False  # neither is true of a thread that some other kind of client opened

    async def find(self) -> None:
        try:
            async with asyncio.timeout(_ASK_S):
                port = await programs.terminal_port(self._server, self._thread)
        except (PeerhailError, TimeoutError):
            return
        if not port:
            return
        pid = await programs.listener(port)
        self.shown, self.left = bool(pid), not pid
        if pid and not self._closed:
            self._cancel = on_exit(pid, self._exited)

    def _exited(self) -> None:
        self.shown, self.left = False, True
        self._changed()

    def rests(self, resting: bool) -> None:
        if resting and self.left:
            self._outlasted.set(_STILL_HELD_S)
        else:
            self._outlasted.cancel()

    def expect_own_resume(self) -> None:
        self._own_resumes += 1

    def resumed(self) -> None:
        """Every client is told a thread's goal when any of them resumes it."""
        if self._own_resumes:
            self._own_resumes -= 1
        else:
            self.left = False

    def _someone_came(self) -> None:
        self.left = False
        self._changed()

    def close(self) -> None:
        self._closed = True
        self._cancel()
        self._outlasted.cancel()
