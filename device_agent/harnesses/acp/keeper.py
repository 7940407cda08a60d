"""Runs a chat's program, and ends it with all that it started: `python -m ...keeper FD COMMAND...`.

FD is a pipe whose other end only the agent holds, so it closes even when the agent is killed. Closing the
program's input would not do: Gemini CLI lives on, and so do the commands that a program was running.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 1.0  # for the program to save its session


def _end_descendants() -> None:
    number = signal.SIGTERM
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.Error):
                process.send_signal(number)
        _, alive = psutil.wait_procs(descendants, _GRACE_S)
        if number is signal.SIGKILL and alive == descendants:
            return  # they are not ours to end, such as a command under sudo
        for process in alive:
            with suppress(psutil.Error):
                process.kill()
        number = signal.SIGKILL


def main() -> None:
    lifeline, command = int(sys.argv[1]), sys.argv[2:]
    if sys.platform == "linux":
        # A command that detaches stays below us, so it is still known as the chat's, and ended with it.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    over = threading.Event()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: over.set())
    try:
        program = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")

    def reap() -> None:
        with suppress(ChildProcessError):
            while os.wait()[0] != program.pid:
                pass
        over.set()

    def hold() -> None:
        os.read(lifeline, 1)
        over.set()

    for watch in (reap, hold):
        threading.Thread(target=watch, daemon=True).start()
    over.wait()
    _end_descendants()
    # Where orphans are not handed to us, most are still in our process group.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
