"""Connecting harnesses, their hooks, and scripts that are chats."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, UnsetType

from device_agent.chats.local import LocalChats
from device_agent.chats.registry import Registry
from device_agent.config import Config
from device_agent.control.adapters import Adapters
from device_agent.dispatch.action import Who, action
from device_agent.harnesses import catalog
from device_agent.harnesses.base import Line
from device_agent.harnesses.script import Arrival
from device_agent.model import Access, ChatView, Level, Value


class Harnesses(Value, frozen=True):
    connected: list[str]
    found: list[str]


class Changes(Value, frozen=True):
    harness: str
    changes: list[str]
    notes: list[str] | UnsetType = UNSET
    dry_run: bool | UnsetType = UNSET


@action(Who.SETTER)
async def harnesses(adapters: Adapters, *, environ: dict[str, str]) -> Harnesses:
    return Harnesses(adapters.connected(), adapters.found(environ))


@action(Who.SETTER, writes=True)
async def connect(
    adapters: Adapters, config: Config, *, harness: str, environ: dict[str, str], dry_run: bool = False
) -> Changes:
    harness = catalog.spelled(harness, catalog.names(config.settings))
    connected = await adapters.connect(harness, environ, dry_run=dry_run)
    return Changes(harness, connected.changes, connected.notes, dry_run)


@action(Who.PERSON, writes=True)
async def disconnect(adapters: Adapters, config: Config, *, harness: str) -> Changes:
    harness = catalog.spelled(harness, catalog.names(config.settings))
    return Changes(harness, await adapters.disconnect(harness))


@action(Who.ANYONE, client=False)
async def harness(line: Line, adapters: Adapters, *, name: str, request: dict[str, Any]) -> object:
    """An adapter's own traffic: see `Harness.attend`."""
    return await adapters.attend(name, line, request)


@action(Who.ANYONE, writes=True, key="chat")
async def listen(
    line: Line,
    adapters: Adapters,
    registry: Registry,
    local: LocalChats,
    *,
    name: str,
    access: Level | None = None,
    skips_prompts: bool = False,
    folder: str | None = None,
    answers: bool = False,
    instance: str | None = None,
    last_taken: Sequence[str] = (),
    last_texts: Sequence[str] = (),
    in_turn: bool = False,
) -> ChatView:
    """Makes this connection a script chat, until it closes. Its mail then comes through `harness`."""
    arrival = Arrival(
        name=name.strip(),
        access=Access(access or Level.FULL, skips_prompts),
        folder=folder,
        answers=answers,
        shows_turns=answers,
        instance=instance,
        last_taken=last_taken,
        last_texts=last_texts,
        in_turn=in_turn,
    )
    listener = await adapters.attach(line, arrival, declared=access is not None or skips_prompts)
    return local.view(registry.require(listener.chat.id))
