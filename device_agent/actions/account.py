"""This device's agent, and entering or leaving an account."""

from urllib.parse import urlsplit

from broker.protocol.codes import FriendInvite, Invitation, Invite, RecoveryCode, SignupCode
from broker.protocol.origin import origin_of
from broker.protocol.quantities import parse_listen
from device_agent.account.account import Account, checked_name
from device_agent.account.hosting import Hosting, Options, running_broker
from device_agent.account.invitations import Invitations, Paired
from device_agent.account.overview import InvitationView, Overview, StatusView, is_local
from device_agent.concurrency import Shutdown
from device_agent.config import Config
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.dispatcher import person_only
from device_agent.errors import PeerhailError
from device_agent.home import Home
from device_agent.link.friends import Friends
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.parts import Part
from device_agent.pasted import pasted
from device_agent.rules.caller import Caller


@action(Who.ANYONE, console=True)
async def status(overview: Overview) -> StatusView:
    return overview.status()


def _options(old: Options | None, listen: str | None, public_url: str | None) -> Options:
    try:
        if listen:
            parse_listen(listen)
        public_url = public_url and origin_of(public_url)
    except ValueError as error:
        raise PeerhailError("usage", f"{error}.") from None
    # A public URL belongs to the address that it was given with.
    kept = old if old and listen in (None, old.listen) else Options()
    return Options(listen or kept.listen, public_url or kept.public_url)


@action(Who.SETTER, writes=True, slow=True)
async def up(
    caller: Caller,
    config: Config,
    membership: Membership,
    link: Link,
    account: Account,
    hosting: Hosting,
    overview: Overview,
    *,
    name: str | None = None,
    listen: str | None = None,
    public_url: str | None = None,
    create: bool = True,
) -> StatusView:
    """With `create`, a device that is in no account, and was not revoked, hosts a broker and makes one."""
    config.checked()
    name = name if name is None else checked_name(name)
    options = _options(hosting.options, listen, public_url)
    creating = create and not membership.roster and not membership.papers.removed
    if caller.chat and membership.roster:
        if name not in (None, membership.name) or options != (hosting.options or Options()):
            raise person_only("rename a device or move its broker")
    elif name and not membership.roster:
        await account.rename(name)
    if not (creating or hosting.options) and (listen or public_url):
        raise PeerhailError(
            "usage", "--listen and --public-url are for a hosted broker, and this device hosts none."
        )
    if creating or hosting.options:
        local = (await hosting.start(options)).endpoint(local=True)
        if creating:
            code = await account.create(await hosting.signup(), local=local)
            return overview.status(recovery_code=code.text())
        if membership.papers.hosted and membership.papers.broker != local:
            await account.point_at(local, hosted=True)
    await link.ready()
    if name:
        await account.rename(name)
    return overview.status()


@action(Who.PERSON)
async def down(shutdown: Shutdown) -> None:
    """The connection ends when the agent has."""
    shutdown.set()


@action(Who.PERSON)
async def invite(overview: Overview) -> InvitationView:
    """For one new device, within ten minutes."""
    return await overview.invite(Invite)


@action(Who.PERSON, slow=True)
async def await_pairing(invitations: Invitations, *, invite: str) -> Paired:
    """Waits until an invite that this device made, for a device or a friend, is used."""
    invitation: Invitation = pasted(invite, Invite, FriendInvite)
    return await invitations.paired(invitation)


class _OwnBroker(Part):
    """The hosted broker, when this device goes elsewhere."""

    home: Home
    membership: Membership
    friends: Friends
    hosting: Hosting

    def serves_nobody_else(self) -> bool:
        return self.membership.papers.hosted and not self.membership.peers() and not self.friends.all()

    async def stop_unless_dialled(self) -> None:
        running, dialled = running_broker(self.home), self.membership.papers.broker
        own = (origin_of(running.url), origin_of(running.local_url)) if running else ()
        if not (dialled and origin_of(dialled.url) in own):
            await self.hosting.stop(for_good=True)


def _way_in(code: str) -> Invite | SignupCode:
    kinds: tuple[type[Invite | SignupCode], ...] = Invite, SignupCode
    return pasted(code, *kinds)


@action(Who.PERSON, writes=True)
async def join(
    account: Account, own: _OwnBroker, overview: Overview, *, code: str, name: str | None = None
) -> StatusView:
    found = _way_in(code)
    name = name if name is None else checked_name(name)
    was_alone = own.serves_nobody_else()
    if isinstance(found, Invite):
        more = {"fingerprint": await account.join(found, name)}
    else:
        more = {"recovery_code": (await account.create(found, name=name)).text()}
    if was_alone:
        await own.stop_unless_dialled()
    return overview.status(**more)


@action(Who.PERSON, writes=True)
async def leave(account: Account, own: _OwnBroker, overview: Overview, *, force: bool = False) -> StatusView:
    """With `force`, also when the other devices cannot be told."""
    was_alone = own.serves_nobody_else()
    await account.leave(force=force)
    if was_alone:
        await own.stop_unless_dialled()
    return overview.status()


@action(Who.PERSON, writes=True)
async def move(account: Account, own: _OwnBroker, overview: Overview, *, code: str) -> StatusView:
    """Points this device at the account's new broker, given a sign-up code or a member's invite."""
    was_hosted = own.membership.papers.hosted
    await account.move(_way_in(code))
    if was_hosted:
        await own.stop_unless_dialled()
    return overview.status()


@action(Who.PERSON, writes=True, slow=True)
async def recover(
    membership: Membership,
    account: Account,
    hosting: Hosting,
    overview: Overview,
    *,
    code: str,
    signup: str | None = None,
    host: bool = False,
    name: str | None = None,
    listen: str | None = None,
) -> StatusView:
    """At the code's own broker, at the one that `signup` names, or with `host` at one hosted here.

    A code from a broker on loopback that no longer answers can only mean a hosted one.
    """
    recovery, fresh = pasted(code, RecoveryCode), pasted(signup, SignupCode) if signup else None
    name = name if name is None else checked_name(name)
    renewed = None
    if fresh or not (host or membership.papers.hosted):
        try:
            renewed = await account.recover(recovery, fresh, name=name)
        except PeerhailError as error:
            if fresh or error.code != "broker_unreachable" or not is_local(recovery.broker):
                raise
            listen = listen or urlsplit(origin_of(recovery.broker.url)).netloc
    if not renewed:
        local = (await hosting.start(_options(hosting.options, listen, None))).endpoint(local=True)
        renewed = await account.recover(recovery, await hosting.signup(), name=name, local=local)
    return overview.status() if renewed == recovery else overview.status(recovery_code=renewed.text())
