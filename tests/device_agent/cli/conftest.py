import os
import pty
import re
import shutil
import subprocess
import termios
import threading
from contextlib import suppress

import pytest

from tests.support.devices import PEERHAIL
from tests.support.waiting import eventually

_STYLING = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Makes the terminal the command's own, so that Ctrl-C reaches it, even if the tests run with it ignored.
_AS_LEADER = """
import os, signal, sys
os.login_tty(0)
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""


class Terminal:
    """A command on a pseudo-terminal."""

    def __init__(self, device, words, columns=200, **variables):
        self._keyboard, self._line = pty.openpty()
        termios.tcsetwinsize(self._line, (50, columns))
        self.process = subprocess.Popen(
            [os.path.join(os.path.dirname(PEERHAIL), "python"), "-c", _AS_LEADER, PEERHAIL, *words],
            stdin=self._line,
            env=device.env | {"TERM": "xterm"} | variables,
            cwd=device.folder,
        )
        os.close(self._line)
        self._received = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._keyboard, 1 << 16):
                self._received += chunk

    @property
    def raw(self):
        return self._received.decode(errors="replace")

    @property
    def text(self):
        return _STYLING.sub("", self.raw)

    def shows(self, pattern):
        with suppress(AssertionError):
            return eventually(lambda: re.search(pattern, self.text), 90)
        raise AssertionError(f"no {pattern!r} in:\n{self.text}")

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def finish(self):
        code = self.process.wait(90)
        self._reader.join()
        assert "Traceback" not in self.text, self.text
        return code

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)


@pytest.fixture
def terminal():
    opened = []

    def run(device, *words, **variables):
        opened.append(Terminal(device, words, **variables))
        return opened[-1]

    yield run
    for one in opened:
        one.close()


@pytest.fixture
def bare_device(new_device):
    """Makes devices whose PATH holds only the named programs: no harness, and no service manager."""

    def make(name, *programs):
        device = new_device(name)
        (device.folder / "bin").mkdir()
        for found in filter(None, map(shutil.which, programs)):
            (device.folder / "bin" / os.path.basename(found)).symlink_to(found)
        device.env["PATH"] = str(device.folder / "bin")
        return device

    return make
