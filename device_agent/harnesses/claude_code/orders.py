"""Prints a line for each order to stop. The mod runs it while the chat is at work."""

import sys

from device_agent.harnesses.claude_code import NAME
from device_agent.harnesses.kit import hooks
from device_agent.home import Home

if __name__ == "__main__":
    for order in hooks.orders(Home(sys.argv[-1]), NAME, {"hook_event_name": "AwaitStop"}):
        print(order, flush=True)
