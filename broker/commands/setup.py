"""`peerhail-broker setup`."""

import os
import shlex
import shutil
import subprocess
import sys
from argparse import Namespace

from broker.commands.prompt import confirm
from broker.errors import BrokerError, NoRedisServer
from broker.host.private_redis import find_server
from broker.settings import Settings

_INSTALL_S = 1800

# For each package manager, ways to try in turn: distributions are moving from Redis to Valkey.
_REFRESH = {"apt-get": "apt-get update"}
# apt also starts a server for the whole machine, with no password, now and at every boot. The broker runs its
# own, and nobody can be using that one, since there was no Redis a moment ago.
_SWITCH_OFF = {"apt-get": ("service {} stop", "update-rc.d {} disable")}
_INSTALL = {
    "apt-get": ("env DEBIAN_FRONTEND=noninteractive apt-get install -y", ("redis-server", "valkey-server")),
    "dnf": ("dnf install -y", ("valkey", "redis")),
    "pacman": ("pacman -S --needed --noconfirm", ("valkey", "redis")),
    "apk": ("apk add", ("redis", "valkey")),
    "zypper": ("zypper --non-interactive install", ("redis", "valkey")),
    "brew": ("brew install", ("redis",)),
}


def run(settings: Settings, arguments: Namespace) -> int:
    if found := find_server():
        _say(f"A Redis server is installed already: {found}")
        return 0
    manager = next((name for name in _INSTALL if shutil.which(name)), None)
    if manager is None:
        raise NoRedisServer(
            f"found none of {', '.join(_INSTALL)}; install Redis 7.0 or later, or Valkey, and put it on PATH"
        )
    root = [] if manager == "brew" else _as_root()
    install, packages = _INSTALL[manager]
    refresh = [root + _REFRESH[manager].split()] if manager in _REFRESH else []
    attempts = [[*root, *install.split(), package] for package in packages]
    _say("This installs a Redis server:")
    for command in [*refresh, attempts[0]]:
        _say(f"  {shlex.join(command)}")
    for command in attempts[1:]:
        _say(f"or, if that fails:\n  {shlex.join(command)}")
    switch_off = _SWITCH_OFF.get(manager, ())
    if switch_off:
        _say("and switches off the package's own service, which peerhail does not use:")
    for step in switch_off:
        _say(f"  {shlex.join(root + step.format(packages[0]).split())}")
    if not arguments.yes:
        confirm("Go ahead?")
    for command in refresh:
        _succeeds(command)  # One broken source fails the refresh, but need not stop the install.
    if not (package := next((command[-1] for command in attempts if _succeeds(command)), None)):
        raise NoRedisServer(f"the install failed; run `{shlex.join(attempts[0])}` yourself to see why")
    # A list, so that each step is tried.
    if not all([_succeeds(root + step.format(package).split()) for step in switch_off]):  # noqa: C419
        _say(f"The {package} service could not be switched off. peerhail does not need it.")
    if not (found := find_server()):
        raise NoRedisServer("the package is installed, but neither redis-server nor valkey-server is on PATH")
    _say(f"Installed {found}")
    return 0


def _as_root() -> list[str]:
    if os.geteuid() == 0:
        return []
    if not shutil.which("sudo"):
        raise NoRedisServer(
            "installing needs root, and there is no sudo; run `peerhail-broker setup` as root"
        )
    return ["sudo"] if sys.stdin.isatty() else ["sudo", "-n"]


def _succeeds(command: list[str]) -> bool:
    try:
        return subprocess.run(command, stdout=sys.stderr, timeout=_INSTALL_S, check=False).returncode == 0
    except FileNotFoundError:
        return False
    except subprocess.TimeoutExpired:
        raise BrokerError(f"`{shlex.join(command)}` did not finish; run it yourself to see why") from None


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
