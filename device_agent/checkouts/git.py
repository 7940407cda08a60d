"""Runs git. It blocks, so the agent calls it in a thread."""

import os
import subprocess
from pathlib import Path

from device_agent.errors import PeerhailError
from device_agent.text import legible

_GIT_S = 120
# The agent may have been started from a git hook, whose variables would lead git to that repository.
_OF_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


def git(folder: Path, *arguments: str, any_owner: bool = False) -> str:
    """`any_owner` is only for a command that runs nothing that the repository's own config could name."""
    options = ["--no-optional-locks", "-c", "core.fsmonitor=false", *("-c", "safe.directory=*") * any_owner]
    environ = {name: value for name, value in os.environ.items() if name not in _OF_A_REPOSITORY}
    try:
        done = subprocess.run(
            ["git", *options, *arguments],
            cwd=folder,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_S,
        )
    except subprocess.TimeoutExpired:
        problem = f"git {arguments[0]} did not end within {_GIT_S} s in {folder}."
    except OSError as error:
        problem = f"Cannot run git in {folder}: {error}."
    else:
        if not done.returncode:
            return os.fsdecode(done.stdout)
        problem = f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()[-500:]}"
    raise PeerhailError("git", legible(problem))
