"""Lets the AI coding chats on your computers list, read, message and wait for each other.

`Client` is the `peerhail` command as typed methods. Its results are described in `device_agent.results`.
"""

# Every hook starts by importing this package, and needs none of these.
lazy from device_agent.client import Client
lazy from device_agent.client.listener import Listener
lazy from device_agent.errors import PeerhailError

__all__ = ["Client", "Listener", "PeerhailError"]
