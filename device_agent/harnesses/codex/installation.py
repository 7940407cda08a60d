"""Where one Codex is installed, and how to run it."""

import asyncio
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from device_agent.errors import PeerhailError
from device_agent.harnesses.kit import processes

NAME = "codex"
TESTED_VERSION = "0.177.4"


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

    def require_program(self) -> str:
        if not (program := self.program):
            raise PeerhailError(
                "not_found", "`codex` is not on the PATH. Install Codex, then run `peerhail connect codex`."
            )
        return program

    def _invocation(self, arguments: Sequence[str]) -> tuple[list[str], dict[str, str], Path]:
        environ = processes.chat_environment() | {"CODEX_HOME": str(self.home), "PATH": self.search_path}
        return [self.require_program(), *arguments], environ, self.home

    async def spawn(self, *arguments: str, **options: Any) -> asyncio.subprocess.Process:
        return await processes.spawn(*self._invocation(arguments), **options)

    async def run(self, *arguments: str) -> str:
        return await processes.run(*self._invocation(arguments))
