"""How a process inside a chat waits for the agent's word.

Run as a program, it prints a line for each order to stop. The mod keeps one while the chat is at work.
"""

import os
import sys
import time
lazy from collections.abc import Iterator

from device_agent import rpc
from device_agent.errors import PeerhailError
from device_agent.harnesses.claude_code.hook import NAME
from device_agent.home import Home

_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 2.0


def orders(home: Home, kind: str) -> Iterator[str]:
    """Outlasts the agent's restarts, and ends with the chat."""
    chat, pause = os.getppid(), _FIRST_PAUSE_S
    while os.getppid() == chat:
        began = time.monotonic()
        try:
            connection = rpc.Connection(home)
            try:
                while True:
                    request = {"name": NAME, "request": {"hook_event_name": kind}}
                    yield connection.call("harness", request, None)
            finally:
                connection.close()
        except PeerhailError:
            lasted = time.monotonic() - began > _LONGEST_PAUSE_S
            pause = _FIRST_PAUSE_S if lasted else min(2 * pause, _LONGEST_PAUSE_S)
            time.sleep(pause)


if __name__ == "__main__":
    for order in orders(Home(sys.argv[-1]), "AwaitStop"):
        print(order, flush=True)
