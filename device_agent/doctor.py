"""`peerhail doctor`: for the link and each harness, what works, what does not, and the fix."""

import asyncio
import os
import sys
from collections.abc import Mapping
from urllib.parse import urlsplit

from broker.protocol.roster import Member
from device_agent import launcher
from device_agent.agent import Agent
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Check
from device_agent.link.schema import Ping
from device_agent.link.socket import proxy_for
from device_agent.rules.caller import PERSON


async def examine(agent: Agent, environ: Mapping[str, str]) -> list[Check]:
    checks = [*_installation(agent), _config(agent), await _link(agent)]
    if agent.link.session:
        checks += await asyncio.gather(*(_peer(agent, peer) for peer in agent.membership.peers()))
    checks += await agent.adapters.check()
    connected = agent.adapters.connected()
    unconnected = [name for name in agent.adapters.found(environ) if name not in connected]
    return checks + [
        Check(name, True, "It is installed, but not connected.", f"peerhail connect {name}")
        for name in unconnected
    ]


def _installation(agent: Agent) -> list[Check]:
    if not os.path.exists(sys.executable):
        finding = f"It runs from {sys.executable}, which is gone."
    elif not launcher.is_current(agent.home):
        finding = f"Chats start peerhail through {agent.home.launcher}, which does not lead to its Python."
    else:
        return []
    return [Check("agent", False, finding, "peerhail down, then peerhail up")]


def _config(agent: Agent) -> Check:
    try:
        enabled = agent.config.checked().thread_tools.enabled
    except PeerhailError as error:
        return Check("config", False, error.message)
    return Check(
        "config", True, "It is valid." if enabled else "It is valid, and switches the chats' tools off."
    )


async def _link(agent: Agent) -> Check:
    await agent.link.ready()
    broker = agent.membership.papers.broker
    if not broker:
        return Check(
            "link",
            False,
            agent.link.error or "This device is in no account, so only its own chats can work together.",
            "peerhail up, or peerhail join",
        )
    proxy = proxy_for(broker)
    # Without its password.
    route = f" through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]}" if proxy else ""
    if agent.link.session:
        return Check("link", True, f"It is connected to {broker.url}{route}.")
    fix = (
        "peerhail up"
        if agent.membership.papers.hosted
        else "Check that the broker runs and can be reached. If it has moved: peerhail move"
    )
    cause = agent.link.error or f"It is not connected to {broker.url} yet."
    return Check("link", False, cause + (f" It was dialled{route}." if route else ""), fix)


async def _peer(agent: Agent, peer: Member) -> Check:
    subject = f"device {peer.name}"
    if not agent.link.is_online(peer.id):
        return Check(subject, True, f"It is {agent.link.last_seen(peer.id).presence}. Messages wait for it.")
    try:
        await agent.directory.ask(PERSON, peer.id, Ping(), 3)
    except PeerhailError:
        return Check(
            subject,
            False,
            "The broker says that it is online, but it does not answer.",
            "Run peerhail doctor there.",
        )
    return Check(subject, True, "It answers.")
