"""A Claude Code chat as its person and as peerhail see it, and what its tests share."""

import json
import os
import re
import signal

import psutil

from tests.rig import Echo, Mcp, wait_until
from tests.support.devices import is_gone


class Claude:
    """Started the ordinary way, and ready for mail."""

    def __init__(self, computer, *arguments, cwd=None):
        self.computer = computer
        running = [chat for chat in computer.chats(harness="claude") if chat["status"] != "closed"]
        self.terminal = computer.machine.claude(*arguments, cwd=cwd)
        found = computer.wait_chat(*running, harness="claude", status="idle", device=computer.name)
        self.id, self.address = found["id"], found["address"]
        wait_until(lambda: {"message", "stop"} <= set(self.view["can"]), lambda: self.view)

    @property
    def view(self):
        return self.computer.wait_chat(id=self.id)

    def wait(self, status=None, **fields):
        return self.computer.wait_chat(id=self.id, **fields, **({"status": status} if status else {}))

    def send(self, text):
        return self.computer.send({"address": self.address}, text)

    def run(self, model, *steps):
        """Has the model take these steps in a turn, and returns its last request."""
        self.terminal.submit(script := model.script(*steps))
        request = model.wait_done(script)
        self.wait("idle")
        return request

    def call(self, model, tool, **arguments):
        """One of our tools that needs no approval, or is refused before it."""
        return self.run(model, Mcp(tool, arguments), Echo()).results[-1]

    def approve(self):
        """In the chat's own terminal, where ours must be the first prompt. Returns what the person saw."""
        screen = self.terminal.wait_for("❯ Approve")
        self.terminal.press_until("Space", lambda screen: "not set" not in screen)
        self.terminal.press_until("Down", lambda screen: "❯ Accept" in screen)
        self.terminal.choose("❯ Accept")
        return screen

    def decline(self):
        self.terminal.wait_for("❯ Approve")
        for button in ("❯ Accept", "❯ Decline"):
            self.terminal.press_until("Down", re.compile(button).search)
        self.terminal.choose("❯ Decline")

    def switch_mode(self, label):
        while label not in (before := self.terminal.screen().splitlines()[-1]):
            self.terminal.press("BTab")
            wait_until(lambda: self.terminal.screen().splitlines()[-1][:20] != before[:20], before)

    def leave(self):
        self.terminal.submit("/exit")
        return self.wait("closed")

    def kill(self):
        os.kill(self.terminal.pid, signal.SIGKILL)


def settings(**values):
    return "--settings", json.dumps(values)


def prompt_hook(command):
    """Arguments for a chat with a prompt hook of the person's own."""
    return settings(hooks={"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]})


def long_command(machine, name="running"):
    """A command that runs until its file is removed, and a function that waits for its process."""
    file = machine.root / name

    def process():
        return psutil.Process(int(wait_until(lambda: file.exists() and file.read_text())))

    return f"sh -c 'echo $$ > {file}; while [ -e {file} ]; do sleep 0.1; done'", process


def wait_gone(process):
    wait_until(lambda: is_gone(process), f"{process} still runs")
