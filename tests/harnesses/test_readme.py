"""The README's commands, typed into the shells of two computers that only a cable joins."""

import ctypes
import itertools
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from broker.protocol.codes import CODE_PATTERN
from tests.harnesses.claude import Claude
from tests.harnesses.codex_chats import open_chat
from tests.harnesses.product import Computer
from tests.rig import Echo, Machine, Mcp, Model, Say, wait_until
from tests.support.devices import command_of

README = (Path(__file__).parents[2] / "README.md").read_text()
IP = shutil.which("ip", path="/usr/sbin:/sbin:/usr/bin:/bin")


class Host(Machine):
    """A machine with a network, a host name, a model and a shell of its own."""

    def __init__(self, name, stack):
        holder = stack.enter_context(
            subprocess.Popen(
                ["unshare", "--net", "--uts", "sh", "-c", f"hostname {name}; {IP} link set lo up; echo; cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        holder.stdout.readline()
        self.pid = str(holder.pid)
        self._inside = ["nsenter", "--net", "--uts", "--target", self.pid]
        with ThreadPoolExecutor() as other_thread:
            self.model = stack.enter_context(other_thread.submit(self._model_inside).result())
        super().__init__(self.model, name[0])
        stack.enter_context(self)
        del self.env["PEERHAIL_HOME"]
        self.shell = self.terminal("env", r"PS1=\#> ", "bash", "--norc")
        self._prompts = itertools.count(1)
        self.env["PEERHAIL_HOME"] = str(self.home / ".peerhail")
        self.computer = Computer(self, name)

    def _model_inside(self):
        """Moves the calling thread, and no other, into the network."""
        with open(f"/proc/{self.pid}/ns/net") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
        return Model()

    def terminal(self, *command, cwd=None):
        return super().terminal(*self._inside, *command, cwd=cwd)

    def ip(self, words):
        self.run(*self._inside, IP, *words.split())

    def begin(self, command):
        self._prompt = next(self._prompts)
        self.shell.wait_for(re.compile(rf"^{self._prompt}>", re.MULTILINE))
        self.shell.type(f'{command}; echo "[{self._prompt}: exit $?]"\n')

    def shown(self, pattern):
        """What the running command has printed, once that holds the pattern."""
        own = re.compile(rf"^{self._prompt}> [^\n]*\n((?s:.*?)(?:{pattern})(?s:.*))", re.MULTILINE)
        return own.search(self.shell.wait_for(own))[1]

    def answer(self, question, text):
        self.shown(question)
        self.shell.type(f"{text}\n")

    def end(self, code=0):
        output = self.shown(rf"\[{self._prompt}: exit \d+\]")
        assert f": exit {code}]" in output, output
        return output

    def do(self, command, code=0):
        self.begin(command)
        return self.end(code)

    def decline_harnesses(self):
        for harness in ("claude", "codex", "gemini", "opencode"):
            self.answer(f"Connect {harness}", "n")
        return self.end()


@pytest.fixture
def hosts():
    if not (IP and shutil.which("nsenter")):
        pytest.skip("Two networks need `ip` and `nsenter`.")
    with ExitStack() as stack:
        desktop, laptop = Host("desktop", stack), Host("laptop", stack)
        desktop.ip(f"link add cable type veth peer name cable netns {laptop.pid}")
        for number, host in enumerate((desktop, laptop), 1):
            host.ip(f"address add 192.168.7.{number}/24 dev cable")
            host.ip("link set cable up")
            host.ip("route add default via 192.168.7.254")
        yield desktop, laptop
        for host in (desktop, laptop):
            print(host.shell.screen())  # pytest shows it for a failed test
            assert "Traceback" not in host.computer.log(), host.computer.log()


def documented(command):
    assert command in README
    return command


def code_in(output):
    return re.search(CODE_PATTERN, output)[0]


def pair(desktop, laptop):
    desktop.begin(documented("peerhail invite"))
    laptop.begin(documented("peerhail join"))
    laptop.answer("Paste", code_in(desktop.shown("Waiting until")))
    joined = laptop.decline_harnesses()
    assert "https://192.168.7.1:7420" in joined
    assert re.search("Fingerprint +(.+)", joined)[1] in desktop.end()


def leftovers(host):
    """Apart from what is Claude Code's: its logs and counts, and the MCP pipes of its background chats."""
    settings = [host.home / ".claude/settings.json", host.home / ".codex/config.toml"]
    files = [file for file in host.home.rglob("*peerhail*") if ".cache" not in file.parts]
    commands = [" ".join(command_of(process)) for process in host.processes()]
    running = [one for one in commands if re.search(r"(device_agent|broker|redis|valkey)\b(?!.*pipe)", one)]
    return [*(file for file in settings if "peerhail" in file.read_text()), *files, *running]


def test_a_newcomer_pairs_asks_delegates_goes_away_revokes_recovers_and_uninstalls(hosts):
    desktop, laptop = hosts
    desktop.begin(documented("peerhail up --listen 0.0.0.0:7420"))
    recovery_code = code_in(desktop.decline_harnesses())
    pair(desktop, laptop)
    laptop.do(documented("peerhail connect claude"))
    desktop.do("peerhail connect codex")
    claude = Claude(laptop.computer)
    codex_terminal, codex = open_chat(desktop.computer)
    desktop.do(f"peerhail update {codex['id']} --title 'API refactor'")
    laptop.computer.wait_chat(title="API refactor")
    assert "API refactor@desktop" in laptop.do(documented("peerhail chats"))
    assert "Noted." in laptop.do(
        documented('peerhail send "API refactor@desktop" "Which migrations are left?" --wait')
    )

    # One chat asks the other, and then hands work to a new one.
    asking = laptop.model.script(
        Mcp("send_message", {"chat": "API refactor", "text": desktop.model.script(Say("Two are left."))}),
        Mcp("wait_for_chats", {"chats": ["API refactor"]}),
        Echo(),
    )
    claude.terminal.submit(asking)
    claude.approve()
    assert "Two are left." in laptop.model.wait_done(asking).results[-1]
    claude.wait("idle")
    work = laptop.model.script(Say("Both are written."))
    claude.terminal.submit(laptop.model.script(Mcp("start_chat", {"text": work, "title": "Migrations"})))
    laptop.do(f"peerhail approve {laptop.computer.wait_approval()['id']}")
    laptop.model.wait_done(work)
    desktop.computer.wait_chat(title="Migrations")
    assert "Both are written." in desktop.do("peerhail wait migrations@laptop")

    # The lid closes, and nobody says goodbye.
    laptop.ip("link set cable down")
    assert "delivered" not in desktop.do(f"peerhail send {claude.address} 'While you were away'")
    laptop.ip("link set cable up")
    desktop.computer.wait_message(desktop.computer.call("messages")["messages"][-1]["id"], "delivered")
    assert laptop.model.wait_for("While you were away").count("While you were away") == 1

    desktop.do("peerhail fork 'API refactor' 'Try it another way' --title Second")
    assert desktop.model.wait_for("Try it another way").count("Which migrations are left?") == 1

    desktop.begin("peerhail devices revoke laptop")
    desktop.answer("Go ahead", "y")
    desktop.end()
    wait_until(lambda: laptop.computer.call("status")["removed"])
    assert "removed" in laptop.do("peerhail status")
    desktop.do(f"peerhail send {claude.address} hello", 3)

    laptop.begin("peerhail recover")
    laptop.answer("Go ahead", "y")
    laptop.answer("Paste", recovery_code)
    assert "online" in laptop.end()
    wait_until(lambda: desktop.computer.call("status")["removed"])
    desktop.do("peerhail status")

    claude.terminal.close()
    codex_terminal.close()
    for host, harness in ((laptop, "claude"), (desktop, "codex")):
        host.do(documented("peerhail disconnect claude").replace("claude", harness))
        for command in ("peerhail service uninstall", "peerhail down", "rm -r ~/.peerhail"):
            host.do(documented(command))
        wait_until(lambda: not leftovers(host), lambda: leftovers(host))  # noqa: B023
