"""This device and its broker, as the person and other machines are told of them."""

import os
from datetime import datetime
from urllib.parse import urlsplit

from msgspec import UNSET, UnsetType

from broker.protocol.codes import Invitation
from broker.protocol.frames import Presence
from broker.protocol.origin import Endpoint, is_loopback
from broker.protocol.version import __version__
from device_agent.account.hosting import running_broker
from device_agent.account.invitations import Invitations
from device_agent.approvals.pending import Pending
from device_agent.config import Config
from device_agent.control.adapters import Adapters
from device_agent.home import Home
from device_agent.link.envelopes import Envelopes
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.messages.inbox import Inbox
from device_agent.messages.outbox import Outbox
from device_agent.model import Value, moment
from device_agent.parts import Part


class Named(Value, frozen=True):
    id: str
    name: str


class Broker(Value, frozen=True):
    url: str
    pid: int | UnsetType = UNSET  # only when this device hosts it


class Waiting(Value, frozen=True):
    outgoing: int
    incoming: int


class StatusView(Value, frozen=True, kw_only=True):
    device: Named
    account: str | None
    removed: bool
    pid: int
    version: str
    link: Presence
    link_error: str | None
    broker: Broker | None
    waiting: Waiting
    approvals: int
    harnesses: list[str]
    config_error: str | None
    recovery_code: str | UnsetType = UNSET  # given once, by the call that made it
    fingerprint: str | UnsetType = UNSET  # after joining by invite


class InvitationView(Value, frozen=True):
    invite: str
    expires_at: datetime
    loopback_only: bool
    hosted: bool


def is_local(endpoint: Endpoint) -> bool:
    return is_loopback(urlsplit(endpoint.url).hostname or "")


class Overview(Part):
    home: Home
    config: Config
    membership: Membership
    link: Link
    envelopes: Envelopes
    inbox: Inbox
    outbox: Outbox
    pending: Pending
    adapters: Adapters
    invitations: Invitations

    def public_endpoint(self) -> Endpoint:
        """The broker as other machines know it."""
        self.membership.require()
        papers = self.membership.papers
        running = running_broker(self.home) if papers.hosted else None
        endpoint = running.endpoint(local=False) if running else papers.broker
        assert endpoint
        return endpoint

    async def invite(self, kind: type[Invitation], friend_name: str | None = None) -> InvitationView:
        await self.link.ready()
        broker = self.public_endpoint()
        invitation, expires_at = await self.invitations.make(kind, broker, friend_name)
        hosted = self.membership.papers.hosted
        return InvitationView(invitation.text(), moment(expires_at), is_local(broker), hosted)

    def status(self, **more: str) -> StatusView:
        membership, roster, running = self.membership, self.membership.roster, running_broker(self.home)
        url = self.public_endpoint().url if roster else running.url if running else None
        rival = membership.trusted(self.envelopes.conflict or "")
        conflict = f"The roster of {rival.name} conflicts with this device's." if rival else None
        problem = self.config.settings and self.config.problem  # reading the settings renews it
        return StatusView(
            device=Named(membership.keys.id, membership.name),
            account=roster.account if roster else None,
            removed=membership.papers.removed,
            pid=os.getpid(),
            version=__version__,
            link=self.link.state,
            link_error=self.link.error or conflict,
            broker=Broker(url, running.pid if running else UNSET) if url else None,
            waiting=Waiting(self.outbox.open_count(), self.inbox.open_count()),
            approvals=len(self.pending.all()),
            harnesses=self.adapters.connected(),
            config_error=problem.message if problem else None,
            **more,
        )
