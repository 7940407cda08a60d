"""Process 1 of the sandbox: hides what is private, starts the command and reaps orphans."""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.rig import pinned
from tests.rig.sandbox import IFF_UP, PATH, PROGRAMS, REQUIRED

# Where real chats keep their sockets and settings. Each is covered by an empty file system, as is the home.
PRIVATE = ("/tmp", "/var/tmp", "/run", "/dev/shm")
OPTIONAL = ("redis-server",)

_HOME = Path("/tmp/home")
_SIOCSIFFLAGS = 0x8914


def _cover_private_folders() -> None:
    found = {name: shutil.which(name) for name in (*REQUIRED, *OPTIONAL)}
    programs = {name: Path(path).resolve() for name, path in found.items() if path}
    needed = {pinned.CHECKOUT, pinned.PREFIX, Path(sys.prefix), Path(sys.base_prefix)}
    prefixes = {program.parent.parent for program in programs.values()}
    needed |= {folder for prefix in prefixes for folder in prefix.glob("lib*")}
    needed |= {path.resolve() for path in needed}
    covered = {Path(folder).resolve() for folder in (*PRIVATE, Path.home())} - {Path("/")}
    needed |= set(programs.values())
    # What the tests need may itself lie under a covered folder: hold it open, and mount it back.
    kept = {
        path: os.open(path, os.O_PATH) for path in sorted(needed - covered) if covered & set(path.parents)
    }
    for folder in sorted(covered - {pinned.CHECKOUT}, reverse=True):
        if folder.is_dir():
            subprocess.run([programs["mount"], "-n", "-t", "tmpfs", "sandbox", folder], check=True)
    for path, handle in kept.items():
        if not path.exists():
            source = Path(f"/proc/self/fd/{handle}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.mkdir() if source.is_dir() else path.touch()
            bind = [programs["mount"], "-n", "--no-canonicalize", "--rbind", source, path]
            subprocess.run(bind, check=True, pass_fds=[handle])
        os.close(handle)
    _HOME.mkdir(exist_ok=True)
    PROGRAMS.mkdir()
    for name, program in programs.items():
        (PROGRAMS / name).symlink_to(program)


def _init(command: list[str]) -> int:
    if os.getpid() != 1:
        sys.exit("This is the sandbox's first process. Use `python -m tests.rig`.")
    _cover_private_folders()
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    os.chdir(pinned.CHECKOUT)
    os.environ.clear()
    os.environ.update(PATH=PATH, HOME=str(_HOME), LANG="C.UTF-8", TERM="xterm-256color")
    try:
        child = os.posix_spawnp(command[0], command, os.environ, setsigdef=[signal.SIGPIPE])
    except OSError as error:
        sys.exit(f"Cannot run {command[0]} in the sandbox: {error.strerror}.")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the command too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    while True:
        pid, status = os.wait()  # Reaps orphans as well.
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(_init(sys.argv[1:]))
