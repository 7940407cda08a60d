"""The programs that the deployment tests need, and the Compose file as docker-compose reads it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PATH = os.pathsep.join([str(BIN), str(ROOT / ".tools/deploy/bin"), os.environ["PATH"]])

# Caddy signs for such a name itself, so nothing asks a public authority.
PRIVATE_HOST = "peerhail.internal"


def need(program, remedy="tests/deploy/install fetches it"):
    if found := shutil.which(program, path=PATH):
        return found
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"{program} is not installed; {remedy}.")


def run(*command, home, env=None, stdin="", timeout=90):
    """With a throwaway home, and nothing of the user's environment."""
    return subprocess.run(
        command,
        env={"PATH": PATH, "HOME": str(home), **(env or {})},
        cwd=home,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def output(done):
    assert done.returncode == 0, f"{done.args} exited with {done.returncode}: {done.stdout}{done.stderr}"
    return done.stdout


class Project:
    """A copy of the deployment files, so that no test reads or writes a real .env."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.env_file = self.folder / ".env"
        shutil.copytree(ROOT / "deploy", self.folder / "deploy")
        shutil.copy(ROOT / "docker-compose.yml", self.folder)

    def make_env(self, *arguments):
        return run(self.folder / "deploy/make-env", *arguments, home=self.folder)

    @property
    def variables(self):
        return dict(line.split("=", 1) for line in self.env_file.read_text().splitlines())

    def config(self, *options):
        return run(need("docker-compose"), *options, "config", "--format", "json", home=self.folder)

    def services(self):
        """All of them, with the profile's."""
        return json.loads(output(self.config("--profile", "devices")))["services"]
