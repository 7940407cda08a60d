"""Word to a former friend that the friendship has ended. No receipt can come, so it is said again."""

import time

from msgspec import Struct

from broker.protocol.envelope import Envelope, Lane
from broker.protocol.roster import Member
from broker.protocol.wire import encode
from device_agent.link import sealing
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.schema import Parting
from device_agent.parts import Part
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

# As long as a sender keeps trying a message that is overdue.
_REPEAT_S = 30 * 86400


class _Owed(Struct, frozen=True):
    envelope: Envelope
    until: float


class Partings(Part):
    _database: Database
    _membership: Membership
    _link: Link

    def __post_init__(self) -> None:
        self._shelf = Shelf(self._database, "parting", _Owed)

    def send(self, account: str, device: Member, friendship: str) -> None:
        """It is sealed now, while the friend's keys are still known."""
        ours, keys = self._membership.require(), self._membership.keys
        envelope = sealing.envelope(keys, ours, account, device, Lane.RECEIPTS, encode([Parting(friendship)]))
        self._shelf[friendship] = _Owed(envelope, time.time() + _REPEAT_S)
        self._post(envelope)

    def forget_all(self) -> None:
        self._shelf.clear()

    def repeat(self, _: str) -> None:
        for friendship, owed in list(self._shelf.items()):
            if owed.until < time.time():
                del self._shelf[friendship]
            else:
                self._post(owed.envelope)

    def _post(self, envelope: Envelope) -> None:
        if session := self._link.session:
            session.post(envelope, None, live=False)
