"""One broker process: it greets sockets, keeps in touch with Redis, and drains when told to stop."""

import asyncio
import platform
import time
from collections.abc import Collection
from contextlib import suppress

from broker import defaults, logs, metrics
from broker.errors import BrokerError, Refusal, StoreError, StoreFull, Unavailable
from broker.protocol.frames import Problem
from broker.protocol.origin import Endpoint
from broker.protocol.version import __version__
from broker.relay.desk import Desk
from broker.relay.handshake import Handshake
from broker.relay.hub import Hub
from broker.relay.lobby import Lobby
from broker.relay.socket import Socket
from broker.settings import PREFIX, Settings
from broker.stamps import Stamper
from broker.store import replicas
from broker.store.disk import Disk
from broker.store.store import Store
from broker.store.topology import Topology
from broker.tasks import spawn


class Replica:
    def __init__(
        self, settings: Settings, endpoint: Endpoint, origins: Collection[str], stamper: Stamper
    ) -> None:
        self.settings = settings
        self.draining = False
        # Why there is no hub, while there is none.
        self.trouble: BrokerError | None = None
        self.ready = asyncio.Event()
        self._hub: Hub | None = None
        self._topology = Topology(settings.store_url)
        self._endpoint = endpoint
        self._origins = origins
        self._stamper = stamper
        self._lobby = Lobby()
        self._desk = Desk()
        self._hub_was_up = False
        self._started_at = time.time()
        metrics.STRANGERS.set_function(lambda: len(self._lobby))
        metrics.REDIS_UP.set_function(self.ready.is_set)

    def greet(self, address: str, socket: Socket) -> None:
        if self.draining:
            raise Refusal(Problem.RECONNECT)
        self._lobby.enter(socket, address)
        handshake = Handshake(socket, self._lobby, self._desk.line(address), self.settings.handshake_timeout)
        spawn(handshake.run(self._origins, self.hub))

    async def hub(self) -> Hub:
        """Waits a little for a Redis that is away, and never gives one that has been wiped."""
        deadline = time.monotonic() + defaults.REDIS_PATIENCE_S
        while time.monotonic() < deadline:
            if hub := self._hub:
                with suppress(Unavailable):
                    await hub.store.check_not_wiped()
                    return hub
            await asyncio.sleep(defaults.REDIS_RETRY_S / 2)
        if Disk(self.settings).is_full():
            raise StoreFull("the disk is full")
        raise Unavailable("Redis does not answer")

    async def run(self) -> None:
        """Until cancelled."""
        while True:
            try:
                async with Store.open(self._topology) as store:
                    await self._serve(Hub(store, self.settings, self._stamper))
            except BrokerError as error:
                if str(error) != str(self.trouble) and self._hub_was_up:
                    logs.warning("redis unavailable", reason=str(error))
                self.trouble = error
            except Exception:
                logs.bug("redis contact failed")
            # The private Redis is starting, and `up` is waiting for it.
            await asyncio.sleep(defaults.REDIS_RETRY_S if self._hub_was_up else defaults.REDIS_RETRY_S / 10)

    async def drain(self) -> None:
        """Lets posts in flight finish, then sends every device to another replica."""
        self.draining = True
        self._lobby.clear(Problem.RECONNECT)
        if hub := self._hub:
            for connection in hub.connections():
                connection.socket.hold()
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(defaults.STOP_S):
                    await hub.store.ask_all("PING")
                    self._dismiss(hub)
                    await hub.store.ask_all("PING")

    async def report(self, hub: Hub) -> None:
        own = replicas.Report(
            id=hub.id,
            host=platform.node(),
            version=__version__,
            started_at=self._started_at,
            reported_at=time.time(),
            connections=len(hub.connections()),
            url=self._endpoint.url,
            pin=self._endpoint.pin,
            secret_fingerprint=self._stamper.fingerprint,
        )
        with suppress(StoreFull):
            await replicas.report(hub.store, own)

    async def _serve(self, hub: Hub) -> None:
        await hub.store.in_time(hub.listen())
        await hub.store.in_time(self._check_secret(hub))
        await hub.store.in_time(self.report(hub))
        self._hub, self.trouble, self._hub_was_up = hub, None, True
        self.ready.set()
        logs.info("redis ready", replica=hub.id, store=hub.store.identity[:8].hex())
        watching = spawn(self._watch(hub))
        try:
            reason = await asyncio.shield(hub.store.lost)
        finally:
            watching.cancel()
            self._hub = None
            self.ready.clear()
            self._dismiss(hub)
        metrics.REDIS_LOSSES.inc()
        raise Unavailable(reason)

    async def _check_secret(self, hub: Hub) -> None:
        """Otherwise all would seem well until a wipe, when each replica would refuse the other's stamps."""
        living, _ = await replicas.census(hub.store)
        if any(other.secret_fingerprint != self._stamper.fingerprint for other in living):
            raise BrokerError(
                f"another replica on this Redis has a different secret; give them all the same {PREFIX}SECRET"
            )

    async def _watch(self, hub: Hub) -> None:
        mourned: set[str] = set()
        reported_at = time.monotonic()
        reason = "the watch on Redis ended"
        try:
            while True:
                await asyncio.sleep(defaults.PULSE_S)
                await hub.store.pulse()
                await hub.store.in_time(hub.disk.make_room(hub.store))
                living, dead = await hub.store.in_time(replicas.census(hub.store))
                hub.has_peers = len(living) > 1
                if any(replica.id not in mourned for replica in dead):
                    for account in hub.accounts.values():
                        account.check_elsewhere()
                mourned = {replica.id for replica in dead}
                if time.monotonic() - reported_at >= defaults.REPORT_S:
                    reported_at = time.monotonic()
                    replicas.forget_old(hub.store, dead)
                    await hub.store.in_time(self.report(hub))
        except StoreError as error:
            reason = str(error)
        finally:
            hub.store.lose(reason)

    def _dismiss(self, hub: Hub) -> None:
        for connection in hub.connections():
            connection.socket.refuse(Problem.RECONNECT)
