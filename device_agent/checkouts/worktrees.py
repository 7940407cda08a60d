"""Worktrees for started chats. Each is inside its project, so that it is trusted or private with it."""

import asyncio
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from device_agent.checkouts.git import git
from device_agent.checkouts.places import locate
from device_agent.errors import PeerhailError
from device_agent.model import new_id

_FOLDER = ".peerhail-worktrees"


class Worktree(Struct, frozen=True):
    """A new worktree, on a new branch."""

    checkout: Path  # the one that it is made from
    commit: str
    folder: Path

    @property
    def branch(self) -> str:
        return f"peerhail/{self.folder.name}"

    async def make(self) -> None:
        try:
            self.folder.parent.mkdir(exist_ok=True)
            (self.folder.parent / ".gitignore").write_text("*\n")
        except OSError as error:
            raise PeerhailError("git", f"Cannot make {self.folder.parent}: {error.strerror}.") from None
        await asyncio.to_thread(
            git, self.checkout, "worktree", "add", "-b", self.branch, str(self.folder), self.commit
        )

    async def discard(self) -> None:
        """Nothing is forced, so git keeps changed files, and a branch that has moved."""
        with suppress(PeerhailError):
            if self.folder.exists():
                await asyncio.to_thread(git, self.checkout, "worktree", "remove", str(self.folder))
            await asyncio.to_thread(
                git, self.checkout, "update-ref", "-d", f"refs/heads/{self.branch}", self.commit
            )


async def planned(folder: str, base: str) -> Worktree:
    """The worktree that would be made in this folder's project from the branch `base`."""
    place = await asyncio.to_thread(locate, folder)
    if not place.checkout or not place.repository:
        raise PeerhailError("not_found", f"{place.folder} is in no git repository, so it has no branches.")
    wanted = f"{base}^{{commit}}"
    commit = await asyncio.to_thread(
        git, place.checkout, "rev-parse", "--revs-only", "--end-of-options", wanted
    )
    if not commit.strip().isalnum():
        raise PeerhailError(
            "not_found", f"{place.project} has no branch named {base!r}. `git branch` lists them."
        )
    return Worktree(place.checkout, commit.strip(), place.repository / _FOLDER / new_id(8))
