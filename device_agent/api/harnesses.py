"""Methods for connecting harnesses, for their hooks, and for scripts that are chats."""

from collections.abc import Sequence
from typing import Any

from device_agent import doctor as checks
from device_agent.api.methods import Call, Who, method
from device_agent.harnesses import catalog
from device_agent.harnesses.script import Arrival
from device_agent.model import Access, Level


@method(Who.SETTER)
async def harnesses(call: Call, environ: dict[str, str]) -> dict[str, object]:
    return {"connected": call.agent.adapters.connected(), "found": call.agent.adapters.found(environ)}


@method(Who.SETTER, writes=True)
async def connect(
    call: Call, harness: str, environ: dict[str, str], dry_run: bool = False
) -> dict[str, object]:
    harness = catalog.spelled(harness, catalog.names(call.agent.config.settings))
    connection = await call.agent.adapters.connect(harness, environ, dry_run=dry_run)
    return {"harness": harness, "dry_run": dry_run, "changes": connection.changes, "notes": connection.notes}


@method(Who.PERSON, writes=True)
async def disconnect(call: Call, harness: str) -> dict[str, object]:
    harness = catalog.spelled(harness, catalog.names(call.agent.config.settings))
    return {"harness": harness, "changes": await call.agent.adapters.disconnect(harness)}


@method(Who.ANYONE)
async def doctor(call: Call, environ: dict[str, str]) -> dict[str, object]:
    return {"checks": await checks.examine(call.agent, environ)}


@method(Who.ANYONE)
async def harness(call: Call, name: str, request: dict[str, Any]) -> object:
    """An adapter's own traffic: see `Harness.attend`."""
    return await call.agent.adapters.attend(name, call.connection, request)


@method(Who.ANYONE, writes=True)
async def listen(
    call: Call,
    name: str,
    access: Level | None = None,
    skips_prompts: bool = False,
    folder: str | None = None,
    answers: bool = False,
    instance: str | None = None,
    last_taken: Sequence[str] = (),
    last_texts: Sequence[str] = (),
    in_turn: bool = False,
) -> dict[str, object]:
    """Makes this connection a script chat, until it closes.

    Its mail then comes through `harness`, as "script".
    """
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
    agent = call.agent
    listener = await agent.adapters.attach(
        call.connection, arrival, declared=access is not None or skips_prompts
    )
    await agent.local.refresh(listener.chat.id)
    agent.announcer.flush()
    return {"chat": agent.local.view(agent.registry.require(listener.chat.id))}
