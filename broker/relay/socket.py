"""A device's WebSocket, as frames in and frames out.

uvicorn hands the upgraded transport to this protocol, not to an ASGI application. An idle device then costs
no task and no queue, and the broker can see, and bound, what a device has left unread.
"""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from time import monotonic, thread_time
from typing import Protocol, cast

from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from broker import defaults, logs, metrics
from broker.errors import Refusal
from broker.protocol.batch import Batch
from broker.protocol.entries import Entry
from broker.protocol.errors import Malformed
from broker.protocol.frames import LINK_PATH, BrokerFrame, DeviceFrame, Problem, Refused, decode_device_frames
from broker.protocol.limits import MAX_MESSAGE_BYTES
from broker.protocol.wire import encode
from broker.relay.bucket import Bucket

# Input is parsed in slices of this size, so that a flood of tiny frames can be stopped between two.
_SLICE_BYTES = 64 << 10


class Party(Protocol):
    """Who speaks for the broker on a socket. The first two may raise `Refusal`."""

    def heard(self, size: int) -> None: ...

    def received(self, frames: list[DeviceFrame]) -> None: ...

    def cost(self, seconds: float) -> None: ...

    def closed(self, problem: Problem | None) -> None: ...


class Socket(asyncio.Protocol):
    def __init__(self, greet: Callable[[Socket], None], **_from_uvicorn: object) -> None:
        self.party: Party | None = None
        self.open = False
        self._greet = greet
        self._loop = asyncio.get_running_loop()
        self._websocket = ServerProtocol(max_size=MAX_MESSAGE_BYTES)
        self._loop_time = Bucket(defaults.LOOP_SHARE, defaults.LOOP_BURST_S)
        self._holds = 0
        self._unparsed = b""
        self._fragments = bytearray()
        self._batch = Batch(self._send_message, self._loop.call_soon)
        self._drop: asyncio.TimerHandle | None = None

    @property
    def congested(self) -> bool:
        return self._transport.get_write_buffer_size() > defaults.CONGESTED_BYTES

    def send(self, frame: BrokerFrame) -> None:
        self.send_encoded(encode(frame))

    def send_encoded(self, frame: bytes) -> None:
        if self.open:
            self._batch.add(frame)

    def flush(self) -> None:
        self._batch.flush()

    def _send_message(self, message: bytes) -> None:
        if self._websocket.state is State.OPEN:
            self._websocket.send_binary(message)
            self._write()
            if self.party:
                self.party.cost(len(message) * defaults.BYTE_S)

    def hold(self) -> None:
        """Stops reading until `release` has been called as often."""
        self._holds += 1
        if self._holds == 1 and self.open:
            self._transport.pause_reading()

    def release(self) -> None:
        self._holds -= 1
        if not self._holds and self.open:
            self._transport.resume_reading()
            if self._unparsed:
                self._loop.call_soon(self.data_received, b"")

    def refuse(self, problem: Problem, entries: list[Entry] | None = None) -> None:
        if self.open:
            metrics.REFUSALS.labels(problem.value).inc()
            self.send(Refused(problem, entries))
            self.close(problem)

    def close(self, problem: Problem | None = None) -> None:
        self.flush()
        if self.open and self._websocket.state is State.OPEN:
            self._websocket.send_close(CloseCode.NORMAL_CLOSURE)
            self._write()
        self._end(problem)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(None)
        if self._drop:
            self._drop.cancel()

    def data_received(self, data: bytes) -> None:
        try:
            if self.party:
                self.party.heard(len(data))
            data, self._unparsed = self._unparsed + data, b""
            for at in range(0, len(data), _SLICE_BYTES):
                if self._holds and self.open:
                    self._unparsed = data[at:]
                    break
                self._parse(data[at : at + _SLICE_BYTES])
        except Refusal as refusal:
            self.refuse(refusal.problem, refusal.entries)
        except Malformed:
            self.refuse(Problem.MALFORMED)
        except Exception:
            logs.bug("frame failed")
            self.refuse(Problem.UNAVAILABLE)

    def _parse(self, data: bytes) -> None:
        began = thread_time()
        self._websocket.receive_data(data)
        for event in self._websocket.events_received():
            if isinstance(event, Request):
                self._upgrade(event)
            elif isinstance(event, Frame) and self.party:
                self._take(event, self.party)
        self._write()
        took_s = thread_time() - began
        if self.party:
            self.party.cost(took_s + len(data) * defaults.BYTE_S)
        if rest_s := self._loop_time.owe(took_s, monotonic()):
            if not self.open:  # It was told to go, and floods on.
                self._transport.abort()
                return
            self.hold()
            self._loop.call_later(rest_s, self.release)

    def _upgrade(self, request: Request) -> None:
        if request.path == LINK_PATH:
            response = self._websocket.accept(request)
        else:
            response = self._websocket.reject(HTTPStatus.NOT_FOUND, "Not found.\n")
        self._websocket.send_response(response)
        if self._websocket.state is State.OPEN:
            self.open = True
            self._greet(self)

    def _take(self, frame: Frame, party: Party) -> None:
        if frame.opcode is Opcode.BINARY and frame.fin:
            party.received(decode_device_frames(cast(bytes, frame.data)))
        elif frame.opcode is Opcode.TEXT:
            raise Refusal(Problem.MALFORMED)
        elif frame.opcode in (Opcode.BINARY, Opcode.CONT):
            self._fragments += frame.data
            if frame.fin:
                message, self._fragments = bytes(self._fragments), bytearray()
                party.received(decode_device_frames(message))

    def _write(self) -> None:
        for data in self._websocket.data_to_send():
            if self._transport.is_closing():
                return
            if not data:  # The conversation is over, or the other side broke WebSocket's own rules.
                self._end(None)
                if self._websocket.parser_exc is None or not self._transport.can_write_eof():
                    self._transport.close()
                else:
                    self._transport.write_eof()
                return
            self._transport.write(data)
            if self._transport.get_write_buffer_size() > defaults.MAX_UNREAD_BYTES:
                metrics.REFUSALS.labels(Problem.TOO_SLOW.value).inc()
                self._end(Problem.TOO_SLOW)
                self._transport.abort()

    def _end(self, problem: Problem | None) -> None:
        party, self.party, self._unparsed = self.party, None, b""
        if not self._drop and not self._transport.is_closing():
            # Closing with input unread would reset the connection and lose the last frame, so read on.
            if self._holds:
                self._transport.resume_reading()
            self._drop = self._loop.call_later(defaults.CLOSE_S, self._transport.abort)
        self.open = False
        if party:
            party.closed(problem)
