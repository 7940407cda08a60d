"""A program in a tmux terminal, driven as a person would."""

import contextlib
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from tests.rig.waiting import PATIENCE, wait_until
from tests.support.devices import is_gone

# Large, so that what a test looks for is rarely wrapped or scrolled away.
COLUMNS, ROWS = 200, 100
_KEY_S = 4.0


class Terminal:
    """Each has a tmux server of its own, since a server hands its first environment to every window."""

    def __init__(self, command: Sequence[str], socket: Path, env: dict[str, str], cwd: Path) -> None:
        self._socket = socket
        self._env = env
        options = ["set", "-g", "remain-on-exit", "on", ";", "set", "-g", "focus-events", "on", ";"]
        start = ["new-session", "-d", "-x", COLUMNS, "-y", ROWS, "-c", cwd, "-P", "-F", "#{pane_pid}"]
        # Through env, a command of one word is not handed to a shell.
        self.pid = int(self._tmux(*options, *start, "env", *command))

    def screen(self) -> str:
        """What the terminal shows now, after what has scrolled off it, without the empty lines."""
        lines = self._tmux("capture-pane", "-p", "-J", "-S", "-").splitlines()
        return "\n".join(line.rstrip() for line in lines if line.strip())

    def wait_for(self, wanted: str | re.Pattern, timeout: float = PATIENCE) -> str:
        pattern = re.compile(re.escape(wanted)) if isinstance(wanted, str) else wanted
        found = wait_until(
            lambda: pattern.search(self.screen()), lambda: f"No {wanted!r} on:\n{self.screen()}", timeout
        )
        return found.string

    def wait_gone(self, text: str, timeout: float = PATIENCE) -> None:
        wait_until(lambda: text not in self.screen(), lambda: f"Still {text!r} on:\n{self.screen()}", timeout)

    def wait_ended(self) -> None:
        """Asks the kernel, since on a loaded computer tmux can fail to show "Pane is dead"."""
        with contextlib.suppress(psutil.NoSuchProcess):
            program = psutil.Process(self.pid)
            wait_until(lambda: is_gone(program), lambda: f"Still running:\n{self.screen()}")

    def type(self, text: str) -> None:
        self._tmux("send-keys", "-H", *(f"{byte:x}" for byte in text.encode()))

    def press(self, *keys: str) -> None:
        """Keys go by tmux's names: Enter, Escape, Down, BTab, C-c."""
        self._tmux("send-keys", *keys)

    def press_until(self, key: str, worked: Callable[[str], object]) -> None:
        """A dialog that has only just opened can ignore a key. So the key is repeated until the screen shows
        that it worked, but rarely enough that a slow screen gets no second one."""
        deadline = time.monotonic() + PATIENCE
        while True:
            self.press(key)
            with contextlib.suppress(AssertionError):
                wait_until(lambda: worked(self.screen()), timeout=_KEY_S)
                return
            assert time.monotonic() < deadline, f"{key} did not work on:\n{self.screen()}"

    def choose(self, option: str) -> None:
        """Enter, on a dialog that shows `option`, until that is gone."""
        self.wait_for(option)
        self.press_until("Enter", lambda screen: option not in screen)

    def submit(self, text: str) -> None:
        """Enter a prompt. It is pasted, since a TUI takes Enter after very fast typing for a new line."""
        ending = "".join(text.split())[-20:]

        def times_shown() -> int:
            screen = self.screen()
            return "".join(screen.split()).count(ending) + screen.count("[Pasted")

        before = times_shown()
        self._tmux("load-buffer", "-", ";", "paste-buffer", "-d", "-p", stdin=text)
        wait_until(lambda: times_shown() > before, lambda: f"{text!r} did not show on:\n{self.screen()}")
        self.press("Enter")

    def close(self) -> None:
        """Close the window, which hangs up on the program."""
        self._tmux("kill-server")

    def _tmux(self, *arguments: object, stdin: str = "") -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(self._socket), *map(str, arguments)]
        done = subprocess.run(
            command, env=self._env, input=stdin, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
