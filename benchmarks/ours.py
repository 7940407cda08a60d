"""peerhail, set up and used through its own commands."""

import json
from contextlib import ExitStack, contextmanager

from websockets.sync.client import connect

from benchmarks.arrivals import PATIENCE_S
from benchmarks.machine import Machine
from benchmarks.mcp_client import McpClient
from device_agent import Client
from device_agent.console.door import PROTOCOL, SOCKET_PATH
from tests.support.ports import free_port
from tests.support.waiting import eventually

BORROWED = ("redis-server", "valkey-server", "git")


class Peerhail(Machine):
    def __init__(self, bench):
        super().__init__(bench, bench.programs, BORROWED)
        self.client = Client(self.home.path)

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()

    @property
    def pid(self):
        return self.client.status()["pid"]

    def cli(self, *arguments, **options):
        return self.execute("peerhail", *arguments, **options)

    def listener(self, name, arrivals, cwd=None):
        """A script chat. Returns its process once it is ready."""
        process = self.launch("peerhail", "listen", name, "--json", cwd=cwd)
        ready = json.loads(process.stdout.readline())
        assert ready.get("event") == "ready", ready
        arrivals.follow(process)
        return process

    def mcp(self, name):
        """Started as a harness starts it."""
        pipe = ("-P", "-m", "device_agent.mcp.pipe", "--home", self.home.path, "--as", name)
        return McpClient(self, "python", *pipe)

    def connect_claude(self):
        """Returns the folder of the plugin."""
        self.stand_in_for_claude()
        self.cli("connect", "claude")
        return self.folder / ".claude" / "skills" / "peerhail"

    @contextmanager
    def console(self):
        """Yields a function that makes the page's calls, on the page's socket."""
        origin, key = self.client.console().split("/#")
        url = "ws" + origin.removeprefix("http") + SOCKET_PATH
        with connect(url, origin=origin, subprotocols=[PROTOCOL, key], proxy=None, max_size=None) as page:

            def call(method, **params):
                page.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
                while "id" not in (answer := json.loads(page.recv(PATIENCE_S))):
                    pass
                assert "result" in answer, answer
                return answer["result"]

            yield call


@contextmanager
def account(bench, size):
    """That many devices, all online. The first hosts the broker."""
    with ExitStack() as stack:
        first, *others = (stack.enter_context(Peerhail(bench)) for _ in range(size))
        first.cli("up", "--name", first.name, "--listen", f"127.0.0.1:{free_port()}")
        for other in others:
            other.cli("join", "--name", other.name, stdin=first.client.invite()["invite"].encode())
        eventually(lambda: sum(one["presence"] == "online" for one in first.client.devices()) == size)
        first.wait_for_worker()
        yield first, *others
