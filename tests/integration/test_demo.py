"""The examples, run as their readers would run them."""

import subprocess
import sys
from pathlib import Path

from tests.support.devices import is_gone

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, device, **variables):
    command = [sys.executable, EXAMPLES / name]
    done = subprocess.run(command, env=device.env | variables, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_shows_each_scene_and_leaves_nothing_behind(new_device):
    machine = new_device("machine")
    shown = run_example("demo.py", machine, TMPDIR=str(machine.folder))
    for scene in (
        "IS ANYONE THERE?",
        "[local_only]",
        "reconnecting",
        "offline",
        "READ THIS WHEN YOU ARE BACK",
    ):
        assert scene in shown
    assert not list(machine.folder.iterdir())
    assert all(map(is_gone, machine.processes()))


def test_the_python_example_gets_its_three_answers(solo):
    assert run_example("ask.py", solo).splitlines() == [
        "peer -> reep (delivered)",
        "hail -> liah (delivered)",
        "broker -> rekorb (delivered)",
    ]
