"""The connections that a `Client` keeps, and how it comes back to an agent that restarts."""

import os
import time
lazy from collections.abc import Iterator
lazy from typing import Any, Self

from device_agent.errors import PeerhailError
from device_agent.home import Home
from device_agent.patience import WAIT_S
from device_agent.rpc import CALL_S, Connection
from device_agent.text import legible

# A request waits as long for the person as the longest wait lasts.
PATIENT_CALL_S = WAIT_S + CALL_S

_KEPT_CONNECTIONS = 64
# An agent is back within a second of its start, and a try costs one failed connect().
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.5


def is_outage(error: PeerhailError) -> bool:
    return error.code == "agent_unreachable"


def environ() -> dict[str, str]:
    """One stray variable that is no text must not fail a call."""
    return {legible(name): legible(value) for name, value in os.environ.items()}


def tries(patience_s: float) -> Iterator[None]:
    """Yields at once, and then after growing pauses until the patience is used up."""
    deadline, pause = time.monotonic() + patience_s, _FIRST_PAUSE_S
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 2, _LONGEST_PAUSE_S)
        yield


class Pool:
    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        # By process, since a forked child must not talk on its parent's sockets. A list's `pop` and `append`
        # are atomic, so threads need no lock.
        self._idle: dict[int, list[Connection]] = {}
        self.home = Home(home)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.home.path!r})"

    def _call(self, method: str, patience_s: float = CALL_S, /, **params: object) -> Any:
        """A parameter that is None is left to the agent's default."""
        idle = self._idle.setdefault(os.getpid(), [])
        connection = self._ask(idle, method, {k: value for k, value in params.items() if value is not None})
        try:
            result = connection.receive(patience_s)
        except BaseException:
            connection.close()  # which also ends the call at the agent
            raise
        if len(idle) < _KEPT_CONNECTIONS:
            idle.append(connection)
        else:
            connection.close()
        return result

    def _ask(self, idle: list[Connection], method: str, params: dict[str, object]) -> Connection:
        """A write to an agent that has ended fails, so nothing acted on it, and it is safe to repeat."""
        while True:
            try:
                connection, reused = idle.pop(), True
            except IndexError:
                connection, reused = Connection(self.home), False
            try:
                connection.send(method, params)
            except BaseException as error:
                connection.close()
                if not (reused and isinstance(error, PeerhailError) and is_outage(error)):
                    raise
            else:
                return connection

    def close(self) -> None:
        """Closes the connections that are not in use. The client can still be used."""
        idle, self._idle = self._idle, {}
        for connections in idle.values():
            for connection in connections:
                connection.close()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
