"""Connecting an ACP agent. Nothing of its own is changed: each chat is given our tools as it starts."""

import os
import re
import shutil
from collections.abc import Mapping

from msgspec.structs import replace

from device_agent.config import Settings
from device_agent.errors import PeerhailError
from device_agent.harnesses.acp.agents import TESTED_VERSIONS, Agent, entry
from device_agent.harnesses.base import Check, Connected, Harness, Host, Integration
from device_agent.harnesses.kit import processes
from device_agent.home import Home
lazy from device_agent.harnesses.acp.adapter import AcpChats


class AcpIntegration(Integration):
    """There is one installation for each name. Another gets an [acp.NAME] table of its own."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._agent = Agent(name, entry(name, settings))

    def _find(self, environ: Mapping[str, str]) -> str | None:
        found = processes.find(self._agent.command[0], environ)
        return found and os.path.abspath(found)

    def found(self, environ: Mapping[str, str]) -> bool:
        return bool(self._agent.entry.command and self._find(environ))

    async def connect(self, home: Home, environ: Mapping[str, str], *, dry_run: bool) -> Connected:
        name, place = self._agent.name, self._find(environ)
        program = (self._agent.entry.command or [name])[0]
        if not place:
            raise PeerhailError(
                "not_found",
                f"`{program}` is not on your PATH. Install it, or give its path as `command` under "
                f"[acp.{name}] in {home.config}.",
            )
        notes = [
            f"Start a chat with `peerhail start --harness {name} TEXT`. "
            f"Chats that you open in {name} yourself cannot be reached."
        ]
        if name not in TESTED_VERSIONS:
            notes.append(f"peerhail has not been tested with {name}.")
        return Connected([f"Remember that {name} is {place}"], notes, {program: place})

    async def disconnect(self, home: Home, settings: Mapping[str, str]) -> list[str]:
        return [f"Forget where {self._agent.name} is, and end the chats that peerhail runs in it"]

    async def check(self, home: Home, settings: Mapping[str, str]) -> list[Check]:
        agent = replace(self._agent, places=settings)
        name, tested, printed = agent.name, TESTED_VERSIONS.get(agent.name), ""
        try:
            program, environ = agent.command[0], agent.environment()
        except PeerhailError as error:
            return [Check(name, False, error.message)]
        if not shutil.which(program, path=environ.get("PATH")):
            return [Check(name, False, f"{program} is not where it was.", f"peerhail connect {name}")]
        try:
            printed = await processes.run([program, "--version"], environ)
        except PeerhailError as error:
            if tested:  # another may have no such option
                return [Check(name, False, error.message, f"peerhail connect {name}")]
        number = re.search(r"\d+(\.\d+)+", printed)
        version = f"version {number[0]}" if number else "of unknown version"
        trial = f"tested with {tested}" if tested else "not tested with it"
        return [Check(name, True, f"{program} is {version}; peerhail was {trial}.")]

    def adapter(self, host: Host, settings: Mapping[str, str]) -> Harness:
        return AcpChats(host, self._agent.name, settings)
