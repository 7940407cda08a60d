"""The standing connection to the broker: dialled again whenever it drops."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress

from broker.protocol import frames
from broker.protocol.entries import Entry
from broker.protocol.errors import ProtocolError
from broker.protocol.frames import Presence, Problem
from broker.protocol.limits import MAX_ROSTER_GROWTH
from broker.protocol.origin import Endpoint
from broker.protocol.roster import Roster, Standing
from device_agent.concurrency import Signal, within
from device_agent.errors import PeerhailError
from device_agent.link.membership import Membership
from device_agent.link.problems import BrokerRefusal
from device_agent.link.session import Session
from device_agent.link.socket import dial

log = logging.getLogger(__name__)

_FIRST_DELAY_S = 0.1
# Short, so that a laptop is back within seconds; with jitter, a fleet still arrives spread out.
_LONGEST_DELAY_S = 8.0
# A broker that accepts and then closes must not reset the back-off.
_STABLE_S = 3.0
_GOODBYE_S = 2.0

_REMOVED = "This device was revoked, or its account was recovered. Run `peerhail join` with a new invite."
CONFLICT = (
    "The broker's roster conflicts with this device's, so one side has seen a forged history. "
    "Check `peerhail devices` on each device, then `peerhail leave` and pair this one again."
)

Inbound = frames.Mail | frames.Live | frames.Knocked


class Link:
    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._task: asyncio.Task[None] | None = None
        self._hurry = asyncio.Event()
        self._seen: dict[str, frames.Seen] = {}
        self._handlers: dict[type[Inbound | Roster], Callable[..., None]] = {}
        self.session: Session | None = None
        self.error: str | None = _REMOVED if membership.papers.removed else None
        self.changed = Signal()  # the link came up or went down, or an attempt failed
        self.store_lost = Signal()
        self.seen = Signal()  # by device: its presence changed, or it has a new connection

    def handle(self, kind: type[Inbound | Roster], handler: Callable[..., None]) -> None:
        """`handler` gets each such frame and the session that it came on, or each friend's roster."""
        self._handlers[kind] = handler

    @property
    def state(self) -> Presence:
        if self.session:
            return Presence.ONLINE
        return Presence.RECONNECTING if self._membership.roster else Presence.OFFLINE

    def last_seen(self, device: str) -> frames.Seen:
        """What the broker last said, which is stale while the link is down."""
        return self._seen.get(device) or frames.Seen(device, Presence.OFFLINE, None)

    def is_online(self, device: str) -> bool:
        return self.session is not None and self.last_seen(device).presence is Presence.ONLINE

    def require(self) -> Session:
        self._membership.require()
        if not self.session:
            raise PeerhailError("broker_unreachable", self.error or "The link to the broker is not up yet.")
        return self.session

    async def ready(self) -> None:
        """Dials now, and returns when that attempt has succeeded or failed."""
        if self._membership.roster and not self.session:
            self.start()
            self.error = None
            self._hurry.set()
            await self.changed.until("", lambda: self.session or self.error or not self._membership.roster)

    def start(self) -> None:
        if self._membership.roster and (not self._task or self._task.done()):
            self.error = None
            self._task = asyncio.create_task(self._keep_up())

    async def stop(self) -> None:
        task, self._task = self._task, None
        try:
            if task and self.session:
                self.session.send(frames.Goodbye())
                await within(_GOODBYE_S, self.changed.until("", lambda: not self.session))
        except asyncio.CancelledError:
            self._task = task  # it dials again, and the next `start` must not add a second one
            raise
        if task:
            task.cancel()
            await asyncio.wait([task])
            self._drop()
        self.error = None
        self.changed.fire()

    def _drop(self) -> None:
        session, self.session = self.session, None
        if session:
            session.close()

    async def _keep_up(self) -> None:
        delay = _FIRST_DELAY_S
        while self._membership.roster and (broker := self._membership.papers.broker):
            began = time.monotonic()
            try:
                await self._connect(broker)
            except PeerhailError as error:
                self._note(error)
            except Exception:
                log.exception("the link failed")
                self.error = "The link failed unexpectedly; agent.log has the details."
            if self.session and time.monotonic() - began > _STABLE_S:
                delay = _FIRST_DELAY_S
            self._drop()
            if self._membership.papers.removed:
                self.error = _REMOVED
            self._hurry.clear()
            self.changed.fire()
            with suppress(TimeoutError):
                async with asyncio.timeout(random.uniform(delay / 2, delay)):
                    await self._hurry.wait()
            delay = min(delay * 2, _LONGEST_DELAY_S)

    def _note(self, error: PeerhailError) -> None:
        if isinstance(error, BrokerRefusal) and error.problem is Problem.NOT_A_MEMBER and error.entries:
            with suppress(PeerhailError):
                self._learn(error.entries)
        if error.message != self.error and self._task:
            log.warning("link: %s", error)
        self.error = error.message

    async def _connect(self, broker: Endpoint) -> None:
        async with dial(broker) as socket:
            welcome = await socket.greet(self._membership.keys, self._membership.require())
            if welcome.entries:
                self._learn(welcome.entries)
            self._seen = {seen.device: seen for seen in welcome.devices}
            if welcome.store != self._membership.papers.store:
                self._membership.note(store=welcome.store)
                self.store_lost.fire()
            self.session, self.error = Session(socket, welcome.heartbeat_s), None
            log.info("link: online")
            self.changed.fire()
            await self.session.run(self._on_frame)

    def _on_frame(self, frame: frames.BrokerFrame, session: Session) -> None:
        match frame:
            case frames.Mail() | frames.Live() | frames.Knocked():
                self._handlers[type(frame)](frame, session)
            case frames.Seen() if len(self._seen) < MAX_ROSTER_GROWTH or frame.device in self._seen:
                self._seen[frame.device] = frame
                self.seen.fire(frame.device)
            case frames.RosterUpdate(entries):
                self._learn(entries)

    def _learn(self, entries: list[Entry]) -> None:
        try:
            roster = Roster(entries)
        except ProtocolError as error:
            log.warning("link: a roster did not verify: %r", error)
            raise PeerhailError("bad_roster", "The broker sent a roster that does not verify.") from None
        if roster.account != self._membership.require().account:
            self._handlers[Roster](roster)
        elif self._membership.learn(roster) is Standing.CONFLICT:
            raise PeerhailError("roster_conflict", CONFLICT)
        elif self._membership.papers.removed:
            raise PeerhailError("revoked", _REMOVED)
