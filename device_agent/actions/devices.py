"""The account's devices."""

import time

from device_agent.account.account import Account, checked_name
from device_agent.account.admin_token import AdminToken
from device_agent.account.devices import Devices, DeviceView
from device_agent.account.overview import Named, Overview, StatusView
from device_agent.chats.directory import Directory
from device_agent.dispatch.action import Who, action
from device_agent.errors import PeerhailError
from device_agent.link.membership import Membership
from device_agent.link.schema import Ping
from device_agent.model import HERE, Value
from device_agent.rules.caller import PERSON


class AdminTokenView(Value, frozen=True):
    token: str | None
    url: str
    page: str


class Revocation(Value, frozen=True):
    revoked: Named
    announced: bool
    added: list[Named]


class PingView(Value, frozen=True):
    device: str
    round_trip_ms: float


@action(Who.ACTOR, key="devices", console=True)
async def devices(devices: Devices) -> list[DeviceView]:
    """This one first."""
    return devices.all()


@action(Who.PERSON, writes=True)
async def rename_device(account: Account, overview: Overview, *, name: str) -> StatusView:
    """A device can rename only itself."""
    await account.rename(checked_name(name))
    return overview.status()


@action(Who.PERSON, writes=True)
async def revoke_device(
    directory: Directory, membership: Membership, account: Account, *, device: str
) -> Revocation:
    """Permanent. `added` lists the devices that it let in, which you may want to revoke too."""
    if directory.device(device) == HERE:
        raise PeerhailError("self", f"{device!r} is this device. To take it out, run `peerhail leave`.")
    member = directory.peer(device)
    added = [Named(one.id, one.name) for one in membership.peers() if one.added_by == member.id]
    return Revocation(Named(member.id, member.name), await account.revoke(member.id), added)


@action(Who.ACTOR)
async def ping(directory: Directory, *, device: str) -> PingView:
    member = directory.peer(device)
    began = time.perf_counter()
    await directory.ask(PERSON, member.id, Ping())
    return PingView(member.name, round((time.perf_counter() - began) * 1000, 2))


@action(Who.PERSON)
async def admin_token(
    tokens: AdminToken, membership: Membership, overview: Overview, *, revoke: bool = False
) -> AdminTokenView:
    """A read-only token for the account's status endpoint, in place of this device's last."""
    token = None
    if revoke:
        await tokens.revoke()
    else:
        token = await tokens.renew()
    origin, account = overview.public_endpoint().url, membership.require().account
    # Browsers send what follows the # to no server.
    page = f"{origin}/status" + (f"#account={account}&token={token}" if token else "")
    return AdminTokenView(token, f"{origin}/v1/accounts/{account}/status", page)
