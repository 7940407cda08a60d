"""The adapters that are running: connecting harnesses, and asking them who a caller is."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec

from device_agent.chats.announcer import Announcer
from device_agent.chats.local import LocalChats
from device_agent.chats.registry import Registry
from device_agent.control import identity
from device_agent.control.harness_host import HarnessHost
from device_agent.control.installations import Installations, harness_of
from device_agent.errors import PeerhailError
from device_agent.harnesses import catalog, script
from device_agent.harnesses.base import Check, Connected, Line
from device_agent.harnesses.origin import Origin
from device_agent.harnesses.script import Arrival, Listener, Scripts
from device_agent.messages.sending import Sending
from device_agent.parts import Part
from device_agent.rules import limits
from device_agent.rules.caller import Caller

log = logging.getLogger(__name__)


def _taken(name: str) -> PeerhailError:
    return PeerhailError(
        "in_use", f"The name {name!r} belongs to a chat that this one did not make. Pick another."
    )


class Adapters(Part):
    """Nothing of a harness is read until it is connected."""

    _host: HarnessHost
    _installations: Installations
    _registry: Registry
    _sending: Sending
    _local: LocalChats
    _announcer: Announcer

    def __post_init__(self) -> None:
        self._failures: dict[str, str] = {}  # by installation
        self.scripts = Scripts(self._host)
        self._registry.harnesses[script.NAME] = self.scripts

    def connected(self) -> list[str]:
        return self._installations.harnesses()

    def found(self, environ: Mapping[str, str]) -> list[str]:
        settings = self._host.config.settings
        return [
            name for name in catalog.names(settings) if catalog.integration(name, settings).found(environ)
        ]

    async def open(self) -> None:
        await self.scripts.open()
        for key in self._installations.settings:
            await self._open(key)

    async def _open(self, key: str) -> None:
        """One broken harness must not keep the agent from serving the others."""
        name = harness_of(key)
        try:
            integration = catalog.integration(name, self._host.config.settings)
            host = self._host if key == name else self._host.for_installation(key)
            adapter = integration.adapter(host, self._installations.settings[key])
            self._registry.harnesses[key] = adapter
            await adapter.open()
            self._failures.pop(key, None)
        except Exception as error:
            foreseen = isinstance(error, PeerhailError)
            log.error("the %s adapter did not start: %s", name, error, exc_info=not foreseen)
            self._failures[key] = str(error)

    async def _close(self, key: str) -> None:
        if adapter := self._registry.harnesses.get(key):
            await adapter.close()
            self._host.forget_all(key)
            del self._registry.harnesses[key]

    async def close(self) -> None:
        for adapter in self._registry.harnesses.values():
            await adapter.close()

    async def connect(self, name: str, environ: Mapping[str, str], *, dry_run: bool) -> Connected:
        """Adds the installation that this shell would run. The harness's others stay connected."""
        installations = self._installations
        connection = await catalog.integration(name, self._host.config.checked()).connect(
            self._host.home, environ, dry_run=dry_run
        )
        key = installations.chosen(name, environ) or installations.new_key(name)
        if not dry_run and (installations.settings.get(key) != connection.settings or key in self._failures):
            await self._close(key)
            installations.settings[key] = connection.settings
            await self._open(key)
        return connection

    async def disconnect(self, name: str) -> list[str]:
        """Every installation of the harness, the first one last."""
        settings, changes = self._host.config.settings, []
        if not (keys := self._installations.of(name)):
            catalog.integration(name, settings)  # a mistyped name is an error
        for key in reversed(keys):
            if name in catalog.names(settings):  # or config.toml has lost it since
                integration = catalog.integration(name, settings)
                changes += await integration.disconnect(self._host.home, self._installations.settings[key])
            await self._close(key)
            del self._installations.settings[key]
            self._failures.pop(key, None)
        return changes

    async def check(self) -> list[Check]:
        return [check for key in list(self._installations.settings) for check in await self._check(key)]

    async def _check(self, key: str) -> list[Check]:
        name, settings = harness_of(key), self._host.config.settings
        if name not in catalog.names(settings):
            finding = "It is connected, but config.toml no longer names it."
            return [Check(name, False, finding, f"peerhail disconnect {name}")]
        integration = catalog.integration(name, settings)
        checks = await integration.check(self._host.home, self._installations.settings[key])
        if key in self._failures:
            finding = f"Its adapter did not start: {self._failures[key]}"
            return [Check(name, False, finding, f"peerhail connect {name}"), *checks]
        return checks

    async def attend(self, name: str, line: Line, request: Mapping[str, Any]) -> object:
        adapters = [one for key, one in self._registry.harnesses.items() if harness_of(key) == name]
        if not adapters:
            raise PeerhailError(
                "disabled", f"The harness {name!r} is not connected. Run `peerhail connect {name}`."
            )
        found = await identity.nearest(adapters, line.origin) if adapters[1:] else None
        try:
            return await (found[0] if found else adapters[0]).attend(line, request)
        except msgspec.ValidationError as error:
            raise PeerhailError("usage", f"Bad request for {name}: {error}.") from None

    async def identify(self, origin: Origin, meta: Mapping[str, Any] | None = None) -> Caller:
        return await identity.identify(self._registry.harnesses.values(), origin, meta)

    async def _outer_chat(self, origin: Origin) -> str | None:
        """None also inside a program that peerhail does not know, which gets a name in this very way."""
        above = Origin(origin.lineage[1:], origin.under_agent)  # its own process may be a chat already
        adapters = self._registry.harnesses.values()
        if found := await identity.nearest(adapters, above):
            return await found[0].identify(above, None)
        if (found := await identity.nearest(adapters, origin)) and found[1] == len(origin.lineage):
            return await found[0].identify(origin, None)  # it has left a chat, whose bounds it must not shed
        if origin.under_agent:
            raise identity.unknown_child()
        return None

    async def attach(self, line: Line, arrival: Arrival, *, declared: bool) -> Listener:
        """Makes a script a chat, which other devices know of by the time that this returns."""
        listener = await self._attach(line, arrival, declared)
        await self._local.refresh(listener.chat.id)
        self._announcer.flush()
        return listener

    async def _attach(self, line: Line, arrival: Arrival, declared: bool) -> Listener:
        """One that runs inside a chat gets no more than that chat has."""
        limits.checked_text(arrival.name, "name", limits.TITLE_LENGTH)
        if not (outer := await self._outer_chat(line.origin)):
            known = self._registry.get(self.scripts.named(arrival.name) or "")
            is_person = not line.origin.doubt()
            if known and known.private and known.facts.by_person and not is_person:
                raise _taken(arrival.name)
            listener = self.scripts.attach(line, arrival)
            self._registry.note(listener.chat.id, run_from=None, tools=True, by_person=is_person)
            return listener
        await self._registry.decided(outer)
        bound = (await self._sending.author(outer)).access
        if declared and arrival.access.wider_than(bound):
            raise PeerhailError(
                "access_ceiling", f"A script cannot have more access than the chat that runs it ({bound})."
            )
        known = self._registry.get(self.scripts.named(arrival.name) or "")
        if known and known.facts.run_from != outer:
            raise _taken(arrival.name)
        parent = self._registry.require(outer)
        listener = self.scripts.attach(
            line, msgspec.structs.replace(arrival, access=arrival.access.within(bound))
        )
        private = parent.private or bool(known and known.facts.private)
        self._registry.note(
            listener.chat.id, parent=outer, run_from=outer, private=private, tools=parent.may_act
        )
        return listener
