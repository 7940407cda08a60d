"""hcom and puenteo, with their own defaults but for the relay.

Their default relays are public hosts, and puenteo uses multicast, so they run in the sandbox or not at all.
"""

import json
import re
import sqlite3
import threading
from contextlib import ExitStack, closing, contextmanager

from benchmarks import tools
from benchmarks.machine import Machine
from benchmarks.mcp_client import McpClient
from tests.rig import sandbox
from tests.support.ports import free_port
from tests.support.waiting import eventually


class Peer(Machine):
    """Without git and curl on its PATH, hcom spends no time looking for updates."""

    def __init__(self, bench, borrowed=()):
        sandbox.require()
        super().__init__(bench, tools.THEIRS, borrowed)


class Hcom(Peer):
    _listening = None

    def __exit__(self, *_):
        self.stop_listening()
        super().__exit__()

    @property
    def pid(self):
        return int(re.search(r"PID (\d+)", self.cli("relay", "daemon"))[1])

    def cli(self, *arguments):
        return self.execute("hcom", *arguments)

    def send(self, address, text):
        self.cli("send", f"@{address}", "--name", "anna", "--quiet", "--", text)

    def listener(self, arrivals):
        """The chat `bert`. `hcom listen` ends with each delivery, so it is started again at once."""

        def listen():
            while self._listening:
                self.waiting = self.launch("hcom", "listen", "--name", "bert", "--json")
                if not self._listening:
                    self.waiting.kill()
                arrivals.read(self.waiting.stdout)
                if self.waiting.wait():
                    return

        self.cli("start", "--as", "bert")
        self.waiting, self._listening = None, threading.Thread(target=listen, daemon=True)
        self._listening.start()
        eventually(lambda: "bert listening" in self.cli("list", "--format", "{name} {status}"))

    def stop_listening(self):
        if thread := self._listening:
            self._listening = None
            self.waiting.kill()
            thread.join()

    def give_transcript(self, path):
        """Records what its hooks would for a Claude Code chat."""
        with closing(sqlite3.connect(self.folder / ".hcom" / "hcom.db")) as database, database:
            change = "UPDATE instances SET tool = 'claude', transcript_path = ? WHERE name = 'bert'"
            database.execute(change, [str(path)])


@contextmanager
def hcom_pair(bench, arrivals):
    """Two devices on one Mosquitto, and the address of the chat that listens on the second."""
    with Machine(bench, tools.MOSQUITTO.parent) as relay, Hcom(bench) as here, Hcom(bench) as there:
        port, config = free_port(), relay.folder / "mosquitto.conf"
        # Nagle's algorithm, which Mosquitto leaves on, would be held against hcom.
        config.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nuser root\nset_tcp_nodelay true\n"
        )
        relay.env["LD_LIBRARY_PATH"] = ":".join(map(str, tools.UNPACKED.glob("**/lib/*-linux-*")))
        relay.serve(port, "mosquitto", "-c", config)
        made = here.cli("relay", "new", "--broker", f"mqtt://127.0.0.1:{port}")
        there.cli("relay", "connect", re.search(r"hcom relay connect (\S+)", made)[1])
        here.cli("start", "--as", "anna")
        there.listener(arrivals)
        yield here, there, eventually(lambda: re.search(r"bert:\w+", here.cli("list", "--names")))[0]


class Puenteo(Peer):
    def cli(self, *arguments):
        return self.execute("puenteo", *arguments)

    def mcp(self, name):
        return McpClient(self, "puenteo", "mcp", "--as", f"claude:{name}")

    def listener(self, name, arrivals):
        self.cli("join", "--as", f"claude:{name}")
        process = self.launch("puenteo", "watch", "--as", f"claude:{name}", "--jsonl")
        arrivals.follow(process)
        self.wait_until_quiet()
        return process

    def sees(self, other):
        return any(peer["name"] == other.name for peer in json.loads(self.cli("mesh", "peers", "--json")))


@contextmanager
def puenteo_pair(bench, arrivals):
    """As `hcom_pair`, on puenteo's own relay. A node takes 60 messages in ten minutes from another."""
    with ExitStack() as stack:
        relay, here, there = (stack.enter_context(Puenteo(bench)) for _ in range(3))
        port = free_port()
        relay.serve(port, "puenteo", "mesh", "relay", "--port", str(port))
        here.cli("join", "--as", "claude:anna")
        there.listener("bert", arrivals)
        for node in (here, there):
            node.cli("mesh", "name", node.name)
            mesh = ("mesh", "up", "--no-lan", "--port", "0", "--relay", f"ws://127.0.0.1:{port}")
            node.pid = node.launch("puenteo", *mesh, stdout=None).pid
        eventually(lambda: here.sees(there) and there.sees(here))
        there.cli("mesh", "trust", here.name)
        yield here, there, f"claude:bert@{there.name}"
