"""The agent's process: `python -m device_agent.daemon [--detach]`.

It prints one JSON line on stdout, `{}` once it is ready or the error that stopped it.
"""

import asyncio
import fcntl
import gc
import json
import logging
import logging.handlers
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

import uvloop

from device_agent.agent import Agent
from device_agent.errors import PeerhailError
from device_agent.home import Home

_LOG_BYTES = 2 << 20
_OPEN_FILES = 8192  # each chat holds a connection or two, and macOS starts at 256


def _lock(home: Home) -> None:
    """Held until the process ends, however it ends."""
    lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        pid = os.read(lock, 32).decode()
        raise PeerhailError(
            "already_running",
            f"An agent is already running for {home.path} (process {pid}). Stop it with `peerhail down`.",
        ) from None
    os.ftruncate(lock, 0)
    os.write(lock, str(os.getpid()).encode())


async def _serve(home: Home, ready: Callable[[], object], exit_code: Callable[[], int]) -> None:
    agent = Agent(home)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, agent.shutdown.set)
    try:
        await agent.start()
        await agent.server.open()
        gc.freeze()  # what is loaded stays, so no collection need pause a message to walk it
        ready()
        await agent.shutdown.wait()
    finally:
        agent.server.stop_accepting()
        await agent.stop()
    # Connections end with the process, so whoever waits for theirs to end knows that the home is free.
    os._exit(exit_code())


def run(
    home: Home,
    ready: Callable[[], object],
    *,
    foreground: bool = False,
    exit_code: Callable[[], int] = lambda: 0,
) -> None:
    """Runs the agent in this process, which ends with it."""
    home.create()
    _lock(home)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, _OPEN_FILES), hard))
    handlers: list[logging.Handler] = [
        logging.handlers.RotatingFileHandler(home.log, "a", _LOG_BYTES, 1, "utf-8")
    ]
    handlers += [logging.StreamHandler()] * foreground
    logging.basicConfig(
        level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=handlers
    )
    logging.getLogger("device_agent").setLevel(logging.INFO)
    os.chdir(home.path)
    uvloop.run(_serve(home, ready, exit_code))


def _tell(outcome: dict[str, object]) -> None:
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(outcome).encode() + b"\n")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def main() -> None:
    # Leave the starter's process tree: it may be a chat, which ends its children when it ends.
    if "--detach" in sys.argv and os.fork():
        os._exit(0)
    try:
        run(Home(), lambda: _tell({}))
    except PeerhailError as error:
        _tell(error.as_json())
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
