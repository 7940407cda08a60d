"""A pytest plugin that gives each parallel job a sandbox of its own, inside the first.

Jobs cannot share one: harnesses use fixed paths in /tmp, and tests look for commands among all processes.
"""

import shlex
import sys
from pathlib import Path

import pytest


def pytest_xdist_setupnodes(specs) -> None:
    for spec in specs:
        spec.python = shlex.join([sys.executable, "-m", "tests.rig", "--run", sys.executable])


def pytest_configure(config: pytest.Config) -> None:
    # A job's folder is named after one in the /tmp of the first sandbox, which the job does not see.
    if hasattr(config, "workerinput"):
        Path(config.option.basetemp).parent.mkdir(parents=True, exist_ok=True)
