"""One authenticated connection: heartbeats, numbered posts, acknowledgements and requests."""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Callable

from broker.protocol import frames
from broker.protocol.envelope import Envelope
from broker.protocol.frames import Problem
from broker.protocol.limits import SILENCE_IN_HEARTBEATS
from device_agent.concurrency import Alarm
from device_agent.errors import PeerhailError
from device_agent.link.problems import BrokerRefusal
from device_agent.link.socket import PATIENCE_S, Socket

# Told what became of a post: None when it is stored, or why it bounced.
Fate = Callable[[Problem | None], object]

# A live post is never confirmed, so only the latest are remembered in case they bounce.
_LIVE_POSTS_KEPT = 1024

# An acknowledgement only frees the mailbox, so it rides with the next frame. It goes alone after this long,
# or for this much mail, which is well within what the broker sends unacknowledged.
ACK_DELAY_S = 0.05
ACK_BYTES = 256 << 10


class Session:
    def __init__(self, socket: Socket, heartbeat_s: float) -> None:
        self._socket = socket
        self._heartbeat_s = heartbeat_s
        self._numbers = itertools.count(1)
        self._stored: OrderedDict[int, Fate] = OrderedDict()
        self._live: OrderedDict[int, Fate] = OrderedDict()
        self._requests: dict[int, asyncio.Future[Problem | None]] = {}
        self._taken = self._taken_bytes = 0  # the last mail taken, and the size of what is unacknowledged
        self._ack = Alarm(self._send_ack)
        self._heard_at = 0.0
        self.abort = socket.abort

    async def run(self, on_frame: Callable[[frames.BrokerFrame, Session], None]) -> None:
        """Ends only by raising what ended the connection."""
        loop = asyncio.get_running_loop()
        self._heard_at = loop.time()
        beating = asyncio.create_task(self._beat())
        try:
            while True:
                frame = await self._socket.receive()
                self._heard_at = loop.time()
                match frame:
                    case frames.Posted(number):
                        while self._stored and next(iter(self._stored)) <= number:
                            self._stored.popitem(last=False)[1](None)
                    case frames.Bounced(number, problem):
                        if fate := self._stored.pop(number, None) or self._live.pop(number, None):
                            fate(problem)
                    case frames.Done(request, problem):
                        if (waiter := self._requests.get(request)) and not waiter.done():
                            waiter.set_result(problem)
                    case _:
                        on_frame(frame, self)
        finally:
            beating.cancel()

    async def _beat(self) -> None:
        loop = asyncio.get_running_loop()
        while loop.time() - self._heard_at < self._heartbeat_s * SILENCE_IN_HEARTBEATS:
            self.send(frames.Heartbeat())
            await asyncio.sleep(self._heartbeat_s)
        self.abort()

    def send(self, frame: frames.DeviceFrame) -> None:
        self._send_ack()
        self._socket.send(frame)

    @property
    def unconfirmed_posts(self) -> int:
        return len(self._stored)

    def post(self, envelope: Envelope, fate: Fate | None, *, live: bool) -> None:
        number = next(self._numbers)
        if fate:
            (self._live if live else self._stored)[number] = fate
            if len(self._live) > _LIVE_POSTS_KEPT:
                self._live.popitem(last=False)
        self.send(frames.Post(number, envelope))

    def acknowledge(self, mail: frames.Mail) -> None:
        self._taken = max(self._taken, mail.number)
        self._taken_bytes += len(mail.envelope.header) + len(mail.envelope.body)
        self._ack.set(ACK_DELAY_S if self._taken_bytes < ACK_BYTES else 0)

    def _send_ack(self) -> None:
        if self._taken_bytes:
            self._taken_bytes = 0
            self._ack.cancel()
            self._socket.send(frames.Ack(self._taken))

    async def request(self, make: Callable[[int], frames.Request]) -> None:
        """Sends the frame that `make` builds from a request number, and raises unless the broker did it."""
        number = next(self._numbers)
        self._requests[number] = waiter = asyncio.get_running_loop().create_future()
        self.send(make(number))
        try:
            async with asyncio.timeout(PATIENCE_S):
                problem = await waiter
        except TimeoutError:
            raise PeerhailError("broker_unreachable", "The broker did not answer.") from None
        finally:
            del self._requests[number]
        if problem:
            raise BrokerRefusal(problem)

    def close(self) -> None:
        self._ack.cancel()
        for waiter in self._requests.values():
            if not waiter.done():
                waiter.set_exception(
                    PeerhailError("broker_unreachable", "The link to the broker dropped. Try again.")
                )
