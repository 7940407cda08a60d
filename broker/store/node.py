"""The two connections that a replica holds to one Redis server: commands, and subscriptions.

Commands run in the order given. Those of one turn of the event loop leave together, without waiting for
earlier replies, and Redis serves whatever it has been sent with one fsync. Nothing is ever retried: a command
whose outcome is unknown ends the node, and with it every device connection that relied on it.
"""

import asyncio
import hashlib
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, cast

import hiredis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import NoScriptError, OutOfMemoryError, ReadOnlyError, RedisError, ResponseError

from broker import logs
from broker.errors import StoreError, StoreFull, Unavailable
from broker.tasks import spawn

Argument = str | bytes | int
Command = tuple[Argument, ...]

# Its stub allows only one argument.
_pack = cast(Callable[[Command], bytes], hiredis.pack_command)

# Gets Redis's reply, or a `StoreError`.
Reply = Callable[[Any], None]

# Gets each message, and `None` if the channel's slot moves to another server.
Listener = Callable[[bytes | None], None]


# These run at maxmemory too: devices must still connect, take their mail and revoke.
WHEN_FULL = "allow-oom"
READS = "no-writes"


class Script:
    def __init__(self, body: str, *, flag: str = "") -> None:
        self.source = f"#!lua{flag and ' flags='}{flag}\n{body}"
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


def ignore(_: object) -> None:
    pass


def promise() -> tuple[asyncio.Future[Any], Reply]:
    future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def settle(value: object) -> None:
        if future.done():
            return
        if isinstance(value, StoreError):
            future.set_exception(value)
            future.exception()  # Of several that fail together, only the first is awaited.
        else:
            future.set_result(value)

    return future, settle


def _notify(callback: Reply, value: object) -> None:
    """A fault in one device's handler must not take Redis away from the others."""
    try:
        callback(value)
    except Exception:
        logs.bug("handler failed")


class _Subscription:
    __slots__ = ("confirmed", "listeners")

    def __init__(self, confirmed: asyncio.Future[Any]) -> None:
        self.confirmed = confirmed
        self.listeners: list[Listener] = []


class _Queue:
    """Commands on their way out on one connection."""

    def __init__(self, connection: AbstractConnection) -> None:
        self._connection = connection
        self._packed: list[bytes] = []
        self._filled = asyncio.Event()

    def add(self, command: Command) -> None:
        self._packed.append(_pack(command))
        self._filled.set()

    async def keep_sending(self) -> None:
        while await self._filled.wait():
            self._filled.clear()
            await self._connection.send_packed_command(self._take(), check_health=False)

    def _take(self) -> list[bytes]:
        packed, self._packed = self._packed, []
        return packed


class Node:
    def __init__(
        self, commands: AbstractConnection, events: AbstractConnection, on_lost: Callable[[str], None]
    ) -> None:
        self._commands = commands
        self._events = events
        self._on_lost = on_lost
        self._lost: str | None = None
        self._scripts: set[str] = set()
        self._queued = _Queue(commands)
        self._replies: deque[Reply] = deque()
        self._subscriptions: dict[bytes, _Subscription] = {}
        self._changes = _Queue(events)
        self._confirmations: deque[tuple[bytes, bytes, Reply]] = deque()
        works = (self._queued.keep_sending, self._read_replies, self._changes.keep_sending, self._hear)
        self._tasks = [spawn(self._guard(work)) for work in works]

    def send(self, command: Command, reply: Reply) -> None:
        """`reply` is always called, and never before this returns."""
        if self._lost:
            asyncio.get_running_loop().call_soon(reply, Unavailable(self._lost))
            return
        self._queued.add(command)
        self._replies.append(reply)

    def load(self, script: Script) -> None:
        if script.sha not in self._scripts:
            self._scripts.add(script.sha)
            self.send(("SCRIPT", "LOAD", script.source), ignore)

    async def listen(self, channel: bytes, listener: Listener) -> None:
        """Returns once Redis has confirmed. Call `unlisten` even if this raises."""
        if channel not in self._subscriptions:
            confirmed, settle = promise()
            self._subscriptions[channel] = _Subscription(confirmed)
            self._change(b"ssubscribe", channel, settle)
        subscription = self._subscriptions[channel]
        subscription.listeners.append(listener)
        await asyncio.shield(subscription.confirmed)

    def unlisten(self, channel: bytes, listener: Listener) -> None:
        subscription = self._subscriptions.get(channel)
        if subscription and listener in subscription.listeners:
            subscription.listeners.remove(listener)
            if not subscription.listeners:
                del self._subscriptions[channel]
                self._change(b"sunsubscribe", channel, ignore)

    def ping_subscriptions(self) -> asyncio.Future[Any]:
        answered, settle = promise()
        self._change(b"ping", b"", settle)
        return answered

    def fail(self, reason: str) -> None:
        """Ends the node, and tells all who wait on it."""
        if self._lost:
            return
        self._lost = reason
        for task in self._tasks:
            task.cancel()
        waiting = [*self._replies, *(reply for _, _, reply in self._confirmations)]
        self._replies.clear()
        self._confirmations.clear()
        for reply in waiting:
            _notify(reply, Unavailable(reason))

    async def close(self) -> None:
        self.fail("the connection to Redis was closed")
        await asyncio.wait(self._tasks)
        await self._commands.disconnect(nowait=True)
        await self._events.disconnect(nowait=True)

    def _change(self, verb: bytes, channel: bytes, reply: Reply) -> None:
        if self._lost:
            reply(Unavailable(self._lost))
            return
        self._changes.add((verb, channel) if channel else (verb,))
        self._confirmations.append((verb, channel, reply))

    async def _guard(self, work: Callable[[], Awaitable[None]]) -> None:
        reason = "the connection to Redis ended"
        try:
            await work()
        except (RedisError, OSError) as error:
            reason = str(error)
        finally:
            self._on_lost(reason)

    async def _read_replies(self) -> None:
        while not self._lost:
            value = await _read(self._commands)
            if not self._lost:
                _notify(self._replies.popleft(), value)

    async def _hear(self) -> None:
        while not self._lost:
            heard = await _read(self._events)
            match heard:
                case [b"smessage", channel, message]:
                    if subscription := self._subscriptions.get(channel):
                        for listener in tuple(subscription.listeners):
                            _notify(listener, message)
                case [b"sunsubscribe", channel, _] if not self._asked_to_leave(channel):
                    if subscription := self._subscriptions.pop(channel, None):
                        for listener in subscription.listeners:
                            _notify(listener, None)
                case _ if self._confirmations:
                    _notify(self._confirmations.popleft()[2], heard)

    def _asked_to_leave(self, channel: bytes) -> bool:
        return bool(self._confirmations) and self._confirmations[0][:2] == (b"sunsubscribe", channel)


def is_full(error: RedisError) -> bool:
    # Within a transaction, the cause is only quoted.
    return isinstance(error, OutOfMemoryError) or any(sign in str(error) for sign in ("MISCONF", "maxmemory"))


async def _read(connection: AbstractConnection) -> Any:
    """Redis's errors become ours here. Those that mean that the server has changed end the node."""
    try:
        return await connection.read_response()
    except ReadOnlyError, NoScriptError:
        raise
    except ResponseError as error:
        if is_full(error):
            return StoreFull(f"Redis is out of memory or disk: {error}")
        return Unavailable(f"Redis refused a command: {type(error).__name__}: {error}")
