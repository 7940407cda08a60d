"""The room for connections that are not authenticated yet: how many, and how much they may send.

One address may use all of it while nobody else needs it, as a fleet behind one router does. When it runs
short, the address that holds the most gives way.
"""

from collections import Counter
from dataclasses import dataclass
from time import monotonic
from typing import Protocol

from broker import defaults
from broker.errors import Refusal
from broker.protocol.frames import Problem


class Stranger(Protocol):
    def refuse(self, problem: Problem) -> None: ...


@dataclass(slots=True)
class _Seat:
    address: str
    since: float
    sent: int = 0

    @property
    def pooled(self) -> int:
        return max(0, self.sent - defaults.STRANGER_FREE_BYTES)


class Lobby:
    def __init__(self, seats: int = defaults.MAX_STRANGERS, pool: int = defaults.STRANGER_POOL_BYTES) -> None:
        self._room = seats
        self._pool = pool
        self._seats: dict[Stranger, _Seat] = {}
        self._crowds: dict[str, dict[Stranger, _Seat]] = {}  # by address, oldest first
        self._drawn: Counter[str] = Counter()  # from the pool, by address

    def __len__(self) -> int:
        return len(self._seats)

    def enter(self, stranger: Stranger, address: str) -> None:
        if len(self._seats) >= self._room:
            largest = max(self._crowds.values(), key=len)
            oldest, seat = next(iter(largest.items()))
            if monotonic() - seat.since >= defaults.DAWDLING_S:
                self._turn_out(oldest, Problem.TOO_SLOW)
            elif len(largest) > len(self._crowds.get(address, ())) + 1:
                self._turn_out(oldest, Problem.TOO_MANY)
            else:
                raise Refusal(Problem.TOO_MANY)
        self._seats[stranger] = self._crowds.setdefault(address, {})[stranger] = _Seat(address, monotonic())

    def charge(self, stranger: Stranger, size: int) -> None:
        seat = self._seats[stranger]
        before = seat.pooled
        seat.sent += size
        self._draw(seat.address, seat.pooled - before)
        if seat.sent > defaults.STRANGER_MAX_BYTES:
            raise Refusal(Problem.TOO_FAST)
        while seat.pooled and self._pool < 0:
            ((address, _),) = self._drawn.most_common(1)
            if address == seat.address:
                raise Refusal(Problem.TOO_MANY)
            heaviest = max(self._crowds[address], key=lambda other: self._seats[other].sent)
            self._turn_out(heaviest, Problem.TOO_MANY)

    def leave(self, stranger: Stranger) -> None:
        if seat := self._seats.pop(stranger, None):
            self._draw(seat.address, -seat.pooled)
            del self._crowds[seat.address][stranger]
            if not self._crowds[seat.address]:
                del self._crowds[seat.address], self._drawn[seat.address]

    def clear(self, problem: Problem) -> None:
        for stranger in list(self._seats):
            self._turn_out(stranger, problem)

    def _draw(self, address: str, size: int) -> None:
        self._pool -= size
        self._drawn[address] += size

    def _turn_out(self, stranger: Stranger, problem: Problem) -> None:
        self.leave(stranger)
        stranger.refuse(problem)
