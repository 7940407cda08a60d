"""Taking turns at admission, so that a rush starves neither relaying nor the other addresses."""

from asyncio import Lock, Semaphore, sleep
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from time import monotonic

from broker import defaults
from broker.relay.bucket import Bucket

# A refund can end a debt early.
_LOOK_AGAIN_S = 0.05


class _Address:
    def __init__(self) -> None:
        self.places = Semaphore(defaults.ADMISSIONS_AN_ADDRESS)
        self.time = Bucket(defaults.FAIR_SHARE, defaults.ADDRESS_BURST_S)
        self.paying = Lock()


class Desk:
    def __init__(self) -> None:
        self._places = Semaphore(defaults.ADMISSIONS_AT_ONCE)
        self._addresses = lru_cache(defaults.PACED_ADDRESSES)(lambda _: _Address())
        self._returns = lru_cache(defaults.PACED_DEVICES)(
            lambda _: Bucket(defaults.RETURNS_A_SECOND, defaults.RETURN_BURST)
        )

    def line(self, address: str) -> Line:
        return Line(self._addresses(address), self._places, self._returns)


class Line:
    """One connection's way to the desk. `async with` waits for a turn.

    Its address pays ahead for the broker's time, and gets that back if the work was not in vain. So a whole
    fleet returns at full speed, and one client that dials over and over is slowed.
    """

    def __init__(self, address: _Address, shared: Semaphore, returns: Callable[[str], Bucket]) -> None:
        self._address = address
        self._shared = shared
        self._returns = returns
        self._paid_s = 0.0

    async def __aenter__(self) -> None:
        await self._address.places.acquire()
        await self._shared.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._shared.release()
        self._address.places.release()

    @asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        """Gives the turn up meanwhile, and waits for another."""
        await self.__aexit__()
        try:
            yield
        finally:
            await self.__aenter__()

    async def pay(self, seconds: float, wanted: Callable[[], bool]) -> None:
        """Waits until the address is out of debt, or the work is no longer `wanted`."""
        time = self._address.time
        async with self._address.paying:
            while wanted() and (rest_s := time.owe(0, monotonic())):
                await sleep(min(rest_s, _LOOK_AGAIN_S))
            if wanted():
                time.owe(seconds, monotonic())
                self._paid_s += seconds

    def admitted(self, device: str) -> None:
        if self._returns(device).take(1, monotonic()):
            self.refund()

    def refund(self) -> None:
        self._address.time.owe(-self._paid_s, monotonic())
        self._paid_s = 0
