"""The room for connections that are not authenticated yet: how many, and how much they may send."""

import asyncio
from time import monotonic

from broker import defaults
from broker.errors import Refusal
from broker.protocol.frames import Problem
from broker.relay.socket import Socket


class Lobby:
    def __init__(self, seats: int = defaults.MAX_STRANGERS, pool: int = defaults.STRANGER_POOL_BYTES) -> None:
        self.desk = asyncio.Semaphore(defaults.ADMISSIONS_AT_ONCE)
        self._seats = seats
        self._pool = pool
        self._entered: dict[Socket, float] = {}
        self._sent: dict[Socket, int] = {}

    def __len__(self) -> int:
        return len(self._entered)

    def enter(self, socket: Socket) -> None:
        if len(self._entered) >= self._seats:
            oldest, since = next(iter(self._entered.items()))
            if monotonic() - since < defaults.DAWDLING_S:
                raise Refusal(Problem.TOO_MANY)
            # Otherwise silent connections could keep every device out.
            oldest.refuse(Problem.TOO_SLOW)
        self._entered[socket] = monotonic()
        self._sent[socket] = 0

    def charge(self, socket: Socket, size: int) -> None:
        before = self._sent[socket]
        self._sent[socket] = sent = before + size
        self._pool -= _pooled(sent) - _pooled(before)
        if sent > defaults.STRANGER_MAX_BYTES:
            raise Refusal(Problem.TOO_FAST)
        if _pooled(sent) and self._pool < 0:
            raise Refusal(Problem.TOO_MANY)

    def leave(self, socket: Socket) -> None:
        self._entered.pop(socket, None)
        self._pool += _pooled(self._sent.pop(socket, 0))

    def clear(self, problem: Problem) -> None:
        for socket in list(self._entered):
            socket.refuse(problem)


def _pooled(sent: int) -> int:
    return max(0, sent - defaults.STRANGER_FREE_BYTES)
