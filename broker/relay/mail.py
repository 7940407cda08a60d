"""From a mailbox to its device: oldest first, within a window, deleted once acknowledged."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence

from broker import defaults
from broker.errors import Refusal, StoreError
from broker.protocol.envelope import Envelope
from broker.protocol.frames import Mail, Problem
from broker.relay.socket import Socket
from broker.store.mailboxes import Mailbox, Slip, decode_envelopes
from broker.tasks import spawn


class MailFeed:
    def __init__(self, socket: Socket, mailbox: Mailbox, is_revoked: Callable[[str], bool]) -> None:
        self._socket = socket
        self._mailbox = mailbox
        self._is_revoked = is_revoked
        self._cursor = 0  # the last bundle sent
        self._numbered = 0  # the last `Mail` sent
        self._behind = False  # the mailbox may hold bundles past the cursor
        self._reading = False
        self._unacknowledged: deque[tuple[int, int, Slip]] = deque()
        self._window = defaults.MAIL_WINDOW_BYTES
        self._taken: list[tuple[int, Slip]] = []

    def wake(self) -> None:
        self._behind = True
        self._catch_up()

    def offer(self, bundle: int, slip: Slip, envelopes: Sequence[Envelope]) -> None:
        """A bundle that this replica has just stored. If it is the next one, it need not be read back."""
        if bundle == self._cursor + 1 and self._window > 0:
            self._send(bundle, slip, envelopes)
        elif bundle > self._cursor:
            self.wake()

    def acknowledge(self, number: int) -> None:
        if number > self._numbered:
            raise Refusal(Problem.MALFORMED)
        while self._unacknowledged and self._unacknowledged[0][0] <= number:
            _, bundle, slip = self._unacknowledged.popleft()
            self._window += slip.size
            if not self._taken:
                asyncio.get_running_loop().call_later(defaults.ACK_DELAY_S, self.delete_taken)
            self._taken.append((bundle, slip))
        self._catch_up()

    def delete_taken(self) -> None:
        """If this fails the mail comes again, which devices expect."""
        if self._taken:
            taken, self._taken = self._taken, []
            self._mailbox.remove(taken, taken=True)

    def _catch_up(self) -> None:
        # Waiting for half the window makes each read worth its round trip.
        if self._behind and not self._reading and self._window >= defaults.MAIL_WINDOW_BYTES // 2:
            self._reading = True
            # Bundles past the window would be dropped, and read again.
            spawn(self._read(min(defaults.BUNDLES_A_READ, self._window // defaults.BUNDLE_BYTES + 1)))

    async def _read(self, count: int) -> None:
        self._behind = False
        try:
            bundles = await self._mailbox.read(self._cursor, count)
        except StoreError:
            self._socket.refuse(Problem.RECONNECT)
            return
        self._behind |= len(bundles) == count
        for bundle, slip, packed in bundles:
            if self._window <= 0:
                self._behind = True
                break
            if bundle > self._cursor:
                self._send(bundle, slip, decode_envelopes(packed))
        self._reading = False
        if self._socket.open:
            self._catch_up()

    def _send(self, bundle: int, slip: Slip, envelopes: Sequence[Envelope]) -> None:
        self._cursor = bundle
        if self._is_revoked(slip.sender):
            return
        for envelope in envelopes:
            self._numbered += 1
            self._socket.send(Mail(self._numbered, envelope))
        self._unacknowledged.append((self._numbered, bundle, slip))
        self._window -= slip.size
