"""An authenticated device's connection, from its `Welcome` to its close."""

import asyncio
import secrets
from time import monotonic
from typing import Any

from broker import defaults, logs, metrics
from broker.errors import Refusal, StoreError, StoreFull
from broker.protocol.frames import (
    Ack,
    Answer,
    Append,
    DeviceFrame,
    Done,
    Goodbye,
    Heartbeat,
    Hello,
    Post,
    Presence,
    Problem,
    Request,
    RosterUpdate,
    Welcome,
)
from broker.protocol.identity import device_id
from broker.protocol.roster import Head
from broker.protocol.wire import encode
from broker.relay import requests
from broker.relay.bucket import Bucket
from broker.relay.hub import Hub
from broker.relay.mail import MailFeed
from broker.relay.posts import PostOffice
from broker.relay.socket import Socket
from broker.stamps import proof_of_removal
from broker.store import events
from broker.store.mailboxes import Mailbox
from broker.store.presence import Sighting
from broker.store.rosters import Filed
from broker.tasks import spawn


class Connection:
    def __init__(self, hub: Hub, socket: Socket, hello: Hello) -> None:
        self.id = secrets.token_hex(8)
        self.device = device_id(hello.signing_key)
        self.socket = socket
        self._hub = hub
        self._account = hub.hold(hello.account)
        self._generation = hello.head.generation
        self.mail = MailFeed(socket, Mailbox(hub.store, hello.account, self.device), self._account.is_revoked)
        self._posts = PostOffice(hub, self._account, self.device, socket)
        self._allowance = Bucket(defaults.REQUESTS_A_SECOND, defaults.REQUEST_BURST)
        self._requests: list[tuple[Request, int]] = []
        self._request_bytes = 0
        self._leaving = False
        self._beat_at = 0.0
        self._silence: asyncio.TimerHandle | None = None

    async def open(self, filed: Filed, software: str, named: Head | None) -> None:
        """Takes the socket over. `named` is the head for which the device needs no log."""
        account, store = self._account, self._hub.store
        try:
            await account.listen()
            await store.listen(account.names.device_channel(self.device), self._event)
            account.adopt(filed)
            if earlier := account.connections.get(self.device):
                earlier.mail.delete_taken()
            revision, sightings = await account.book.arrive(self.device, self.id, software) or (0, [])
            # Nothing waits from here on, so the device misses no change between its `Welcome` and its pushes.
            for sighting in sightings:
                account.note(sighting)
            roster = account.roster
            if not (roster and self.socket.open and account.has_member(self.device) and revision):
                raise Refusal(Problem.RECONNECT)
            if account.online_through(self.device) != self.id:
                raise Refusal(Problem.REPLACED)
        except BaseException:
            self._leave(Presence.RECONNECTING)
            raise
        account.connections[self.device] = self.socket.party = self
        self._generation = roster.generation
        entries = None if named == roster.head else roster.entries
        devices = [account.seen(device) for device in roster.members]
        self.socket.send(Welcome(store.identity, entries, devices, self._hub.settings.heartbeat))
        self.socket.flush()
        self._beat_at = monotonic()
        self._watch_for_silence()
        self.mail.wake()
        if revision > account.filed.revision:
            spawn(account.reload())
        metrics.CONNECTIONS.inc()
        logs.info("connected", account=account.id, device=self.device, software=software)

    def heard(self, size: int) -> None:
        """A heartbeat can be stuck behind a long upload, which is as good a sign of life."""
        if monotonic() - self._beat_at > 1.5 * self._hub.settings.heartbeat:
            self._beat()

    def received(self, frames: list[DeviceFrame]) -> None:
        for frame in frames:
            if self._leaving or not self.socket.open:
                break
            if isinstance(frame, Post):
                self._posts.take(frame)
            elif isinstance(frame, Ack):
                self.mail.acknowledge(frame.number)
            elif self._allowance.take(1, monotonic()):
                self._control(frame)
            else:
                raise Refusal(Problem.TOO_FAST)
        self._posts.dispatch()

    def cost(self, seconds: float) -> None:
        self._account.share.spend(seconds, self.socket)

    def closed(self, problem: Problem | None) -> None:
        del self._account.connections[self.device]
        if self._silence:
            self._silence.cancel()
        self._leave(Presence.OFFLINE if self._leaving else Presence.RECONNECTING, problem is Problem.TOO_SLOW)
        metrics.CONNECTIONS.dec()
        reason = problem or ("goodbye" if self._leaving else "dropped")
        logs.info("disconnected", account=self._account.id, device=self.device, reason=reason)

    def roster_changed(self) -> None:
        roster = self._account.roster
        if roster is None:
            self.socket.refuse(Problem.SIGNUP_NEEDED)
        elif self.device in roster.members:
            self._generation = roster.generation
            self.socket.send(RosterUpdate(roster.entries))
        else:
            proof = proof_of_removal(roster, self.device, self._generation)
            # A device that revokes itself is owed its answer first.
            request = self._requests[0][0] if self._requests else None
            if proof and isinstance(request, Append) and request.entry.statement == proof[-1].statement:
                self.socket.send(RosterUpdate(proof))
                self.socket.send(Done(request.request))
            self.socket.refuse(Problem.NOT_A_MEMBER, proof)

    def superseded(self, by: Sighting) -> None:
        if by.connection != self.id:
            self.socket.refuse(Problem.REPLACED)
        elif self._leaving:
            # Its peers are about to hear that it is offline, and from then on their live posts must bounce.
            self.socket.close()
        else:
            self.socket.refuse(Problem.RECONNECT)

    def _control(self, frame: DeviceFrame) -> None:
        if isinstance(frame, Heartbeat):
            self._beat()
            self.socket.send(frame)
            self.cost(defaults.REQUEST_S)
        elif isinstance(frame, Answer):
            if not self._posts.live_bytes.take(len(frame.payload), monotonic()):
                raise Refusal(Problem.TOO_FAST)
            self._hub.answer(frame)
        elif isinstance(frame, Goodbye):
            self._leaving = True
            if not self._requests:
                spawn(self._serve())
        elif isinstance(frame, Request):
            size = len(encode(frame))
            self._request_bytes += size
            if self._request_bytes > defaults.MAX_WAITING_REQUEST_BYTES:
                raise Refusal(Problem.TOO_FAST)
            self._requests.append((frame, size))
            if len(self._requests) == 1:
                spawn(self._serve())
        else:
            raise Refusal(Problem.MALFORMED)

    async def _serve(self) -> None:
        """Requests one at a time, in order, and then a goodbye if one came."""
        while self._requests:
            request, size = self._requests[0]
            await self._account.share.afford(defaults.REQUEST_S)
            try:
                problem, entries = None, await requests.serve(self._hub, self._account, self.device, request)
            except Refusal as refusal:
                problem, entries = refusal.problem, refusal.entries
            except StoreError as error:
                problem, entries = error.problem, None
            if entries:
                self.socket.send(RosterUpdate(entries))
            self.socket.send(Done(request.request, problem))
            del self._requests[0]
            self._request_bytes -= size
            if not self.socket.open:
                return
        if self._leaving:
            self.mail.delete_taken()
            await asyncio.wait(
                [self._account.book.depart(self.device, self.id, Presence.OFFLINE, silent=False)]
            )
            self.socket.close()

    def _event(self, message: bytes | None) -> None:
        if self.socket.party is not self:
            return
        if message is None:
            self.socket.refuse(Problem.RECONNECT)
        elif message == events.WAKE:
            self.mail.wake()
        elif message.startswith(events.FRAME) and not self.socket.congested:
            self.socket.send_encoded(message[1:])

    def _beat(self) -> None:
        self._beat_at = monotonic()
        self._account.book.beat(self.device, self.id).add_done_callback(self._beaten)

    def _beaten(self, on_record: asyncio.Future[Any]) -> None:
        error = on_record.exception()
        if not self._leaving and not isinstance(error, StoreFull) and (error or not on_record.result()):
            self.socket.refuse(Problem.RECONNECT)

    def _watch_for_silence(self) -> None:
        left_s = self._beat_at + self._hub.settings.silence - monotonic()
        if left_s <= 0:
            self.socket.refuse(Problem.TOO_SLOW)
        else:
            self._silence = asyncio.get_running_loop().call_later(left_s, self._watch_for_silence)

    def _leave(self, to: Presence, silent: bool = False) -> None:
        self.mail.delete_taken()
        self._account.book.depart(self.device, self.id, to, silent=silent)
        self._hub.store.unlisten(self._account.names.device_channel(self.device), self._event)
        self._hub.let_go(self._account)
