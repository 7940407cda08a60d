"""Pairs two throwaway devices with the real commands, and shows them at work. `make demo` runs it.

Both live in a temporary folder and talk over a free loopback port. Nothing else on the machine is touched.
"""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

PEERHAIL = [sys.executable, "-P", "-m", "device_agent"]
PATIENCE_S = 60
REFUSED = 3


class Device:
    def __init__(self, root: str, name: str, cleanup: ExitStack) -> None:
        self.name = name
        self.cleanup = cleanup
        home = Path(root, name)
        home.mkdir()
        env = {"HOME": str(home), "PEERHAIL_HOME": str(home / ".peerhail"), "PATH": os.environ["PATH"]}
        self.place: dict[str, Any] = {"env": env, "cwd": home, "text": True}
        cleanup.callback(self.quietly, "down")

    def quietly(self, *words: str, stdin: str = "", expect: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*PEERHAIL, *words], input=stdin, capture_output=True, timeout=2 * PATIENCE_S, **self.place
        )
        if done.returncode != expect:
            sys.exit(f"`peerhail {shlex.join(words)}` exited with {done.returncode}:\n{done.stderr}")
        return done

    def ask(self, *words: str) -> Any:
        return json.loads(self.quietly(*words, "--json").stdout)

    def run(self, *words: str, stdin: str = "", expect: int = 0) -> str:
        """Shows the command and its output, with long codes cut short."""
        print(f"{self.name}$ peerhail {shlex.join(words)}")
        done = self.quietly(*words, stdin=stdin, expect=expect)
        for line in (done.stdout or done.stderr).splitlines():
            print("   ", f"{line[:40]}..." if line.startswith("peerhail-") else line)
        return done.stdout

    def listen(self, *words: str) -> None:
        print(f"{self.name}$ peerhail listen {shlex.join(words)} &")
        process = subprocess.Popen(
            [*PEERHAIL, "listen", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **self.place
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.terminate)

    def sees(self, other: Device, presence: str) -> None:
        until(
            lambda: (
                (other.name, presence) in [(d["name"], d["presence"]) for d in self.ask("devices")["devices"]]
            )
        )
        self.run("devices")


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("The demo gave up waiting.")
        time.sleep(0.05)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def show(desk: Device, laptop: Device) -> None:
    print("# Two devices pair")
    desk.run("up", "--name", "desk", "--listen", f"127.0.0.1:{free_port()}")
    if not desk.ask("status")["account"]:
        sys.exit("The demo needs a Redis server. `peerhail-broker setup` installs one.")
    laptop.run("join", "--name", "laptop", stdin=desk.run("invite"))

    print("\n# A chat on the laptop answers a question from the desk")
    laptop.listen("shout", "--exec", "tr a-z A-Z")
    until(lambda: desk.ask("chats")["chats"])
    desk.run("chats")
    desk.run("send", "shout@laptop", "is anyone there?", "--wait")

    print("\n# Another device can read and message, and nothing else")
    desk.run("update", "shout@laptop", "--title", "mine now", expect=REFUSED)

    print("\n# The laptop's agent crashes, comes back, and is switched off")
    print("laptop$ kill -9 AGENT")
    os.kill(laptop.ask("status")["pid"], signal.SIGKILL)
    desk.sees(laptop, "reconnecting")
    laptop.run("up")
    laptop.run("down")
    desk.sees(laptop, "offline")

    print("\n# Mail waits for a device that is off")
    desk.run("send", "shout@laptop", "read this when you are back")
    laptop.run("up")
    desk.sees(laptop, "online")
    desk.run("messages", desk.ask("messages")["messages"][-1]["id"], "--wait")
    desk.run("messages")
    desk.run("read", "shout@laptop")


if __name__ == "__main__":
    with ExitStack() as cleanup:
        root = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="peerhail-demo-"))
        show(Device(root, "desk", cleanup), Device(root, "laptop", cleanup))
