"""Where one Codex is installed, and how to run it."""

import asyncio
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from device_agent.errors import PeerhailError
from device_agent.harnesses.processes import chat_environment

NAME = "codex"
TESTED_VERSION = "0.177.4"

# The first start of the daemon copies the program, some 400 MB.
_COMMAND_S = 120


class Installation(Struct, frozen=True):
    """Taken from the person's shell at `connect`, since the agent's own environment may have neither."""

    home: Path
    search_path: str

    @classmethod
    def of_shell(cls, environ: Mapping[str, str]) -> Self:
        home = environ.get("CODEX_HOME") or Path(environ.get("HOME") or Path.home(), ".codex")
        return cls(Path(home).resolve(), environ.get("PATH", os.defpath))

    @classmethod
    def of_settings(cls, settings: Mapping[str, str]) -> Self:
        return cls(Path(settings["home"]), settings["path"])

    def as_settings(self) -> dict[str, str]:
        return {"home": str(self.home), "path": self.search_path}

    @property
    def program(self) -> str | None:
        return shutil.which(NAME, path=self.search_path)

    @property
    def config(self) -> Path:
        return self.home / "config.toml"

    @property
    def socket(self) -> Path:
        return self.home / "app-server-control" / "app-server-control.sock"

    @property
    def daemon_folder(self) -> Path:
        return self.home / "app-server-daemon"

    @property
    def locks(self) -> Path:
        """A process keeps a file here open for each thread that it runs."""
        return self.home / "thread-writer-locks"

    async def spawn(self, *arguments: str, **options: Any) -> asyncio.subprocess.Process:
        if not (program := self.program):
            raise PeerhailError(
                "not_found", "`codex` is not on the PATH. Install Codex, then run `peerhail connect codex`."
            )
        environment = chat_environment({"CODEX_HOME": str(self.home), "PATH": self.search_path})
        try:
            return await asyncio.create_subprocess_exec(
                program, *arguments, env=environment, cwd=self.home, start_new_session=True, **options
            )
        except OSError as error:
            raise PeerhailError("harness_failed", f"Cannot run {program}: {error}.") from None

    async def run(self, *arguments: str) -> str:
        pipe = asyncio.subprocess.PIPE
        process = await self.spawn(*arguments, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe)
        command = " ".join((NAME, *arguments))
        try:
            async with asyncio.timeout(_COMMAND_S):
                output, errors = await process.communicate()
        except TimeoutError:
            raise PeerhailError("timeout", f"`{command}` did not end in {_COMMAND_S} s.") from None
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            said = errors.decode(errors="replace").strip()[-500:]
            raise PeerhailError("harness_failed", f"`{command}` failed: {said}")
        return output.decode(errors="replace").strip()
