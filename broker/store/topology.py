"""From a Redis URL to the servers that hold the data now: one, a Sentinel's primary, or a Cluster's."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.crc import REDIS_CLUSTER_HASH_SLOTS
from redis.exceptions import AuthenticationError, RedisError

from broker.errors import BrokerError, Unavailable

# macOS allows 103 bytes, Linux 107.
_MAX_SOCKET_PATH = 100

# A seed that hangs must leave time to ask the others.
_ASK_S = 1.0


class Shard(NamedTuple):
    first_slot: int
    last_slot: int
    url: str


@contextmanager
def short_path(path: str) -> Iterator[str]:
    """A name for a Unix socket that is short enough to connect to."""
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="peerhail-", dir="/tmp") as folder:
        link = Path(folder, "s")
        link.symlink_to(path)
        yield str(link)


class Topology:
    """Raises `BrokerError` for a URL that it cannot use."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._scheme, _, self.kind = parts.scheme.partition("+")
            login, at, hosts = parts.netloc.rpartition("@")
            self._login = login + at
            self._query = f"?{parts.query}" if parts.query else ""
            self._service, _, self._database = parts.path.strip("/").partition("/")
            self._seeds = hosts.split(",")
            self._known: list[str] = []
            self._url = url
            self.label = f"{parts.scheme}://{hosts}{parts.path}"
            if self.kind not in ("", "sentinel", "cluster"):
                raise ValueError(f"there is no scheme {parts.scheme}://")
            if self.kind == "sentinel" and not self._service:
                raise ValueError("it must end with the primary's name, such as /mymaster")
            for seed in self._seeds:
                ConnectionPool.from_url(self._server(seed) if self.kind else url)
        except ValueError as error:
            raise BrokerError(f"the Redis URL cannot be used: {error}") from None

    async def connect(self, url: str) -> AbstractConnection:
        pool = ConnectionPool.from_url(url)
        # Timeouts are the callers': one for each read would cost more than the read.
        fixed = {"protocol": 2, "socket_timeout": None, "decode_responses": False, "driver_info": None}
        given = {name: value for name, value in pool.connection_kwargs.items() if "maint" not in name}
        with short_path(given.get("path", "")) as path:
            options: dict[str, Any] = given | fixed | ({"path": path} if path else {})
            try:
                connection: AbstractConnection = pool.connection_class(**options)
            except TypeError as error:
                raise BrokerError(f"the Redis URL has an option that is not known: {error}") from None
            try:
                await connection.connect()  # type: ignore[no-untyped-call]
            except BaseException:
                await connection.disconnect(nowait=True)
                raise
        return connection

    async def locate(self) -> list[Shard]:
        if not self.kind:
            return [Shard(0, REDIS_CLUSTER_HASH_SLOTS - 1, self._url)]
        reason = ""
        for address in dict.fromkeys(self._seeds + self._known):
            try:
                async with asyncio.timeout(_ASK_S):
                    shards = await (self._ask_sentinel if self.kind == "sentinel" else self._ask_node)(
                        address
                    )
            except (RedisError, OSError, Unavailable) as error:
                reason = str(error) or "no answer"
            else:
                if address in self._seeds:
                    self._seeds.sort(key=lambda seed: seed != address)
                return shards
        raise Unavailable(f"cannot find the primary of {self.label}: {reason}")

    def _server(self, address: str) -> str:
        return f"{self._scheme}://{self._login}{address}/{self._database}{self._query}"

    async def _ask(self, url: str, *command: str) -> Any:
        connection = await self.connect(url)
        try:
            await connection.send_command(*command)
            return await connection.read_response()
        finally:
            await connection.disconnect(nowait=True)

    async def _ask_sentinel(self, address: str) -> list[Shard]:
        question = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        try:
            primary = await self._ask(f"{self._scheme}://{address}{self._query}", *question)
        except AuthenticationError:
            # Sentinels often go without the password that the servers need, and then refuse it.
            primary = await self._ask(f"{self._scheme}://{self._login}{address}{self._query}", *question)
        if not primary:
            raise Unavailable(f"the Sentinel watches nothing named {self._service}")
        return [Shard(0, REDIS_CLUSTER_HASH_SLOTS - 1, self._server(_address(primary[0], int(primary[1]))))]

    async def _ask_node(self, address: str) -> list[Shard]:
        ranges = sorted(await self._ask(self._server(address), "CLUSTER", "SLOTS"), key=lambda row: row[0])
        if sum(last - first + 1 for first, last, *_ in ranges) != REDIS_CLUSTER_HASH_SLOTS:
            raise Unavailable("some of the Cluster's slots have no server")
        asked = address.rpartition(":")[0].strip("[]").encode()
        self._known = [_address(node[0] or asked, node[1]) for row in ranges for node in row[2:]]
        return [
            Shard(first, last, self._server(_address(primary[0] or asked, primary[1])))
            for first, last, primary, *_ in ranges
        ]


def _address(host: bytes, port: int) -> str:
    return f"[{host.decode()}]:{port}" if b":" in host else f"{host.decode()}:{port}"
