"""Frames that are sent in one turn of the event loop travel in one WebSocket message."""

from collections.abc import Callable

from msgspec import Raw

from broker.protocol.limits import MAX_MESSAGE_BYTES
from broker.protocol.wire import encode

# Leaves room for the header of the array that holds the frames.
_ROOM_BYTES = MAX_MESSAGE_BYTES - 5


class Batch:
    """`write` gets each message. `soon` calls its argument at the end of the turn."""

    __slots__ = ("_frames", "_size", "_soon", "_write")

    def __init__(self, write: Callable[[bytes], None], soon: Callable[[Callable[[], None]], object]) -> None:
        self._write = write
        self._soon = soon
        self._frames: list[Raw] = []
        self._size = 0

    def add(self, frame: bytes) -> None:
        if self._size + len(frame) > _ROOM_BYTES:
            self.flush()
        if not self._frames:
            self._soon(self.flush)
        self._frames.append(Raw(frame))
        self._size += len(frame)

    def flush(self) -> None:
        if frames := self._frames:
            self._frames, self._size = [], 0
            self._write(encode(frames))
