"""Stopping a device's processes, and what can be said of a device whose agent is not running."""

import fcntl
import os
import select
import signal
from contextlib import closing, suppress
from pathlib import Path

from device_agent import results
from device_agent.client.pool import is_outage, tries
from device_agent.errors import PeerhailError
from device_agent.home import Home
from device_agent.rpc import CALL_S, Connection
lazy from device_agent.account.hosting import running_broker, stop_broker
lazy from device_agent.config import load_settings

# An agent that has not even answered by then is hung. Its state is safe from a kill at any moment.
_ANSWER_S = 20.0


def _lock_holder(home: Home) -> str | None:
    """The agent's process id as it wrote it, for as long as that process lives."""
    with suppress(FileNotFoundError, NotADirectoryError), open(home.lock) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return lock.read()
    return None


def _ask_to_stop(home: Home) -> None:
    with closing(Connection(home)) as connection:
        connection.send("down", {})
        (answer := select.poll()).register(connection.socket, select.POLLIN)
        if not answer.poll(_ANSWER_S * 1000) and (pid := _lock_holder(home)):
            os.kill(int(pid), signal.SIGKILL)
        connection.receive()
        connection.receive()  # nothing more comes: this ends when the process does


def _stop_agent(home: Home) -> bool:
    """An agent that is starting or stopping holds its lock, but has no socket."""
    if _lock_holder(home) is None:
        return False
    for _ in tries(CALL_S):
        try:
            _ask_to_stop(home)
        except PeerhailError as error:
            if not is_outage(error):
                raise
        if _lock_holder(home) is None:
            return True
    raise PeerhailError(
        "timeout", f"The agent (process {_lock_holder(home)}) has not ended. {home.log} may say why."
    )


def stop_device(home: Home) -> bool:
    """A hosted broker outlives an agent that was killed."""
    stopped = _stop_agent(home)
    if os.path.isdir(home.broker):
        stopped |= running_broker(home) is not None
        stop_broker(home)
    return stopped


def examine_stopped(home: Home, outage: PeerhailError) -> list[results.Check]:
    checks = [results.Check(subject="agent", ok=False, finding=outage.message, fix=None)]
    try:
        load_settings(Path(home.config))
    except PeerhailError as error:
        checks.append(results.Check(subject="config", ok=False, finding=error.message, fix=None))
    else:
        checks.append(results.Check(subject="config", ok=True, finding="It is valid.", fix=None))
    if broker := running_broker(home):
        finding = f"It runs at {broker.url} (process {broker.pid})."
        checks.append(results.Check(subject="hosted broker", ok=True, finding=finding, fix=None))
    with suppress(OSError):
        if last := Path(home.log).read_text("utf-8", "replace").strip().rpartition("\n")[2]:
            finding = f"{home.log} ends with: {last}"
            checks.append(results.Check(subject="log", ok=True, finding=finding, fix=None))
    return checks
