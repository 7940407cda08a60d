"""The Compose file's services, as local processes or as containers, behind one interface."""

import graphlib
import os
import re
import secrets
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.deploy.tools import PATH, ROOT, need, output, run
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE_S

_WORD = re.compile(r"(?P<host>[\w.-]+)(?::(?P<port>\d+)\b)?")


def ports_of(service):
    return [*service.get("expose", []), *(str(port["target"]) for port in service.get("ports", []))]


def names_of(name, service):
    networks = service.get("networks", {}).values()
    return [name, *(alias for network in networks for alias in (network or {}).get("aliases", []))]


class LocalStack:
    """Runs each service's own command, environment and health check, with this machine's programs.

    Host names become loopback, ports become free ones, and volumes become folders. Nothing else changes.
    """

    def __init__(self, project):
        need("caddy")
        need("wget", "Caddy's health check uses it")
        need("redis-server", "`peerhail-broker setup` installs it")
        self.project = project
        self.services = project.services()
        self.processes = {}
        self._started = []
        self._folder = project.folder
        self._owners = {alias: name for name, one in self.services.items() for alias in names_of(name, one)}
        self.ports = {
            (name, port): free_port() for name, one in self.services.items() for port in ports_of(one)
        }

    def up(self):
        order = graphlib.TopologicalSorter({n: one.get("depends_on", {}) for n, one in self.services.items()})
        for name in order.static_order():
            for other, dependency in self.services[name].get("depends_on", {}).items():
                if dependency["condition"] == "service_healthy":
                    self._await_health(other)
                elif dependency["condition"] == "service_completed_successfully":
                    assert self.processes[other].wait(PATIENCE_S) == 0, self.logs(other)
            self._launch(name)
        for name, service in self.services.items():
            if "healthcheck" in service:
                self._await_health(name)

    def down(self):
        for process in self._started:
            self._end(process)

    def start(self, name):
        if self.processes[name].poll() is not None:
            self._launch(name)
            self._await_health(name)

    def stop(self, name):
        self.processes[name].terminate()
        self.processes[name].wait(PATIENCE_S)

    def kill(self, name):
        self._end(self.processes[name])

    def signal(self, name, number):
        self.processes[name].send_signal(number)

    def exec(self, name, *command, stdin=""):
        return run(*command, home=self._home(name), env=self._environment(name), stdin=stdin)

    def spawn(self, name, *command):
        return self._popen(name, command, stdout=subprocess.PIPE, text=True)

    def is_healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.exec(name, *(self.localise(name, word) for word in command)).returncode == 0

    def logs(self, name):
        return (self._folder / f"{name}.log").read_text()

    def localise(self, name, text):
        """The text as the service must have it, outside its container."""
        for volume in self.services[name].get("volumes", []):
            if Path(text).is_relative_to(volume["target"]):
                source = self._folder / "volumes" / volume["source"]  # A bind's is absolute, and wins.
                if volume["type"] == "volume":
                    source.mkdir(parents=True, exist_ok=True)
                return str(source / Path(text).relative_to(volume["target"]))

        def replace(word):
            owner = name if word["host"] in ("0.0.0.0", "127.0.0.1") else self._owners.get(word["host"])
            if owner and word["port"]:
                return f"127.0.0.1:{self.ports[owner, word['port']]}"
            if owner and "." in word[0]:  # A bare `redis` or `desk` is a word, not a host.
                return "127.0.0.1"
            return str(self.ports.get((name, word[0]), word[0]))

        return _WORD.sub(replace, text)

    def _home(self, name):
        (home := self._folder / "homes" / name).mkdir(parents=True, exist_ok=True)
        return home

    def _environment(self, name):
        given = self.services[name].get("environment", {})
        home = self._home(name)
        throwaway = {"PATH": PATH, "HOME": str(home), "PEERHAIL_HOME": str(home), "LANG": "C.UTF-8"}
        return throwaway | {variable: self.localise(name, value) for variable, value in given.items()}

    def _popen(self, name, command, **options):
        process = subprocess.Popen(
            command,
            env=self._environment(name),
            cwd=self._home(name),
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            **options,
        )
        self._started.append(process)
        return process

    def _launch(self, name):
        command = [self.localise(name, word) for word in self.services[name]["command"]]
        with (self._folder / f"{name}.log").open("ab") as log:
            self.processes[name] = self._popen(name, command, stdout=log, stderr=log)

    def _await_health(self, name):
        deadline = time.monotonic() + 2 * PATIENCE_S
        while not self.is_healthy(name):
            assert self.processes[name].poll() is None, f"{name} exited:\n{self.logs(name)}"
            assert time.monotonic() < deadline, f"{name} is not healthy:\n{self.logs(name)}"
            time.sleep(0.2)

    def _end(self, process):
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class ContainerStack:
    """A Compose project of its own, which publishes no port. Needs a Docker engine."""

    def __init__(self, project):
        self.project = project
        self.services = project.services()
        unpublished = project.folder / "unpublished.yml"
        unpublished.write_text("services:\n  caddy:\n    ports: !reset []\n")
        self._command = [
            need("docker", "the container form needs a Docker engine"),
            *("compose", "--project-name", f"peerhail-test-{secrets.token_hex(4)}", "--profile", "devices"),
            *("--env-file", project.env_file, "--file", ROOT / "docker-compose.yml", "--file", unpublished),
        ]
        # The user's own, for the way to the engine; but a variable would outrank the project's .env.
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("PEERHAIL_")}

    def up(self):
        output(self._compose("up", "--build", "--detach", "--wait", timeout=900))

    def down(self):
        output(self._compose("down", "--volumes", "--rmi", "local"))

    def start(self, name):
        output(self._compose("up", "--detach", "--wait", "--no-deps", name))

    def stop(self, name):
        output(self._compose("stop", name))

    def kill(self, name):
        output(self._compose("kill", name))

    def signal(self, name, number):
        output(self._compose({signal.SIGSTOP: "pause", signal.SIGCONT: "unpause"}[number], name))

    def exec(self, name, *command, stdin=""):
        return self._compose("exec", "-T", name, *command, stdin=stdin)

    def spawn(self, name, *command):
        return subprocess.Popen(
            [*self._command, "exec", "-T", name, *command],
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )

    def is_healthy(self, name):
        return self.exec(name, *self.services[name]["healthcheck"]["test"][1:]).returncode == 0

    def logs(self, name):
        return output(self._compose("logs", "--no-log-prefix", name))

    def _compose(self, *arguments, stdin="", timeout=120):
        command = [*self._command, *arguments]
        return subprocess.run(
            command, env=self._env, input=stdin, capture_output=True, text=True, timeout=timeout
        )
