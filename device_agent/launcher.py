"""The script through which harnesses run peerhail's hooks and pipes.

An open chat keeps the commands that it started with. This one stays where it is when peerhail is installed
anew, and leads to whichever Python started the agent last.
"""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from device_agent.home import LAUNCHER_VARIABLE, Home


def command(home: Home) -> list[str]:
    """Through the shell, since a home may be on a disk that runs no programs."""
    return ["/bin/sh", home.launcher]


def _script() -> bytes:
    return os.fsencode(f'{LAUNCHER_VARIABLE}="$0" exec {shlex.quote(sys.executable)} "$@"\n')


def is_current(home: Home) -> bool:
    with suppress(OSError):
        return Path(home.launcher).read_bytes() == _script()
    return False


def write(home: Home) -> None:
    """A failure is left for `doctor` to find: mail between scripts needs no launcher."""
    if not is_current(home):
        with suppress(OSError):
            draft = Path(f"{home.launcher}.{os.getpid()}")
            draft.write_bytes(_script())
            draft.replace(home.launcher)
