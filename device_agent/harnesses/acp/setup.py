"""Connecting an ACP agent. Nothing of its own is changed: each chat is given our tools as it starts."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Mapping

from msgspec.structs import replace

from device_agent.config import Settings
from device_agent.errors import PeerhailError
from device_agent.harnesses.acp.agents import TESTED_VERSIONS, Agent, entry
from device_agent.harnesses.base import Check, Connection, Harness, Host
from device_agent.home import Home
from device_agent.text import one_line

_VERSION_S = 30.0


class AcpIntegration:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def _find(self, environ: Mapping[str, str]) -> str | None:
        found = shutil.which(self._agent.command[0], path=environ.get("PATH", ""))
        return found and os.path.abspath(found)

    def found(self, environ: Mapping[str, str]) -> bool:
        return bool(self._agent.entry.command and self._find(environ))

    async def connect(self, home: Home, environ: Mapping[str, str], *, dry_run: bool) -> Connection:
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
        return Connection([f"Remember that {name} is {place}"], notes, {program: place})

    async def disconnect(self, home: Home, settings: Mapping[str, str]) -> list[str]:
        return [f"Forget where {self._agent.name} is, and end the chats that peerhail runs in it"]

    async def check(self, home: Home, settings: Mapping[str, str]) -> list[Check]:
        agent = replace(self._agent, places=settings)
        name, again = agent.name, f"peerhail connect {agent.name}"
        try:
            program = agent.command[0]
            done = await asyncio.to_thread(
                subprocess.run,
                [program, "--version"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                env=agent.environment(),
                timeout=_VERSION_S,
            )
        except PeerhailError as error:
            return [Check(name, False, error.message)]
        except OSError as error:
            return [Check(name, False, f"Cannot run {program}: {error.strerror}.", again)]
        except subprocess.TimeoutExpired:
            return [Check(name, False, f"{program} gave no version in {_VERSION_S:.0f} s.", again)]
        tested = TESTED_VERSIONS.get(name)
        if done.returncode and tested:
            return [Check(name, False, f"{program} does not run: {one_line(done.stderr[-200:])}", again)]
        number = re.search(r"\d+(\.\d+)+", "" if done.returncode else done.stdout)
        version = f"version {number[0]}" if number else "of unknown version"
        trial = f"tested with {tested}" if tested else "not tested with it"
        return [Check(name, True, f"{program} is {version}; peerhail was {trial}.")]

    def adapter(self, host: Host, settings: Mapping[str, str]) -> Harness:
        from device_agent.harnesses.acp.adapter import AcpChats

        return AcpChats(host, self._agent.name, settings)


def integration(name: str, settings: Settings) -> AcpIntegration:
    return AcpIntegration(Agent(name, entry(name, settings)))
