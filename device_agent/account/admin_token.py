"""This device's token for its account's status endpoint.

Each device has its own, and tells the broker its hash on every connection. So a token outlasts a wiped
Redis, and no other device's stale word can bring a revoked one back.
"""

import secrets
from contextlib import suppress

from broker.protocol import frames
from broker.protocol.labels import Label
from device_agent.errors import PeerhailError
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.parts import Part
from device_agent.store.database import Database


class AdminToken(Part):
    _database: Database
    _membership: Membership
    _link: Link

    async def renew(self) -> str:
        token = f"peerhail-admin-{secrets.token_hex(24)}"
        await self._replace(Label.ADMIN_TOKEN.digest(token.encode()))
        return token

    async def revoke(self) -> None:
        if not self._membership.papers.admin_token and self._membership.peers():
            raise PeerhailError(
                "not_found",
                "This device has no admin token. Revoke it on the device that made it, or revoke that one.",
            )
        await self._replace(None)

    async def _replace(self, digest: bytes | None) -> None:
        self._link.require()
        self._membership.note(admin_token=digest)
        await self._database.durable()
        await self._declare()

    async def _declare(self) -> None:
        digest = self._membership.papers.admin_token
        await self._link.require().request(lambda number: frames.SetAdminToken(number, digest))

    async def declare_again(self) -> None:
        with suppress(PeerhailError):
            await self._declare()
