"""The account's devices, with their presence, as this one sees them."""

from datetime import datetime

from broker.protocol.frames import Presence
from broker.protocol.roster import Member
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.messages.admission import Admission, Policy
from device_agent.model import Clock, Value, moment
from device_agent.parts import Part

# The broker is not trusted to name a time that a calendar can hold.
_LATEST_S = 1e11


class DeviceView(Value, frozen=True, rename={"is_self": "self"}):
    id: str
    name: str
    presence: Presence
    last_seen: datetime | None
    is_self: bool
    stale: bool = False  # this device's own link is down, so this is only what was last heard
    policy: Policy | None = None


class Devices(Part):
    _clock: Clock
    _membership: Membership
    _link: Link
    _admission: Admission

    def all(self) -> list[DeviceView]:
        """This one first."""
        own = DeviceView(
            self._membership.keys.id, self._membership.name, self._link.state, moment(self._clock()), True
        )
        return [
            own,
            *map(self._view, sorted(self._membership.peers(), key=lambda peer: peer.name.casefold())),
        ]

    def _view(self, member: Member) -> DeviceView:
        seen = self._link.last_seen(member.id)
        at = (
            self._clock()
            if self._link.is_online(member.id)
            else seen.last_seen_ms and min(seen.last_seen_ms / 1000, _LATEST_S)
        )
        stale = self._link.session is None
        policy, when = self._admission.policy(member.id), moment(at) if at else None
        return DeviceView(member.id, member.name, seen.presence, when, False, stale, policy)

    def prune(self) -> None:
        """Only a revocation is for good. After a leave and a new invite, the same devices are met again."""
        roster = self._membership.roster
        for device in roster.revoked if roster else ():
            self._admission.policies.pop(device, None)
