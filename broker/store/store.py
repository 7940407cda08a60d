"""One unbroken stretch of contact with Redis.

A `Store` never reconnects. When a server goes away, fails over or is wiped, the store is lost, and the
replica opens another and has every device dial again. So nothing above needs to ask what it missed.
"""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any, Self

from redis.crc import key_slot
from redis.exceptions import RedisError

from broker import defaults
from broker.errors import BrokerError, StoreError, StoreFull, Unavailable
from broker.store import keys
from broker.store.node import Argument, Listener, Node, Reply, Script, promise
from broker.store.topology import Shard, Topology

_TICKS = 25


class Store:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        # Differs whenever stored mail may have been lost.
        self.identity = b""
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._nodes: dict[str, Node] = {}
        self._slots: list[Node] = []
        self._shards: list[Shard] = []
        self._epochs: dict[str, bytes] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, topology: Topology) -> AsyncIterator[Self]:
        store = cls(topology)
        try:
            try:
                async with asyncio.timeout(defaults.REDIS_TIMEOUT_S):
                    await store._connect()
            except (RedisError, OSError) as error:
                raise Unavailable(
                    f"cannot reach Redis at {topology.label}: {str(error) or 'no answer'}"
                ) from None
            yield store
        finally:
            store.lose("the connection to Redis was closed")
            for node in store._nodes.values():
                await node.close()

    def call(self, verb: str, key: str, *arguments: Argument) -> asyncio.Future[Any]:
        """Queues the command at once, so calls run in the order made, whenever they are awaited."""
        future, settle = promise()
        self._node(key).send((verb, key, *arguments), settle)
        return future

    def run(self, script: Script, names: Sequence[str], *arguments: Argument) -> asyncio.Future[Any]:
        future, settle = promise()
        self.start(script, names, arguments, settle)
        return future

    def start(
        self, script: Script, names: Sequence[str], arguments: Sequence[Argument], reply: Reply
    ) -> None:
        """As `run`, for the hot path: a callback saves a turn of the event loop."""
        node = self._node(names[0])
        node.load(script)
        node.send(("EVALSHA", script.sha, len(names), *names, *arguments), reply)

    async def listen(self, channel: str, listener: Listener) -> None:
        await self._node(channel).listen(channel.encode(), listener)

    def unlisten(self, channel: str, listener: Listener) -> None:
        for node in self._nodes.values():
            node.unlisten(channel.encode(), listener)

    async def ask_all(self, *command: Argument) -> list[Any]:
        """Each server's reply. All that was queued before has been carried out by then."""
        futures = []
        for node in self._nodes.values():
            future, settle = promise()
            node.send(command, settle)
            futures.append(future)
        return [await future for future in futures]

    async def info(self) -> list[dict[str, str]]:
        """Each server's INFO; empty where that command is not allowed."""
        try:
            replies = await self.ask_all("INFO")
        except StoreError:
            return [{} for _ in self._nodes]
        return [
            dict(line.split(":", 1) for line in reply.decode(errors="replace").splitlines() if ":" in line)
            for reply in replies
        ]

    async def check_not_wiped(self) -> None:
        for key, epoch in self._epochs.items():
            if await self.call("GET", key) != epoch:
                self.lose("Redis was wiped")
                raise Unavailable("Redis was wiped")

    async def pulse(self) -> None:
        """Raises `StoreError` unless the same servers still answer, with the same data."""
        # Sentinels that are out of reach are no reason to leave a primary that works.
        with suppress(Unavailable):
            shards = await self.topology.locate()
            if {shard.url for shard in shards} != self._nodes.keys():
                self.lose("Redis failed over")
            elif shards != self._shards:
                self._route(shards)
        await self.in_time(self.check_not_wiped())
        for node in self._nodes.values():
            with suppress(StoreFull):  # A Redis that cannot write its disk refuses even a ping.
                await self.in_time(node.ping_subscriptions())

    async def in_time[T](self, work: Awaitable[T]) -> T:
        """Loses the store if `work` takes too long.

        Time is counted in ticks of the event loop, so a replica that is itself swamped does not blame Redis.
        """
        task = asyncio.ensure_future(work)
        try:
            for _ in range(_TICKS):
                if (await asyncio.wait([task], timeout=defaults.REDIS_TIMEOUT_S / _TICKS))[0]:
                    return task.result()
        finally:
            task.cancel()
        self.lose("Redis does not answer")
        raise Unavailable("Redis does not answer")

    def lose(self, reason: str) -> None:
        if not self.lost.done():
            self.lost.set_result(reason)
            for node in self._nodes.values():
                node.fail(reason)

    def _node(self, key: str) -> Node:
        return self._slots[key_slot(key.encode()) if len(self._nodes) > 1 else 0]

    def _route(self, shards: list[Shard]) -> None:
        self._shards = shards
        self._slots = [self._nodes[url] for first, last, url in shards for _ in range(first, last + 1)]

    async def _connect(self) -> None:
        shards = await self.topology.locate()
        for url in sorted({shard.url for shard in shards}):
            commands = await self.topology.connect(url)
            try:
                self._nodes[url] = Node(commands, await self.topology.connect(url), self.lose)
            except BaseException:
                await commands.disconnect(nowait=True)
                raise
        self._route(shards)
        identity = hashlib.sha256()
        for node, info in zip(self._nodes.values(), await self.info(), strict=True):
            self._check_server(info)
            key = next(key for key in map(keys.epoch, count()) if self._node(key) is node)
            self._epochs[key] = await self._first(key, secrets.token_hex(16))
            # The epoch shows a wipe. A restore or a failover keeps it, but not the server's own ids.
            server = info.get("run_id", secrets.token_hex(16)) + info.get("master_replid", "")
            identity.update(self._epochs[key] + server.encode())
        self.identity = identity.digest()
        layout = (await self._first(keys.LAYOUT, str(keys.LAYOUT_VERSION))).decode(errors="replace")
        if layout != str(keys.LAYOUT_VERSION):
            raise BrokerError(
                f"this Redis holds layout {layout}, and this release knows layout {keys.LAYOUT_VERSION}; "
                "upgrade peerhail"
            )

    def _check_server(self, info: dict[str, str]) -> None:
        version = info.get("redis_version", "7")
        if int(version.partition(".")[0]) < 7:
            raise BrokerError(f"Redis {version} is too old; install Redis 7.0 or later, or Valkey")
        if info.get("cluster_enabled") == "1" and self.topology.kind != "cluster":
            raise BrokerError(f"{self.topology.label} is a Cluster node; start its URL with redis+cluster://")
        if info.get("role") == "slave":
            raise Unavailable(f"{self.topology.label} leads to a read-only copy, not to the primary")

    async def _first(self, key: str, value: str) -> bytes:
        """What the key holds, or else `value`. It reads first, as a full Redis refuses any write."""
        held = await self.call("GET", key) or await self.call("SET", key, value, "NX", "GET")
        return held or value.encode()
