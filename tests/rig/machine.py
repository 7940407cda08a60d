"""A throwaway computer: a home, a git project and all four harnesses, set up for the scripted model."""

import contextlib
import itertools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil

from tests.rig import sandbox, settings
from tests.rig.model import Model
from tests.rig.terminal import Terminal
from tests.rig.waiting import PATIENCE, wait_until

ACP_COMMANDS = {"gemini": ["gemini", "--acp"], "opencode": ["opencode", "acp"]}


class Machine:
    def __init__(self, model: Model, name: str = "a") -> None:
        sandbox.require()
        # Short, because sockets lie deep below it and their paths end at 107 bytes. Not in /tmp, which
        # Codex lets a sandboxed command write to.
        self.root = Path(tempfile.mkdtemp(prefix=name, dir="/run"))
        self.name = name
        self.home = self.root / "home"
        self.terminals: list[Terminal] = []
        self._numbers = itertools.count()
        self.env = {
            "HOME": str(self.home),
            "PEERHAIL_HOME": str(self.root / "peerhail"),
            "TMPDIR": str(self.root / "tmp"),
            "XDG_RUNTIME_DIR": str(self.root / "run"),
            "PATH": sandbox.PATH,
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            **settings.environment(self.home, model.url),
        }
        for variable in ("HOME", "TMPDIR", "XDG_RUNTIME_DIR"):
            Path(self.env[variable]).mkdir(mode=0o700)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
        settings.write(self.home, model.url)
        self.project = self.new_project("project")

    def new_project(self, name: str) -> Path:
        """A trusted git checkout on `main`, with one commit."""
        folder = self.home / name
        folder.mkdir()
        (folder / "README.md").write_text(f"# {name}\n")
        for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Begin"]):
            self.run("git", *arguments, cwd=folder)
        self.trust(folder)
        return folder

    def trust(self, folder: Path) -> None:
        settings.trust(self.home, folder)

    def run(
        self, *command: str | Path, cwd: Path | None = None, check: bool = True, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command,
            cwd=cwd or self.project,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert not (check and done.returncode), (
            f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done

    def terminal(self, *command: str, cwd: Path | None = None) -> Terminal:
        socket = self.root / f"tmux-{next(self._numbers)}"
        self.terminals.append(Terminal(command, socket, self.env, cwd or self.project))
        return self.terminals[-1]

    def claude(self, *arguments: str, cwd: Path | None = None) -> Terminal:
        """The Claude Code TUI, ready for a prompt."""
        terminal = self.terminal("claude", *arguments, cwd=cwd)
        terminal.wait_for(re.compile("─\n❯"))
        return terminal

    def codex(self, *arguments: str, cwd: Path | None = None) -> Terminal:
        """The Codex TUI, ready for a prompt."""
        terminal = self.terminal("codex", *arguments, cwd=cwd)
        terminal.wait_for(re.compile(r"─\n.* · [~/]"))
        return terminal

    def processes(self) -> list[psutil.Process]:
        """Every live process that has this machine's home, or works in its folders. Daemons leave their
        parents, so ancestry would miss them."""
        spared = {psutil.Process(), *psutil.Process().parents()}
        return [
            process
            for process in psutil.process_iter(["environ", "cwd"])
            if process not in spared
            and (
                (process.info["environ"] or {}).get("HOME") == str(self.home)
                or Path(process.info["cwd"] or "/").is_relative_to(self.root)
            )
        ]

    def close(self) -> None:
        def all_ended() -> bool:
            processes = self.processes()
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            return not processes

        wait_until(all_ended, lambda: f"Still running: {self.processes()}")
        shutil.rmtree(self.root, ignore_errors=True)

    def __enter__(self) -> Machine:
        return self

    def __exit__(self, *_) -> None:
        self.close()
