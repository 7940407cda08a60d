"""What the Codex tests share."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

import psutil
from websockets.sync.client import unix_connect

from tests.rig import wait_until
from tests.support.devices import runs

FULL_ACCESS = "--dangerously-bypass-approvals-and-sandbox"
FORM = re.compile(r"1\. (True|Yes)")
_AT_YES = re.compile(f"› {FORM.pattern}")


def open_chat(computer, *arguments, **options):
    """A Codex terminal as a person starts it, and its chat."""
    known = computer.chats()
    terminal = computer.machine.codex(*arguments, **options)
    return terminal, computer.wait_chat(*known, harness="codex", device=computer.name, status="idle")


def approve(terminal):
    """peerhail's form, which opens at no."""
    terminal.wait_for(FORM)
    terminal.press_until("Up", _AT_YES.search)
    terminal.press_until("Enter", lambda screen: not _AT_YES.search(screen))


def config_file(machine):
    return Path(machine.env["CODEX_HOME"], "config.toml")


def unload_after(machine, seconds):
    """Codex keeps a thread that has no client for a minute."""
    config = config_file(machine)
    config.write_text(f"thread_unload_delay_secs = {seconds}\n" + config.read_text())


def kill_terminal(terminal):
    """SIGKILL for the program itself, which takes the place of npm's launcher. Its child is the daemon."""
    psutil.Process(terminal.pid).kill()


def wait_running(command):
    wait_until(lambda: runs(command), f"{command} did not start.")


def held_command(machine):
    """A command that runs until the returned function is called."""
    started, released = machine.project / "started", machine.project / "released"
    return f"touch started; until test -e {released.name}; do sleep 0.05; done", started, released.touch


@contextmanager
def daemon(machine):
    """Another client of the machine's daemon, as a function that makes a call."""
    path = os.path.realpath(Path(machine.env["CODEX_HOME"], "app-server-control/app-server-control.sock"))
    with unix_connect(path, compression=None, max_queue=None) as socket:

        def call(method, **params):
            socket.send(json.dumps({"id": 1, "method": method, "params": params}))
            while "method" in (frame := json.loads(socket.recv(60))):
                pass
            assert "result" in frame, frame
            return frame["result"]

        call(
            "initialize", clientInfo={"name": "test", "version": "1"}, capabilities={"experimentalApi": True}
        )
        yield call


def loaded(machine):
    with daemon(machine) as call:
        return call("thread/loaded/list")["data"]


def wait_unloaded(machine, chat):
    wait_until(lambda: chat["id"] not in loaded(machine), "The daemon keeps the chat loaded.")
