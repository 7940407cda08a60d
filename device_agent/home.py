"""Where one device keeps its files. Plain strings, because every command pays for this module's imports."""

import os
lazy import hashlib

from device_agent.errors import PeerhailError

# sockaddr_un holds 104 bytes on macOS and 108 on Linux.
_MAX_SOCKET_PATH = 100

# The launcher's path, in whatever it starts.
LAUNCHER_VARIABLE = "PEERHAIL_LAUNCHER"


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = path or os.environ.get("PEERHAIL_HOME") or "~/.peerhail"
        self.path = os.path.realpath(os.path.expanduser(chosen))
        self.config = self.file("config.toml")
        self.database = self.file("state.db")
        self.keys = self.file("keys")
        self.lock = self.file("agent.lock")
        self.log = self.file("agent.log")
        self.launcher = self.file("launcher.sh")
        self.broker = self.file("broker")

    def file(self, *names: str) -> str:
        return os.path.join(self.path, *names)

    def create(self) -> None:
        try:
            os.makedirs(self.path, mode=0o700, exist_ok=True)
            os.chmod(self.path, 0o700)
        except OSError as error:
            raise PeerhailError(
                "bad_home",
                f"Cannot use {self.path}: {error.strerror}. Set PEERHAIL_HOME to a folder of yours.",
            ) from None

    @property
    def socket(self) -> str:
        """In the home, or in a private folder under /tmp when that path is too long for a socket."""
        path = self.file("agent.sock")
        if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
            return path
        folder = f"/tmp/peerhail-{os.getuid()}"
        os.makedirs(folder, mode=0o700, exist_ok=True)
        found = os.lstat(folder)
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise PeerhailError("bad_home", f"{folder} is not private to you. Use a shorter PEERHAIL_HOME.")
        return f"{folder}/{hashlib.sha256(os.fsencode(path)).hexdigest()[:24]}.sock"
