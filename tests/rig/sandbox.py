"""Fresh network, pid and mount namespaces, in which no real chat can be seen or reached.

`run` starts first_process.py as process 1 of the namespaces. When it ends, the kernel ends the rest.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.rig import pinned

REQUIRED = ("unshare", "mount", "node", "tmux", "git")

PROGRAMS = Path("/tmp/programs")
PATH = os.pathsep.join(map(str, [pinned.BIN, Path(sys.executable).parent, PROGRAMS, "/usr/bin", "/bin"]))

_INIT = ["-m", "tests.rig.first_process"]
_SIOCGIFFLAGS = 0x8913
IFF_UP = 1


def missing() -> list[str]:
    """What this computer lacks to run the harnesses in a sandbox."""
    if sys.platform != "linux":
        return ["Linux namespaces"]
    lacks = [program for program in REQUIRED if not shutil.which(program)]
    if "unshare" not in lacks:
        trial = subprocess.run([*_unshare(), "true"], capture_output=True, text=True, timeout=30)
        if trial.returncode:
            lacks.append(f"permission to make namespaces ({trial.stderr.strip()})")
    if not pinned.is_installed():
        lacks.append("the pinned harnesses (run `python -m tests.rig.install`)")
    return lacks


def run(command: list[str]) -> None:
    """Replace this process with a sandbox that runs `command` in the checkout."""
    os.chdir(pinned.CHECKOUT)
    # Only process 1 sees these two, to find the programs to keep and the home to cover.
    outside = {"PATH": os.environ["PATH"], "HOME": str(Path.home())}
    os.execvpe("unshare", [*_unshare(), sys.executable, *_INIT, *command], outside)


def is_inside() -> bool:
    """Ask the kernel, since a variable could be inherited or set by hand."""
    if sys.platform != "linux":
        return False
    try:
        first_process = Path("/proc/1/cmdline").read_text().split("\0")
    except PermissionError:
        return False
    mounts = [line.split()[:2] for line in Path("/proc/self/mounts").read_text().splitlines()]
    return first_process[1:3] == _INIT and ["sandbox", "/tmp"] in mounts and interfaces_up() == ["lo"]


def require() -> None:
    if not is_inside():
        raise RuntimeError("Harnesses run only in the sandbox. Use `python -m tests.rig`.")


def interfaces_up() -> list[str]:
    # Some kernels put tunnel devices, switched off, into every new namespace.
    with socket.socket() as handle:
        return [
            name
            for _, name in socket.if_nameindex()
            if fcntl.ioctl(handle, _SIOCGIFFLAGS, struct.pack("16s24x", name.encode()))[16] & IFF_UP
        ]


def _unshare() -> list[str]:
    user = ["--map-root-user"] if os.geteuid() else []
    return ["unshare", *user, "--net", "--ipc", "--pid", "--mount-proc", "--kill-child"]
