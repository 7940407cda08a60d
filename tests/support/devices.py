"""Devices as real processes, each with a throwaway home and an environment that holds nothing of the
user's."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import psutil

from device_agent.home import Home
from device_agent.rpc import Connection
from tests.support.ports import free_port
from tests.support.waiting import eventually

BIN = Path(sys.executable).parent
PEERHAIL = str(BIN / "peerhail")


def scrubbed_environment(home):
    tools = [shutil.which(name) for name in ("redis-server", "valkey-server", "git")]
    folders = [str(BIN), *(os.path.dirname(tool) for tool in tools if tool), "/usr/bin", "/bin"]
    return {
        "HOME": str(home),
        "PEERHAIL_HOME": str(Path(home, ".peerhail")),
        "PATH": os.pathsep.join(dict.fromkeys(folders)),
        "LANG": "C.UTF-8",
    }


class Stream:
    """A command that runs on, and the JSON lines that it has printed."""

    def __init__(self, process):
        self.process = process
        self.events = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.events.append(json.loads(line))

    @property
    def texts(self):
        return [event["text"] for event in self.events if event.get("event") == "message"]

    def finish(self):
        """Waits for its end, and returns its exit code."""
        code = self.process.wait(60)
        self._reader.join()
        return code

    def kill(self):
        self.process.kill()
        self.finish()


class Device:
    """`env` replaces the scrubbed environment; it must name a throwaway HOME and PEERHAIL_HOME."""

    program = PEERHAIL

    def __init__(self, folder, name, env=None):
        self.name = name
        self.folder = self.cwd = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = env or scrubbed_environment(self.folder)
        self.home = Home(self.env["PEERHAIL_HOME"])
        self._streams = []

    def run(self, *arguments, stdin="", check=True, timeout=90):
        """The real command, with no terminal."""
        done = subprocess.run(
            [self.program, *arguments],
            input=stdin,
            env=self.env,
            cwd=self.cwd,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not (check and done.returncode), (
            f"{arguments} exited with {done.returncode}: {done.stdout}{done.stderr}"
        )
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments):
        process = subprocess.Popen(
            [self.program, *arguments, "--json"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=self.env,
            cwd=self.cwd,
            text=True,
        )
        self._streams.append(stream := Stream(process))
        return stream

    def listen(self, name, *options):
        """A script chat, once it is ready."""
        stream = self.spawn("listen", name, *options)
        eventually(lambda: stream.events)
        assert stream.events[0].get("event") == "ready", stream.events
        return stream

    def call(self, method, **params):
        """The local API, as the person. Quicker than a command."""
        with closing(Connection(self.home)) as connection:
            return connection.call(method, params)

    def start(self):
        """The agent alone: with no account, or with the one that it has."""
        start = "from device_agent import home, rpc; rpc.connect_or_start(home.Home()).close()"
        subprocess.run([sys.executable, "-P", "-c", start], env=self.env, check=True, timeout=90)
        return self.call("up", name=self.name, create=False)

    def host(self):
        """Hosts a broker on a free port, and creates an account."""
        self.start()
        return self.call("up", listen=f"127.0.0.1:{free_port()}")

    def join(self, inviter):
        self.start()
        status = self.call("join", code=inviter.call("invite")["invite"], name=self.name)
        eventually(lambda: inviter.presence(self) == self.presence(inviter) == "online")
        return status

    def presence(self, other):
        return next(
            (one["presence"] for one in self.call("devices")["devices"] if one["name"] == other.name), None
        )

    def kill(self):
        """kill -9 of the agent."""
        agent = psutil.Process(self.call("status")["pid"])
        agent.send_signal(signal.SIGKILL)
        eventually(lambda: is_gone(agent))

    def log(self):
        return Path(self.home.log).read_text() if os.path.exists(self.home.log) else ""

    def processes(self):
        """Everything that was started for this device: nothing else works in its throwaway folders."""
        folders = self.folder.resolve(), self.home.path
        return [
            process
            for process in psutil.process_iter(["cwd", "name"])
            if process.pid != os.getpid()
            and any(map(Path(process.info["cwd"] or "/").is_relative_to, folders))
        ]

    def close(self):
        for stream in self._streams:
            stream.kill()
        while doomed := [process for process in self.processes() if not is_gone(process)]:
            for process in doomed:
                with suppress(psutil.Error):
                    process.kill()


def command_of(process):
    """Empty for one that has ended since it was found."""
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def runs(command):
    return any(command_of(process) == command.split() for process in psutil.process_iter())


def is_gone(process):
    """A killed process shows as a zombie while its other threads still hold its sockets."""
    try:
        return not process.is_running() or (
            process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        )
    except psutil.Error:
        return True
