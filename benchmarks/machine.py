"""A throwaway computer: a home, an environment that holds nothing of the user's, and its processes."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.arrivals import PATIENCE_S
from tests.support.devices import Device, command_of, is_gone
from tests.support.waiting import eventually

MIB = 2**20


class Machine(Device):
    """Its PATH has `programs` and the `borrowed` ones alone, so no coding client can be found on it."""

    def __init__(self, bench, programs, borrowed=()):
        folder = bench.new_folder()
        self.programs, self.extras = programs, folder / "programs"
        self.extras.mkdir()
        for name in borrowed:
            if path := shutil.which(name):
                (self.extras / name).symlink_to(path)
        env = {
            "HOME": str(folder),
            "PEERHAIL_HOME": str(folder / ".peerhail"),
            "PATH": f"{programs}{os.pathsep}{self.extras}",
            "LANG": "C.UTF-8",
        }
        super().__init__(folder, f"device-{folder.name}", env)
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
        self.close()
        for process in self._started:
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()

    def execute(self, program, *arguments, stdin=b""):
        """What it printed. A timer ends one that hangs: `timeout=` would poll, and so add to its time."""
        pipe = subprocess.PIPE
        command = [self.programs / program, *arguments]
        with subprocess.Popen(
            command, env=self.env, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=pipe
        ) as process:
            guard = threading.Timer(PATIENCE_S, process.kill)
            guard.start()
            out, errors = process.communicate(stdin)
            guard.cancel()
        if process.returncode:
            raise RuntimeError(
                f"`{program} {arguments[0]}` exited with {process.returncode}: {errors or out}"
            )
        return out.decode()

    def launch(self, program, *arguments, cwd=None, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE):
        with (self.folder / "errors.log").open("ab") as log:
            process = subprocess.Popen(
                [self.programs / program, *arguments],
                env=self.env,
                cwd=cwd or self.folder,
                stdin=stdin,
                stdout=stdout or log,
                stderr=log,
            )
        self._started.append(process)
        return process

    def serve(self, port, program, *arguments):
        """Returns once it listens."""
        process = self.launch(program, *arguments, stdout=None)

        def listens():
            if process.poll() is not None:
                raise RuntimeError((self.folder / "errors.log").read_text()[-500:])
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", port))

        eventually(listens)
        return process

    def wait_until_quiet(self):
        """Until what was started here has finished starting."""
        pids = [process.pid for process in self.processes()]

        def is_quiet():
            before = cpu_s(*pids)
            time.sleep(0.1)
            return cpu_s(*pids) - before < 0.002

        with suppress(OSError):  # one of them has ended
            eventually(is_quiet)

    def wait_for_worker(self):
        """A broker starts its worker a little later, and those imports would take a core from a round."""
        eventually(lambda: any("worker" in command_of(process) for process in self.processes()))
        self.wait_until_quiet()

    def stand_in_for_claude(self):
        """A program of that name that does nothing but keep its arguments, which is all that setup needs."""
        program = self.extras / "claude"
        program.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > "$HOME/claude-arguments"\n')
        program.chmod(0o755)


def kill(pid):
    process = psutil.Process(pid)
    process.kill()
    eventually(lambda: is_gone(process))


def memory_mib(*pids):
    return sum(psutil.Process(pid).memory_info().rss for pid in pids) / MIB


def cpu_s(*pids):
    """From the kernel's clock for each process, as clock_getcpuclockid(3) names it. /proc counts in 10 ms."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def wakeups(pid):
    threads = (psutil.Process(int(task.name)) for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(thread.num_ctx_switches().voluntary for thread in threads)
