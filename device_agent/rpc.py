"""The client's end of the local API: JSON-RPC 2.0, one line each way, on a Unix socket.

Standard library only, and little of that: every command and hook starts by importing this.
"""

import _socket
import json
import os
import sys
lazy import select
lazy import subprocess
lazy import time
lazy from typing import Any

from device_agent.errors import PeerhailError
from device_agent.home import Home

# Longer than any call that does not wait by design.
CALL_S = 120.0
_START_S = 60.0
# Far above any message, so that one that is too long is refused in its own terms.
MAX_REQUEST_BYTES = 8 << 20


def _unreachable(cause: str) -> PeerhailError:
    return PeerhailError("agent_unreachable", cause)


class Connection:
    """For one thread at a time."""

    def __init__(self, home: Home) -> None:
        self.socket = _socket.socket(_socket.AF_UNIX)
        self.unread = b""
        try:
            self.socket.connect(home.socket)
        except OSError as error:
            self.socket.close()
            gone = isinstance(error, FileNotFoundError | ConnectionRefusedError)
            cause = (
                "is not running. Start it with `peerhail up`"
                if gone
                else f"cannot be reached: {error.strerror}"
            )
            raise _unreachable(f"The agent for {home.path} {cause}.") from None

    def send(self, method: str, params: dict[str, Any], *, answer: bool = True) -> None:
        """Without `answer` it is a notification: the agent acts on it, in order, and says nothing."""
        request = {"jsonrpc": "2.0", "method": method, "params": params, **({"id": 1} if answer else {})}
        try:
            line = json.dumps(request, ensure_ascii=False).encode() + b"\n"
            if len(line) > MAX_REQUEST_BYTES:
                raise PeerhailError(
                    "too_long", f"The text takes over {MAX_REQUEST_BYTES >> 20} MiB. Send less."
                )
            self.socket.sendall(line)
        except UnicodeEncodeError:
            raise PeerhailError("usage", "The text is not valid UTF-8.") from None
        except OSError:
            raise _unreachable("The agent has stopped. Start it with `peerhail up`.") from None

    def receive(self, timeout: float | None = CALL_S) -> Any:
        self.socket.settimeout(timeout)
        parts = [self.unread]
        try:
            while b"\n" not in parts[-1]:
                parts.append(self.socket.recv(1 << 16))
                if not parts[-1]:
                    raise ConnectionResetError
        except TimeoutError:
            raise _unreachable(
                "The agent does not answer. See its agent.log, or `peerhail down` and `up`."
            ) from None
        except OSError:
            raise _unreachable(
                "The agent stopped before it answered, so it may or may not have acted. Run `peerhail up`."
            ) from None
        line, _, self.unread = b"".join(parts).partition(b"\n")
        response = json.loads(line)
        if "error" in response:
            raise PeerhailError(**response["error"]["data"])
        return response["result"]

    def call(self, method: str, params: dict[str, Any], timeout: float | None = CALL_S) -> Any:
        self.send(method, params)
        return self.receive(timeout)

    def close(self) -> None:
        self.socket.close()


def start_agent(home: Home) -> None:
    """Starts the agent in the background, and returns when it is ready.

    Raises `already_running` if one is.
    """
    home.create()
    with open(home.log, "ab") as log:
        starter = subprocess.Popen(
            [sys.executable, "-P", "-m", "device_agent.daemon", "--detach"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=home.path,
            env={**os.environ, "PEERHAIL_HOME": home.path},
            start_new_session=True,
        )
    with starter:
        assert starter.stdout
        line = starter.stdout.readline() if select.select([starter.stdout], [], [], _START_S)[0] else b""
    if not line:
        raise _unreachable(f"The agent did not start. {home.log} has the details.")
    if failure := json.loads(line):
        raise PeerhailError(**failure)


def connect_or_start(home: Home) -> Connection:
    """Safe when several processes do it at once: all but one find the agent already starting."""
    deadline = time.monotonic() + _START_S
    while True:
        try:
            return Connection(home)
        except PeerhailError:
            if time.monotonic() > deadline:
                raise
        try:
            start_agent(home)
        except PeerhailError as error:
            if error.code != "already_running":
                raise
