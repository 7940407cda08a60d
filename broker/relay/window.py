"""How much one account may have on its way to Redis, which is what the others' posts wait behind."""

import asyncio
from collections import deque

from broker import defaults
from broker.relay.socket import Socket

# Time for a sender that was let go on to be read.
_TURN_S = 0.002


class Window:
    __slots__ = ("_flying", "_held", "_turn")

    def __init__(self) -> None:
        self._flying = 0
        self._held: deque[Socket] = deque()
        self._turn: asyncio.TimerHandle | None = None

    def take(self, size: int, sender: Socket) -> None:
        self._flying += size
        if self._flying >= defaults.POST_WINDOW_BYTES and sender not in self._held:
            self._held.append(sender)
            sender.hold()

    def give_back(self, size: int) -> None:
        self._flying -= size
        if self._held and not self._turn:
            self._next_turn()

    def _next_turn(self) -> None:
        """Senders go on one at a time, or each would add a whole message at once."""
        self._turn = None
        if self._held and self._flying < defaults.POST_WINDOW_BYTES:
            self._held.popleft().release()
            if self._held:
                self._turn = asyncio.get_running_loop().call_later(_TURN_S, self._next_turn)
