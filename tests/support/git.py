"""Git repositories for tests."""

import os
import subprocess


def git(folder, *arguments):
    names = (
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "protocol.file.allow=always",
    )
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    command = ["git", *names, *map(str, arguments)]
    subprocess.run(command, cwd=folder, env=environ, check=True, capture_output=True)


def repository(folder, *options):
    """On the branch `trunk`, with one commit."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-b", "trunk", *options)
    git(folder, "commit", "--allow-empty", "-m", "Begin")
    return folder


def worktree(project, folder):
    """On a new branch, named as the folder is."""
    git(project, "worktree", "add", "-b", folder.name, folder)
    return folder
