"""The adapters that are running: connecting harnesses, and asking them who a caller is."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec

from device_agent.chats import limits
from device_agent.chats.caller import PERSON, Caller
from device_agent.chats.harness_host import HarnessHost
from device_agent.chats.registry import Registry
from device_agent.chats.sending import Sending
from device_agent.errors import PeerhailError
from device_agent.harnesses import catalog, script
from device_agent.harnesses.base import Check, Connection, Line, Origin
from device_agent.harnesses.script import Arrival, Listener, Scripts
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

log = logging.getLogger(__name__)


class Adapters:
    """Nothing of a harness is read until it is connected."""

    def __init__(self, host: HarnessHost, database: Database, registry: Registry, sending: Sending) -> None:
        self._host = host
        self._registry = registry
        self._sending = sending
        self._connected: Shelf[dict[str, str]] = Shelf(database, "connected", dict[str, str])
        self._failures: dict[str, str] = {}
        self.scripts = Scripts(host)
        registry.harnesses[script.NAME] = self.scripts

    def connected(self) -> list[str]:
        return list(self._connected)

    def found(self, environ: Mapping[str, str]) -> list[str]:
        settings = self._host.config.settings
        return [
            name for name in catalog.names(settings) if catalog.integration(name, settings).found(environ)
        ]

    async def open(self) -> None:
        await self.scripts.open()
        for name in self._connected:
            await self._open(name)

    async def _open(self, name: str) -> None:
        """One broken harness must not keep the agent from serving the others."""
        try:
            integration = catalog.integration(name, self._host.config.settings)
            adapter = self._registry.harnesses[name] = integration.adapter(self._host, self._connected[name])
            await adapter.open()
            self._failures.pop(name, None)
        except Exception as error:
            foreseen = isinstance(error, PeerhailError)
            log.error("the %s adapter did not start: %s", name, error, exc_info=not foreseen)
            self._failures[name] = str(error)

    async def _close(self, name: str) -> None:
        if adapter := self._registry.harnesses.get(name):
            await adapter.close()
            for chat in self._registry.all():
                if chat.live.harness == name:
                    self._registry.forget(chat.id)
            del self._registry.harnesses[name]

    async def close(self) -> None:
        for adapter in self._registry.harnesses.values():
            await adapter.close()

    async def connect(self, name: str, environ: Mapping[str, str], *, dry_run: bool) -> Connection:
        connection = await catalog.integration(name, self._host.config.checked()).connect(
            self._host.home, environ, dry_run=dry_run
        )
        if not dry_run and (self._connected.get(name) != connection.settings or name in self._failures):
            await self._close(name)
            self._connected[name] = connection.settings
            await self._open(name)
        return connection

    async def disconnect(self, name: str) -> list[str]:
        settings = self._host.config.settings
        if name not in self._connected:
            catalog.integration(name, settings)  # a mistyped name is an error
            return []
        changes = []
        if name in catalog.names(settings):  # or config.toml has lost it since
            integration = catalog.integration(name, settings)
            changes = await integration.disconnect(self._host.home, self._connected[name])
        await self._close(name)
        del self._connected[name]
        self._failures.pop(name, None)
        return changes

    async def check(self) -> list[Check]:
        return [check for name in self.connected() for check in await self._check(name)]

    async def _check(self, name: str) -> list[Check]:
        settings = self._host.config.settings
        if name not in catalog.names(settings):
            finding = "It is connected, but config.toml no longer names it."
            return [Check(name, False, finding, f"peerhail disconnect {name}")]
        checks = await catalog.integration(name, settings).check(self._host.home, self._connected[name])
        if name in self._failures:
            finding = f"Its adapter did not start: {self._failures[name]}"
            return [Check(name, False, finding, f"peerhail connect {name}"), *checks]
        return checks

    async def attend(self, name: str, line: Line, request: Mapping[str, Any]) -> object:
        if not (adapter := self._registry.harnesses.get(name)):
            raise PeerhailError(
                "disabled", f"The harness {name!r} is not connected. Run `peerhail connect {name}`."
            )
        try:
            return await adapter.attend(line, request)
        except msgspec.ValidationError as error:
            raise PeerhailError("usage", f"Bad request for {name}: {error}.") from None

    async def identify(self, origin: Origin, meta: Mapping[str, Any] | None = None) -> Caller:
        """A caller inside a chat that we know is that chat, and never the person."""
        for adapter in list(self._registry.harnesses.values()):
            if chat := await adapter.identify(origin, meta):
                return Caller(chat)
        if origin.under_agent:
            raise PeerhailError(
                "person_only", "This process was started by the agent, but is no chat that it knows."
            )
        return PERSON

    async def attach(self, line: Line, arrival: Arrival, *, declared: bool) -> Listener:
        """Makes a script a chat. One that runs inside a chat gets no more than that chat has."""
        limits.checked_text(arrival.name, "name", limits.TITLE_LENGTH)
        origin = line.origin
        outer = (await self.identify(Origin(origin.lineage[1:], origin.under_agent))).chat
        if not outer:
            listener = self.scripts.attach(line, arrival)
            self._registry.note(listener.chat.id, run_from=None, tools=True)
            return listener
        bound = (await self._sending.author(outer)).access
        if declared and arrival.access.wider_than(bound):
            raise PeerhailError(
                "access_ceiling", f"A script cannot have more access than the chat that runs it ({bound})."
            )
        known = self._registry.get(self.scripts.named(arrival.name) or "")
        if known and known.facts.run_from != outer:
            raise PeerhailError(
                "in_use",
                f"The name {arrival.name!r} belongs to a chat that this one did not make. Pick another.",
            )
        parent = self._registry.require(outer)
        listener = self.scripts.attach(
            line, msgspec.structs.replace(arrival, access=arrival.access.within(bound))
        )
        private = parent.private or bool(known and known.facts.private)
        self._registry.note(
            listener.chat.id, parent=outer, run_from=outer, private=private, tools=parent.may_act
        )
        return listener
