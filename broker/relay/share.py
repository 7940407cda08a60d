"""How much of a replica, and of Redis, one account may take: that is what the others' posts wait behind."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic

from broker import defaults
from broker.relay.bucket import Bucket
from broker.relay.socket import Socket

# Time for a sender that was let go on to be read.
_TURN_S = 0.002


class Share:
    """Past it, the account's sockets are read in turn. Time counts only while there is `company`."""

    __slots__ = ("_company", "_flying", "_held", "_time", "_turn")

    def __init__(self, company: Callable[[], bool]) -> None:
        self._company = company
        self._time = Bucket(defaults.FAIR_SHARE, defaults.ACCOUNT_BURST_S)
        self._flying = 0
        self._held: deque[Socket] = deque()
        self._turn: asyncio.TimerHandle | None = None

    async def afford(self, seconds: float) -> None:
        """For work that is already queued, and that holding a socket would not slow."""
        if self._company() and (rest_s := self._time.owe(seconds, monotonic())):
            await asyncio.sleep(rest_s)

    def spend(self, seconds: float, socket: Socket) -> None:
        if self._company() and self._time.owe(seconds, monotonic()):
            self._hold(socket)
            if not self._turn:
                self._next_turn()

    def take(self, size: int, sender: Socket) -> None:
        """Bytes that are on their way to Redis, until they are given back."""
        self._flying += size
        if self._flying >= defaults.POST_WINDOW_BYTES:
            self._hold(sender)

    def give_back(self, size: int) -> None:
        self._flying -= size
        if self._held and not self._turn:
            self._next_turn()

    def _hold(self, socket: Socket) -> None:
        if socket not in self._held:
            self._held.append(socket)
            socket.hold()

    def _next_turn(self) -> None:
        """Sockets go on one at a time, or each would add a whole message at once."""
        self._turn = None
        if self._held and self._flying < defaults.POST_WINDOW_BYTES:
            if not (rest_s := self._time.owe(0, monotonic())):
                self._held.popleft().release()
            if self._held:
                self._turn = asyncio.get_running_loop().call_later(max(rest_s, _TURN_S), self._next_turn)
