"""From a device to its recipients: the hot path. It checks no signature and opens no envelope."""

import asyncio
from collections import deque
from functools import partial
from time import monotonic
from typing import Any

from broker import defaults, metrics
from broker.errors import Refusal
from broker.protocol.envelope import Envelope, Header, Lane, decode_header
from broker.protocol.errors import Malformed
from broker.protocol.frames import Bounced, Live, Post, Posted, Problem
from broker.protocol.wire import encode
from broker.relay.account import Account
from broker.relay.bucket import Bucket
from broker.relay.hub import Hub
from broker.relay.socket import Socket
from broker.store import events
from broker.store.mailboxes import Route, Slip

# An envelope's header, signature and framing, and what the broker spends on tracking it.
_OVERHEAD_BYTES = 384

# A header for each lane to some dozens of peers. Past this the cache starts again.
_MAX_ROUTES = 128


class _Run:
    """Consecutive posts with one header, on their way to becoming a bundle."""

    __slots__ = ("envelopes", "numbers", "route", "settled", "size", "slip", "stored")
    slip: Slip

    def __init__(self, route: Route) -> None:
        self.route = route
        self.numbers: list[int] = []
        self.envelopes: list[Envelope] = []
        self.size = 0
        self.settled = self.stored = False


class PostOffice:
    def __init__(self, hub: Hub, account: Account, device: str, socket: Socket) -> None:
        self._hub = hub
        self._account = account
        self._device = device
        self._socket = socket
        self._routes: dict[bytes, Route | Header | Problem] = {}
        self._last_number = -1
        self._gathering: _Run | None = None
        self._flying: deque[_Run] = deque()
        self._share = account.share
        self.live_bytes = Bucket(defaults.LIVE_BYTES_A_SECOND, defaults.LIVE_BURST_BYTES)

    def take(self, post: Post) -> None:
        """Call `dispatch` after the last post of a message."""
        if post.number <= self._last_number:
            raise Refusal(Problem.MALFORMED)
        self._last_number = post.number
        envelope = post.envelope
        route = self._routes.get(envelope.header) or self._plan(envelope.header)
        size = len(envelope.body) + _OVERHEAD_BYTES
        if isinstance(route, Route):
            run = self._gathering
            if run is None or run.route is not route or run.size + size > defaults.BUNDLE_BYTES:
                self.dispatch()
                run = self._gathering = _Run(route)
            run.numbers.append(post.number)
            run.envelopes.append(envelope)
            run.size += size
        elif isinstance(route, Problem):
            self._bounce(post.number, route)
        elif problem := self._pass_live(post, route.to_device, size):
            self._bounce(post.number, problem)

    def dispatch(self) -> None:
        run, self._gathering = self._gathering, None
        if run is None:
            return
        self._flying.append(run)
        self._share.take(run.size, self._socket)
        if self._hub.disk.is_full():
            self._settle(run, Problem.STORE_FULL)
            return
        reader = self._hub.connection(run.route.header.to_account, run.route.header.to_device)
        run.slip = run.route.deposit(
            self._hub.store, run.envelopes, reader.id if reader else "", partial(self._settle, run)
        )

    def _plan(self, encoded: bytes) -> Route | Header | Problem:
        """A `Route` for a stored lane, the `Header` for the live one, or why it bounces."""
        plan: Route | Header | Problem
        try:
            header = decode_header(encoded)
        except Malformed:
            return Problem.MALFORMED
        if (header.from_account, header.from_device) != (self._account.id, self._device):
            plan = Problem.FORBIDDEN
        elif header.lane is not Lane.LIVE:
            plan = Route(header, self._hub.settings.mailbox_quota)
        else:
            plan = header if header.to_account == self._account.id else Problem.FORBIDDEN
        if len(self._routes) >= _MAX_ROUTES:
            self._routes.clear()
        self._routes[encoded] = plan
        return plan

    def _settle(self, run: _Run, outcome: int | Problem) -> None:
        if isinstance(outcome, Problem):
            for number in run.numbers:
                self._bounce(number, outcome)
        else:
            run.stored = True
            header = run.route.header
            if reader := self._hub.connection(header.to_account, header.to_device):
                reader.mail.offer(outcome, run.slip, run.envelopes)
            metrics.relayed(header.lane, run.slip.count, run.slip.size)
        if outcome is Problem.UNAVAILABLE:
            # Whether it was stored is not known, or Redis has forgotten this device.
            self._socket.refuse(Problem.RECONNECT)
        run.settled = True
        # On a Cluster, a later run to a friend can be stored before an earlier one.
        posted = None
        while self._flying and self._flying[0].settled:
            done = self._flying.popleft()
            self._share.give_back(done.size)
            posted = done.numbers[-1] if done.stored else posted
        if posted is not None:
            self._socket.send(Posted(posted))

    def _pass_live(self, post: Post, recipient: str, size: int) -> Problem | None:
        account = self._account
        if not (account.has_member(recipient) and account.has_member(self._device)):
            return Problem.FORBIDDEN
        if not self.live_bytes.take(size, monotonic()):
            return Problem.TOO_FAST
        if local := account.connections.get(recipient):
            if local.socket.congested:
                return Problem.TOO_SLOW
            local.socket.send(Live(post.envelope))
        elif account.online_through(recipient):
            self._share.take(size, self._socket)
            self._hub.store.call(
                "SPUBLISH",
                account.names.device_channel(recipient),
                events.FRAME + encode(Live(post.envelope)),
            ).add_done_callback(partial(self._published, post.number, size))
        else:
            return Problem.OFFLINE
        metrics.relayed(Lane.LIVE, 1, len(post.envelope.body))
        return None

    def _published(self, number: int, size: int, listeners: asyncio.Future[Any]) -> None:
        self._share.give_back(size)
        if listeners.exception():
            self._bounce(number, Problem.UNAVAILABLE)
        elif not listeners.result():
            self._bounce(number, Problem.OFFLINE)

    def _bounce(self, number: int, problem: Problem) -> None:
        metrics.BOUNCES.labels(problem.value).inc()
        self._socket.send(Bounced(number, problem))
