"""`peerhail doctor`: for the link and each harness, what works, what does not, and the fix."""

import asyncio
import os
import sys
from urllib.parse import urlsplit

from broker.protocol.roster import Member
from device_agent import launcher
from device_agent.chats.directory import Directory
from device_agent.config import Config
from device_agent.control.adapters import Adapters
from device_agent.dispatch.action import Who, action
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Check
from device_agent.home import Home
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.schema import Ping
from device_agent.link.socket import proxy_for
from device_agent.rules.caller import PERSON


@action(Who.ANYONE, key="checks")
async def doctor(
    home: Home,
    config: Config,
    membership: Membership,
    link: Link,
    directory: Directory,
    adapters: Adapters,
    *,
    environ: dict[str, str],
) -> list[Check]:
    checks = [*_installation(home), _config(config), await _link(link, membership)]
    if link.session:
        checks += await asyncio.gather(*(_peer(link, directory, peer) for peer in membership.peers()))
    checks += await adapters.check()
    connected = adapters.connected()
    return checks + [
        Check(name, True, "It is installed, but not connected.", f"peerhail connect {name}")
        for name in adapters.found(environ)
        if name not in connected
    ]


def _installation(home: Home) -> list[Check]:
    if not os.path.exists(sys.executable):
        finding = f"It runs from {sys.executable}, which is gone."
    elif not launcher.is_current(home):
        finding = f"Chats start peerhail through {home.launcher}, which does not lead to its Python."
    else:
        return []
    return [Check("agent", False, finding, "peerhail down, then peerhail up")]


def _config(config: Config) -> Check:
    try:
        enabled = config.checked().thread_tools.enabled
    except PeerhailError as error:
        return Check("config", False, error.message)
    return Check(
        "config", True, "It is valid." if enabled else "It is valid, and switches the chats' tools off."
    )


async def _link(link: Link, membership: Membership) -> Check:
    await link.ready()
    broker = membership.papers.broker
    if not broker:
        return Check(
            "link",
            False,
            link.error or "This device is in no account, so only its own chats can work together.",
            "peerhail up, or peerhail join",
        )
    proxy = proxy_for(broker)
    # Without its password.
    route = f" through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]}" if proxy else ""
    if link.session:
        return Check("link", True, f"It is connected to {broker.url}{route}.")
    fix = (
        "peerhail up"
        if membership.papers.hosted
        else "Check that the broker runs and can be reached. If it has moved: peerhail move"
    )
    cause = link.error or f"It is not connected to {broker.url} yet."
    return Check("link", False, cause + (f" It was dialled{route}." if route else ""), fix)


async def _peer(link: Link, directory: Directory, peer: Member) -> Check:
    subject = f"device {peer.name}"
    if not link.is_online(peer.id):
        return Check(subject, True, f"It is {link.last_seen(peer.id).presence}. Messages wait for it.")
    try:
        await directory.ask(PERSON, peer.id, Ping(), 3)
    except PeerhailError:
        return Check(
            subject,
            False,
            "The broker says that it is online, but it does not answer.",
            "Run peerhail doctor there.",
        )
    return Check(subject, True, "It answers.")
