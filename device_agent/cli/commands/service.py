"""`service`: the agent as a user service, so that it starts at login and after a crash."""

import hashlib
import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

from device_agent.cli.command import Run, command
from device_agent.errors import PeerhailError
from device_agent.home import Home

_MANAGER_S = 120
_RESTART_S = 5
# A service's output goes to a log, which is no place for a new account's recovery code.
_ARGUMENTS = ("-P", "-m", "device_agent", "up", "--foreground", "--no-create")
# A service gets none of the shell's variables. These find the harnesses, Redis and the way to the broker.
_VARIABLES = ("PATH", "LANG", "SSL_CERT_FILE", "HTTPS_PROXY", "NO_PROXY", "https_proxy", "no_proxy")


def _name(home: Home) -> str:
    """Each home on a machine has a service of its own."""
    if home.path == Home("~/.peerhail").path:
        return "peerhail"
    return f"peerhail-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:8]}"


def _environment(home: Home) -> dict[str, str]:
    return {name: os.environ[name] for name in _VARIABLES if name in os.environ} | {
        "PEERHAIL_HOME": home.path
    }


def _unit_word(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'


class Systemd:
    def __init__(self, home: Home) -> None:
        self._home = home
        unit, control = f"{_name(home)}.service", ["systemctl", "--user"]
        self.file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user", unit)
        self.probe = [*control, "daemon-reload"]
        self.start = [self.probe, [*control, "enable", "--now", unit]]
        self.stop = [*control, "disable", "--now", unit]

    def definition(self) -> bytes:
        lines = [
            "[Unit]",
            "Description=peerhail device agent",
            "",
            "[Service]",
            # The colon switches off the expansion of $ in this line.
            f"ExecStart={_unit_word(f':{sys.executable}')} {' '.join(_ARGUMENTS)}",
            *(f"Environment={_unit_word('='.join(pair))}" for pair in _environment(self._home).items()),
            "Restart=on-failure",
            f"RestartSec={_RESTART_S}",
            # The hosted broker and started chats outlive a crash of the agent.
            "KillMode=process",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return os.fsencode("\n".join(lines) + "\n")


class Launchd:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._label = _name(home)
        domain = f"gui/{os.getuid()}"
        self.file = Path.home() / "Library/LaunchAgents" / f"{self._label}.plist"
        self.probe = ["launchctl", "print", domain]
        self.start = [["launchctl", "bootstrap", domain, str(self.file)]]
        self.stop = ["launchctl", "bootout", f"{domain}/{self._label}"]

    def definition(self) -> bytes:
        return plistlib.dumps(
            {
                "Label": self._label,
                "ProgramArguments": [sys.executable, *_ARGUMENTS],
                "EnvironmentVariables": _environment(self._home),
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "ThrottleInterval": _RESTART_S,
                "AbandonProcessGroup": True,
            }
        )


def _manager(home: Home) -> Systemd | Launchd:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)


def _tell(words: list[str], *, check: bool = True) -> None:
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=_MANAGER_S, check=False)
        cause = (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else None
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    if cause and check:
        raise PeerhailError(
            "service_failed",
            f"`{shlex.join(words)}` failed: {cause.rstrip('.')}. `peerhail up` needs no service.",
        )


@command("service", "Start the agent at login, and after a crash")
def service(run: Run) -> None:
    file = _manager(run.client.home).file
    installed = file.exists()
    words = f"It is installed: {file}" if installed else "None is installed. Run `peerhail service install`."
    run.done({"installed": installed, "file": str(file)}, words)


@command("service install", "Install and start a systemd user unit or a launchd agent")
def install(run: Run) -> None:
    manager = _manager(run.client.home)
    _tell(manager.probe)  # with no service manager, a running agent is left alone
    run.client.down()
    if manager.file.exists():
        _tell(manager.stop, check=False)
    manager.file.parent.mkdir(parents=True, exist_ok=True)
    manager.file.touch(0o600)  # a proxy's address may hold a password
    manager.file.write_bytes(manager.definition())
    for words in manager.start:
        _tell(words)
    run.done({"installed": True, "file": str(manager.file)}, f"Installed and started {manager.file}")


@command("service uninstall", "Stop the service, and remove it")
def uninstall(run: Run) -> None:
    manager = _manager(run.client.home)
    if was_installed := manager.file.exists():
        run.client.down()
        _tell(manager.stop, check=False)
        manager.file.unlink()
        _tell(manager.probe, check=False)
    words = "Removed the service. `peerhail up` starts the agent." if was_installed else "None was installed."
    run.done({"installed": False, "file": str(manager.file)}, words)
