"""The process that a harness starts for each chat: MCP on stdio, carried to the agent's socket.

    python -P -m device_agent.mcp.pipe --home DIR [--as NAME] [--access LEVEL]

It remembers just enough of the conversation to outlive the agent. Standard library only, and little of that.
"""

import json
import os
import select
import sys
import time
lazy from typing import Any

from device_agent import rpc
from device_agent.errors import EXIT_USAGE, PeerhailError
from device_agent.home import Home
from device_agent.mcp import marks, stand_in
from device_agent.text import legible

type Message = dict[str, Any]

_STDIN, _STDOUT = 0, 1
_CHUNK = 1 << 16
_LONGEST_LINE = 4 << 20  # under what the agent reads, and far above any message

# An agent that is away cannot say that it is back, so the pipe tries again, ever more slowly.
_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 2.0
# How long open calls are kept for an agent that was stopped on purpose, as it is for a restart.
_RESTART_S = 30.0
# A call that has seen this many agents end may be what ends them.
_MOST_ATTEMPTS = 4
# A harness opens with several requests, and one failed start answers for them all.
_FAILED_START_S = 2.0

_LISTEN = "subscriptions/listen"
# Harnesses send these while the chat is idle, so they never start an agent that the person has stopped.
_IDLE_METHODS = ("ping", "resources/list", "resources/templates/list", _LISTEN)
_OPENING_METHODS = ("server/discover", "initialize", "tools/list")
_CANCELLED = "notifications/cancelled"

_STOPPED = PeerhailError("agent_unreachable", "The agent was stopped. The next call starts it again.")
_UNSTEADY = PeerhailError("agent_unreachable", "The agent keeps stopping. Its agent.log may say why.")
_IN_DOUBT = PeerhailError(
    "unconfirmed",
    "The agent stopped before it answered, so this call may or may not have acted. "
    "Check with read_chat or list_chats before you repeat it.",
)


class _Request:
    """One of the client's that has no answer yet."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.method = message["method"]
        self.since = time.monotonic()
        self.attempts = 1

    @property
    def repeatable(self) -> bool:
        return self.method != "tools/call" or self.message["params"].get("name") in marks.READING_TOOLS

    def again(self) -> Message:
        self.attempts += 1
        params = self.message["params"]
        meta = {**_part(params, "_meta"), marks.ELAPSED: time.monotonic() - self.since}
        return {**self.message, "params": {**params, "_meta": meta}}


def _part(message: Message, name: str) -> Message:
    part = message.get(name)
    return part if isinstance(part, dict) else {}


def _encoded(message: Message) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


def _write(data: bytes) -> None:
    while data:
        select.select([], [_STDOUT], [])  # the harness may have made it non-blocking
        data = data[os.write(_STDOUT, data) :]


class Pipe:
    def __init__(self, home: Home, arrival: dict[str, Any]) -> None:
        self._home = home
        self._arrival = arrival
        self._agent: rpc.Connection | None = None
        self._unread = b""
        self._open: dict[object, _Request] = {}
        self._handshake: list[Message] = []
        # The agent's own requests go out under ids of ours. Each agent counts from 1, and a late answer
        # to the last one's prompt must not approve what the next one asks.
        self._asked: dict[str, object] = {}
        self._connections = 0
        self._pause = _FIRST_PAUSE_S
        self._lost_at = time.monotonic()
        self._failure: tuple[PeerhailError, float] | None = None

    def run(self) -> None:
        self._start()
        while True:
            agent = self._agent
            sources = [agent.socket.fileno(), _STDIN] if agent else [_STDIN]
            ready = select.select(sources, [], [], None if agent else self._pause)[0]
            if not ready:
                self._look_for_agent()
            # The client first: a result that it has just cancelled must not count as handed over.
            if _STDIN in ready and not self._read_client():
                return
            if agent and agent is self._agent and sources[0] in ready:
                self._read_agent(agent)

    def _read_client(self) -> bool:
        chunk = os.read(_STDIN, _CHUNK)
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        self._unread = self._unread[: _LONGEST_LINE + 1]
        for line in filter(bytes.strip, lines):
            try:
                if len(line) > _LONGEST_LINE:
                    raise ValueError("it is over 4 MiB long")
                message = json.loads(line)
                if not isinstance(message, dict) or isinstance(message.get("id"), list | dict):
                    raise ValueError("it is no single message")
            except (ValueError, RecursionError) as error:
                refusal = {"code": -32700, "message": f"That line is no JSON-RPC: {error}."}
                _write(_encoded({"id": None, "error": refusal}))
            else:
                self._from_client(message, line + b"\n")
        return bool(chunk)

    def _from_client(self, message: Message, line: bytes) -> None:
        method, id = message.get("method"), message.get("id")
        if not method:
            if id in self._asked:
                self._send(_encoded({**message, "id": self._asked.pop(id)}))
            return
        message["params"] = _part(message, "params")
        if id is not None:
            self._request(message, line)
            return
        if method == "notifications/initialized":
            self._handshake[1:] = [message]
        elif method == _CANCELLED and isinstance(cancelled := message["params"].get("requestId"), str | int):
            self._open.pop(cancelled, None)
        self._send(line)

    def _request(self, message: Message, line: bytes) -> None:
        request = _Request(message)
        sent, error = self._send(line), _STOPPED
        if not sent and request.method not in _IDLE_METHODS:
            error = self._start() or _STOPPED
            sent = self._send(line)
        self._open[message["id"]] = request
        if not sent and request.method != _LISTEN:
            self._fail(message["id"], error)

    def _read_agent(self, agent: rpc.Connection) -> None:
        try:
            chunk = agent.socket.recv(_CHUNK)
        except OSError:
            chunk = b""
        if not chunk:
            self._lose(agent)
            return
        self._pause = _FIRST_PAUSE_S
        *lines, agent.unread = (agent.unread + chunk).split(b"\n")
        for line in lines:
            self._from_agent(json.loads(line), line + b"\n")

    def _from_agent(self, message: Message, line: bytes) -> None:
        if "method" not in message:
            self._respond(message, line)
        elif "id" in message:
            self._asked[id := self._alias(message["id"])] = message["id"]
            _write(_encoded({**message, "id": id}))
        elif message["method"] == _CANCELLED:
            self._withdraw(self._alias(message["params"]["requestId"]))
        else:
            _write(line)

    def _alias(self, id: object) -> str:
        return f"peerhail-{self._connections}-{id}"

    def _withdraw(self, id: str) -> None:
        if self._asked.pop(id, None) is not None:
            _write(_encoded({"method": _CANCELLED, "params": {"requestId": id}}))

    def _respond(self, response: Message, line: bytes | None = None) -> None:
        """One that nobody waits for is dropped: its call was cancelled, or it is the repeated handshake's."""
        request = self._open.pop(response.get("id"), None)
        meta = _part(_part(response, "result"), "_meta")
        turn, mail = meta.pop(marks.TURN, None), meta.pop(marks.MAIL, None)
        if request:
            _write(line if line and not turn else _encoded(response))
            if turn:
                self._arrival["turn"] = turn
            if request.method == "initialize" and "result" in response:
                self._handshake = [{**request.message, "id": "peerhail-handshake"}]
        if mail:
            self._send(_encoded({"method": marks.HANDED, "params": {"taken": bool(request)}}))

    def _fail(self, id: object, error: PeerhailError) -> None:
        self._respond({"id": id, **stand_in.answer(self._open[id].message, error)})

    def _send(self, data: bytes) -> bool:
        """False when the agent did not get the line, and so cannot have acted on it."""
        if not (agent := self._agent):
            return False
        try:
            agent.socket.sendall(data)
        except OSError:
            # What it wrote before it ended still counts. Reading on to the end also notes the loss.
            while self._agent is agent:
                self._read_agent(agent)
            return False
        return True

    def _lose(self, agent: rpc.Connection) -> None:
        agent.close()
        self._agent, self._lost_at = None, time.monotonic()
        for alias in list(self._asked):
            self._withdraw(alias)
        for id, request in list(self._open.items()):
            if not request.repeatable:
                self._fail(id, _IN_DOUBT)
            elif request.attempts >= _MOST_ATTEMPTS and request.method != _LISTEN:
                self._fail(id, _UNSTEADY)

    def _calls(self) -> list[object]:
        return [id for id, request in self._open.items() if request.method != _LISTEN]

    def _look_for_agent(self) -> None:
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_S)
        try:
            self._greet(rpc.Connection(self._home))
        except PeerhailError:
            # An agent that is told to stop removes its socket. One that is left behind means a crash.
            crashed = self._calls() and os.path.exists(self._home.socket)
            # A chat that is opening holds its first prompt until its handshake is answered.
            if crashed or any(request.method in _OPENING_METHODS for request in self._open.values()):
                self._start()
            elif time.monotonic() - self._lost_at > _RESTART_S:
                for id in self._calls():
                    self._fail(id, _STOPPED)

    def _start(self) -> PeerhailError | None:
        """Connects, starting the agent if need be. Returns what went wrong."""
        if not self._failure or time.monotonic() - self._failure[1] > _FAILED_START_S:
            try:
                self._greet(rpc.connect_or_start(self._home))
            except PeerhailError as error:
                print(f"peerhail: {error}", file=sys.stderr)
                self._failure = error, time.monotonic()
        if not self._failure:
            return None
        for id in self._calls():
            self._fail(id, self._failure[0])
        return self._failure[0]

    def _greet(self, agent: rpc.Connection) -> None:
        self._agent = agent
        self._connections += 1
        repeated = [*self._handshake, *(request.again() for request in self._open.values())]
        self._send(b"".join(map(_encoded, [{"method": "mcp", "params": self._arrival}, *repeated])))
        if len(self._handshake) > 1:
            # The client may hold lists that the pipe gave it while there was no agent.
            for what in ("tools", "resources") if self._failure else ("resources",):
                _write(_encoded({"method": f"notifications/{what}/list_changed"}))
        self._failure = None


def run(
    home: Home, *, name: str | None = None, access: str | None = None, skips_prompts: bool = False
) -> int:
    """Serves until stdin ends. With a name, the client is a chat of its own."""
    arrival = {
        "name": name,
        "access": access,
        "skips_prompts": skips_prompts,
        "folder": None if name is None else legible(os.getcwd()),
        "instance": os.urandom(8).hex(),
    }
    try:  # noqa: SIM105  (contextlib costs a millisecond)
        Pipe(home, arrival).run()
    except BrokenPipeError, ConnectionResetError, KeyboardInterrupt:
        pass
    return 0


def main() -> int:
    """Harnesses write these arguments, and argparse would add a third to the start."""
    arguments = sys.argv[1:]
    options = dict(zip(arguments[::2], arguments[1::2], strict=False))
    if len(arguments) % 2 or options.keys() - {"--home", "--as", "--access"}:
        print(
            "Usage: python -m device_agent.mcp.pipe --home DIR [--as NAME] [--access LEVEL]", file=sys.stderr
        )
        return EXIT_USAGE
    return run(Home(options.get("--home")), name=options.get("--as"), access=options.get("--access"))


if __name__ == "__main__":
    sys.exit(main())
