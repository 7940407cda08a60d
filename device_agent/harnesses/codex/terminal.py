"""Whether a person's terminal still shows a thread.

The daemon keeps a thread loaded for a while after its last client has gone, and does not say that it has.
So that such a chat is listed as closed, we follow the terminal's process, and take a terminal that opens
another thread to have left this one. Before mail goes in, `Live.attached` makes sure.
"""

from collections.abc import Callable
from contextlib import suppress

from device_agent.concurrency import Alarm, within
from device_agent.errors import PeerhailError
from device_agent.harnesses.codex import programs
from device_agent.harnesses.codex.server import Server
from device_agent.harnesses.kit.watching import Cancel, on_exit

_ASK_S = 10
# Longer than the daemon keeps an idle thread with no client. One that outlasts this has some other client.
_STILL_HELD_S = 90


class Terminal:
    """`departed` is called when the terminal has ended, and is to call `find_another`."""

    def __init__(
        self, server: Server, thread: str, changed: Callable[[], object], departed: Callable[[], object]
    ) -> None:
        self._server = server
        self._thread = thread
        self._changed = changed
        self._departed = departed
        self._has_guest = False  # a second client has opened the thread
        self._cancel: Cancel = lambda: None
        self._own_resumes = 0
        self._closed = False
        self._outlasted = Alarm(self._someone_came)
        self.pid: int | None = None  # None too for a thread that some other kind of client opened
        self.left = False

    @property
    def shown(self) -> bool:
        return bool(self.pid) and not self.left

    async def find(self) -> None:
        with suppress(PeerhailError):
            if port := await within(_ASK_S, programs.terminal_port(self._server, self._thread)):
                self._follow(await programs.listener(port) or await programs.resumer(self._thread))
                self.left = not self.pid

    def _follow(self, pid: int | None) -> None:
        self._cancel()
        self.pid = pid
        if pid and not self._closed:
            self._cancel = on_exit(pid, self._exited)

    def _exited(self) -> None:
        self.pid = None
        self._departed()

    async def find_another(self) -> bool:
        """The terminal that we followed has gone. False if no other client can have the thread open."""
        pid = await programs.resumer(self._thread)
        has_guest, self._has_guest = self._has_guest, False
        self._follow(pid)
        if not (pid or has_guest):
            self.leave()
        return not self.left

    def leave(self) -> None:
        self.left = True
        self._changed()

    def prompted(self) -> None:
        """By the person, who has not left after all."""
        if self.pid:
            self.left = False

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
            self._has_guest |= self.shown
            self.left = False

    def _someone_came(self) -> None:
        self.left = False
        self._changed()

    def close(self) -> None:
        self._closed = True
        self._cancel()
        self._outlasted.cancel()
