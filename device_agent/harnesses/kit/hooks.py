"""How a process inside a chat reaches its adapter's `attend`. The person waits, so it imports little."""

import json
import os
import time
lazy from collections.abc import Iterator
lazy from typing import Any

from device_agent import rpc
from device_agent.errors import PeerhailError
from device_agent.home import Home

_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 2.0


def ask(connection: rpc.Connection, harness: str, request: dict[str, Any], timeout: float | None) -> Any:
    # Half of a surrogate pair, which JavaScript allows in a prompt, is not worth failing for.
    request = json.loads(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
    return connection.call("harness", {"name": harness, "request": request}, timeout)


def orders(home: Home, harness: str, request: dict[str, Any]) -> Iterator[Any]:
    """The answers to a request that is made again and again. Outlasts the agent, and ends with the chat."""
    chat, pause = os.getppid(), _FIRST_PAUSE_S
    while os.getppid() == chat:
        began = time.monotonic()
        try:
            connection = rpc.Connection(home)
            try:
                while True:
                    yield ask(connection, harness, request, None)
            finally:
                connection.close()
        except PeerhailError:
            lasted = time.monotonic() - began > _LONGEST_PAUSE_S
            pause = _FIRST_PAUSE_S if lasted else min(2 * pause, _LONGEST_PAUSE_S)
            time.sleep(pause)
