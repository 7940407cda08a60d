"""Methods for this device and its account."""

import os
import time
from urllib.parse import urlsplit

from broker.protocol.codes import FriendInvite, Invitation, Invite, RecoveryCode, SignupCode
from broker.protocol.origin import Endpoint, is_loopback, origin_of
from broker.protocol.quantities import parse_listen
from broker.protocol.version import __version__
from device_agent.account.account import checked_name
from device_agent.account.hosting import Options, running_broker
from device_agent.agent import Agent
from device_agent.api.methods import Call, Who, method, person_only
from device_agent.errors import PeerhailError
from device_agent.link.schema import Ping
from device_agent.model import moment
from device_agent.pasted import pasted
from device_agent.rules.caller import PERSON


def public_endpoint(agent: Agent) -> Endpoint:
    """The broker as other machines know it."""
    agent.membership.require()
    papers = agent.membership.papers
    running = running_broker(agent.home) if papers.hosted else None
    endpoint = running.endpoint(local=False) if running else papers.broker
    assert endpoint
    return endpoint


def _is_local(endpoint: Endpoint) -> bool:
    return is_loopback(urlsplit(endpoint.url).hostname or "")


async def make_invitation(
    agent: Agent, kind: type[Invitation], friend_name: str | None = None
) -> dict[str, object]:
    await agent.link.ready()
    broker = public_endpoint(agent)
    invitation, expires_at = await agent.invitations.make(kind, broker, friend_name)
    hosted = agent.membership.papers.hosted
    return {
        "invite": invitation.text(),
        "expires_at": moment(expires_at),
        "loopback_only": _is_local(broker),
        "hosted": hosted,
    }


def _status(agent: Agent) -> dict[str, object]:
    membership, link = agent.membership, agent.link
    roster, running = membership.roster, running_broker(agent.home)
    broker: dict[str, object] = {"url": public_endpoint(agent).url if roster else running and running.url}
    if running:
        broker["pid"] = running.pid
    conflict = agent.envelopes.conflict and membership.trusted(agent.envelopes.conflict)
    return {
        "device": {"id": membership.keys.id, "name": membership.name},
        "account": roster and roster.account,
        "removed": membership.papers.removed,
        "pid": os.getpid(),
        "version": __version__,
        "link": link.state,
        "link_error": link.error
        or (f"The roster of {conflict.name} conflicts with this device's." if conflict else None),
        "broker": broker if broker["url"] else None,
        "waiting": {
            "outgoing": agent.transfer.outbox.open_count(),
            "incoming": agent.transfer.inbox.open_count(),
        },
        "approvals": len(agent.approvals.pending()),
        "harnesses": agent.adapters.connected(),
        "config_error": agent.config.settings and agent.config.problem and agent.config.problem.message,
    }


@method(Who.ANYONE)
async def status(call: Call) -> dict[str, object]:
    return _status(call.agent)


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


@method(Who.SETTER, writes=True)
async def up(
    call: Call,
    name: str | None = None,
    listen: str | None = None,
    public_url: str | None = None,
    create: bool = True,
) -> dict[str, object]:
    """With `create`, a device that is in no account, and was not revoked, hosts a broker and makes one."""
    agent, membership = call.agent, call.agent.membership
    agent.config.checked()
    name = name if name is None else checked_name(name)
    options = _options(agent.hosting.options, listen, public_url)
    creating = create and not membership.roster and not membership.papers.removed
    if call.caller.chat and membership.roster:
        if name not in (None, membership.name) or options != (agent.hosting.options or Options()):
            raise person_only("rename a device or move its broker")
    elif name and not membership.roster:
        await agent.account.rename(name)
    if not (creating or agent.hosting.options) and (listen or public_url):
        raise PeerhailError(
            "usage", "--listen and --public-url are for a hosted broker, and this device hosts none."
        )
    if creating or agent.hosting.options:
        local = (await agent.hosting.start(options)).endpoint(local=True)
        if creating:
            code = await agent.account.create(await agent.hosting.signup(), local=local)
            return {**_status(agent), "recovery_code": code.text()}
        if membership.papers.hosted and membership.papers.broker != local:
            await agent.account.point_at(local, hosted=True)
    await agent.link.ready()
    if name:
        await agent.account.rename(name)
    return _status(agent)


@method(Who.PERSON)
async def down(call: Call) -> None:
    """The connection ends when the agent has."""
    call.agent.stopping.set()


@method(Who.PERSON)
async def invite(call: Call) -> dict[str, object]:
    return await make_invitation(call.agent, Invite)


@method(Who.PERSON)
async def await_pairing(call: Call, invite: str) -> object:
    """Waits until an invite of either kind is used: `{name, fingerprint}`."""
    invitation: Invitation = pasted(invite, Invite, FriendInvite)
    return await call.agent.invitations.paired(invitation)


async def _stop_hosting_if_unused(agent: Agent, was_alone: bool) -> None:
    """A broker that other devices use, or that this one still dials, goes on."""
    running, dialled = running_broker(agent.home), agent.membership.papers.broker
    in_use = (
        running
        and dialled
        and origin_of(dialled.url) in (origin_of(running.url), origin_of(running.local_url))
    )
    if was_alone and not in_use:
        await agent.hosting.stop(for_good=True)


def _way_in(code: str) -> Invite | SignupCode:
    kinds: tuple[type[Invite | SignupCode], ...] = Invite, SignupCode
    return pasted(code, *kinds)


def _hosts_only_itself(agent: Agent) -> bool:
    return agent.membership.papers.hosted and not agent.membership.peers() and not agent.friends.all()


@method(Who.PERSON, writes=True)
async def join(call: Call, code: str, name: str | None = None) -> dict[str, object]:
    agent = call.agent
    found = _way_in(code)
    name = name if name is None else checked_name(name)
    alone = _hosts_only_itself(agent)
    extra: dict[str, object]
    if isinstance(found, Invite):
        extra = {"fingerprint": await agent.account.join(found, name)}
    else:
        extra = {"recovery_code": (await agent.account.create(found, name=name)).text()}
    await _stop_hosting_if_unused(agent, alone)
    return {**_status(agent), **extra}


@method(Who.PERSON, writes=True)
async def leave(call: Call, force: bool = False) -> dict[str, object]:
    alone = _hosts_only_itself(call.agent)
    await call.agent.account.leave(force=force)
    await _stop_hosting_if_unused(call.agent, alone)
    return _status(call.agent)


@method(Who.PERSON, writes=True)
async def move(call: Call, code: str) -> dict[str, object]:
    found = _way_in(code)
    hosted = call.agent.membership.papers.hosted
    await call.agent.account.move(found)
    await _stop_hosting_if_unused(call.agent, hosted)
    return _status(call.agent)


@method(Who.PERSON, writes=True)
async def recover(
    call: Call,
    code: str,
    signup: str | None = None,
    host: bool = False,
    name: str | None = None,
    listen: str | None = None,
) -> dict[str, object]:
    """At the code's own broker, at the one that `signup` names, or with `host` at one hosted here.

    A code from a broker on loopback that no longer answers can only mean a hosted one.
    """
    agent = call.agent
    recovery, fresh = pasted(code, RecoveryCode), pasted(signup, SignupCode) if signup else None
    name = name if name is None else checked_name(name)
    renewed = None
    if fresh or not (host or agent.membership.papers.hosted):
        try:
            renewed = await agent.account.recover(recovery, fresh, name=name)
        except PeerhailError as error:
            if fresh or error.code != "broker_unreachable" or not _is_local(recovery.broker):
                raise
            listen = listen or urlsplit(origin_of(recovery.broker.url)).netloc
    if not renewed:
        local = (await agent.hosting.start(_options(agent.hosting.options, listen, None))).endpoint(
            local=True
        )
        renewed = await agent.account.recover(recovery, await agent.hosting.signup(), name=name, local=local)
    return {**_status(agent), **({} if renewed == recovery else {"recovery_code": renewed.text()})}


@method(Who.PERSON)
async def admin_token(call: Call, revoke: bool = False) -> dict[str, object]:
    agent = call.agent
    token = await agent.account.admin_token(revoke=revoke)
    origin, account = public_endpoint(agent).url, agent.membership.require().account
    return {
        "token": token,
        "url": f"{origin}/v1/accounts/{account}/status",
        # Browsers send what follows the # to no server.
        "page": f"{origin}/status" + (f"#account={account}&token={token}" if token else ""),
    }


@method(Who.ACTOR)
async def devices(call: Call) -> dict[str, object]:
    return {"devices": call.agent.devices.all()}


@method(Who.PERSON, writes=True)
async def rename_device(call: Call, name: str) -> dict[str, object]:
    await call.agent.account.rename(checked_name(name))
    return _status(call.agent)


@method(Who.PERSON, writes=True)
async def revoke_device(call: Call, device: str) -> dict[str, object]:
    """`added` are the members that the revoked device let in, which the person may want to revoke too."""
    agent = call.agent
    try:
        member = agent.directory.peer(device)
    except PeerhailError as error:
        raise (
            PeerhailError(error.code, f"{error} To take it out, run `peerhail leave`.")
            if error.code == "self"
            else error
        ) from None
    added = [
        {"id": one.id, "name": one.name} for one in agent.membership.peers() if one.added_by == member.id
    ]
    return {
        "revoked": {"id": member.id, "name": member.name},
        "announced": await agent.account.revoke(member.id),
        "added": added,
    }


@method(Who.ACTOR)
async def ping(call: Call, device: str) -> dict[str, object]:
    member = call.agent.directory.peer(device)
    began = time.perf_counter()
    await call.agent.directory.ask(PERSON, member.id, Ping())
    return {"device": member.name, "round_trip_ms": round((time.perf_counter() - began) * 1000, 2)}
