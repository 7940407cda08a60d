"""`Client`: the `peerhail` command's operations as typed methods. Standard library only."""

from device_agent.client.account import AccountCalls
from device_agent.client.chats import ChatCalls
from device_agent.client.plain import PlainCalls


class Client(PlainCalls, ChatCalls, AccountCalls):
    """Talks to the agent of `home` (default: PEERHAIL_HOME, or ~/.peerhail).

    Threads may share one: each call in flight has a connection of its own, which later calls reuse.
    Every failure is a `PeerhailError`.
    """
