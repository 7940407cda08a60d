"""The `peerhail` command: a thin surface over `Client`.

Scripts and chats run it in loops, so a command imports and builds only what it uses itself.
"""

import gc
import os
import sys

from device_agent.cli import screen
from device_agent.cli.command import Run
from device_agent.cli.parser import parse
from device_agent.errors import PeerhailError

# As a shell reports a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(arguments: list[str] | None = None) -> int:
    # What is imported lives to the end, and no collection, the one at exit included, need look at it.
    gc.freeze()
    words = sys.argv[1:] if arguments is None else arguments
    screen.prepare()
    try:
        return _run(words)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain at its exit of what it could not flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return _PIPE_CLOSED


def _run(words: list[str]) -> int:
    # Known before parsing, since a usage error obeys it too.
    as_json = "--json" in words[: words.index("--") if "--" in words else None]
    try:
        options = parse(words)
        return int(options.action(Run(options, as_json)) or 0)
    except PeerhailError as error:
        return screen.failure(error, as_json)
    except BrokenPipeError:
        raise
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        return screen.failure(PeerhailError("failed", f"{subject}{error.strerror or error}."), as_json)
