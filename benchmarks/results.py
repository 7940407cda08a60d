"""The results file: each scenario's latest outcome, with the machine and versions that it came from."""

import json
import platform
import re
import shutil
import subprocess
from datetime import date
from pathlib import Path

import psutil

from benchmarks import tools

PATH = tools.FOLDER / "results.json"


def load(path):
    return json.loads(path.read_text()) if path.exists() else {}


def merge(path, name, outcome):
    """A scenario is replaced whole, so that no ratio mixes two runs."""
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(load(path) | {name: outcome}, indent=1))
    draft.replace(path)


def _output(*command):
    return subprocess.run(
        command, cwd=tools.CHECKOUT, capture_output=True, text=True, timeout=30
    ).stdout.strip()


def file_system(folder):
    return _output("findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", folder)


def setting(*, peers):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    redis = shutil.which("redis-server") or shutil.which("valkey-server")
    versions = {
        "peerhail": _output("git", "describe", "--always", "--dirty"),
        "Python": platform.python_version(),
        "Redis": re.search(r"v=(\S+)", _output(redis, "--version"))[1],
    }
    if peers:
        versions |= tools.PINNED
        for name, package in (("NATS", "nats-server"), ("Mosquitto", "mosquitto")):
            versions[name] = (tools.UNPACKED / f"{package}.version").read_text().partition("-")[0]
    hardware = (
        f"{psutil.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {file_system(tools.FOLDER)}, "
        f"Linux {platform.release().partition('-')[0]}"
    )
    return {"date": date.today().isoformat(), "hardware": hardware, "versions": versions}
