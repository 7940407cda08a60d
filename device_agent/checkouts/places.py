"""Where a folder is: its checkout, repository and branch, by git's word. It blocks.

Git's answers are kept for as long as the files that they rest on stay the same. Those files are never read.
"""

import os
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

from device_agent.checkouts.folders import identity, on_disk
from device_agent.checkouts.git import git
from device_agent.errors import PeerhailError
from device_agent.text import legible

_ANSWERS_KEPT = 2048

_Version = tuple[int, int, int] | None


class Place(Struct, frozen=True, dict=True):
    folder: Path
    checkout: Path | None = None
    repository: Path | None = None  # the project's own folder, which all its worktrees share
    branch: str | None = None
    store: Path | None = None  # where git keeps what the worktrees share
    # Work here is also work in these: a worktree's is work in its project.
    within: tuple[str, ...] = ()
    identities: tuple[int, ...] = ()  # of those, and of every folder above them
    certain: bool = True  # False when the folder is gone, or git could not say whose it is

    @cached_property
    def shown(self) -> str:
        return legible(str(self.checkout or self.folder))

    @cached_property
    def project(self) -> str:
        folder = self.repository or self.folder
        return legible(folder.name.removesuffix(".git") or folder.name)


class _Layout(Struct, frozen=True):
    checkout: Path | None
    repository: Path
    own: Path  # git's folder for this checkout
    store: Path


def _version(file: Path) -> _Version:
    try:
        found = file.stat()
    except OSError, ValueError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns


def _top(folder: Path) -> tuple[Path, _Version] | None:
    """The nearest folder that git would look into."""
    for one in (folder, *folder.parents):
        marker = one / ".git"
        if os.path.isfile(marker):
            return one, _version(marker)
        if os.path.exists(marker / "HEAD"):
            return one, _version(marker / "config")
    return None


def _ask(folder: Path, *arguments: str) -> str:
    return git(folder, *arguments, any_owner=True).removesuffix("\n")


def _store(top: Path) -> Path:
    return (top / _ask(top, "rev-parse", "--git-common-dir")).resolve()


@lru_cache(_ANSWERS_KEPT)
def _layout(top: Path, version: _Version) -> _Layout:
    has_files, _, own_path = _ask(top, "rev-parse", "--is-inside-work-tree", "--absolute-git-dir").partition(
        "\n"
    )
    checkout, own = top if has_files == "true" else None, Path(own_path).resolve()
    store = own if own == top / ".git" else _store(top)
    return _Layout(checkout, top if own == store else _repository(store), own, store)


def _repository(store: Path) -> Path:
    """Of a linked worktree. One that is bare, and that no folder around it leads to, is its own."""
    with suppress(PeerhailError):
        if store.name == ".git" or (os.path.isfile(store.parent / ".git") and _store(store.parent) == store):
            return store.parent
        return (store / _ask(store, "config", "core.worktree")).resolve()  # a submodule's
    return store


@lru_cache(_ANSWERS_KEPT)
def _branch(checkout: Path, versions: tuple[_Version, ...]) -> str | None:
    return legible(_ask(checkout, "branch", "--show-current")) or None


def locate(folder: str) -> Place:
    named = on_disk(folder)
    try:
        real = Path(os.path.realpath(named))
    except ValueError:  # no name of a folder at all
        return Place(named, certain=False)
    certain, layout, branch = named.is_absolute() and os.path.isdir(real), None, None
    if top := _top(real):
        try:
            layout = _layout(*top)
            if layout.checkout:
                heads = layout.own / "HEAD", layout.own / "reftable" / "tables.list"
                branch = _branch(layout.checkout, tuple(map(_version, heads)))
        except PeerhailError:
            certain = False
    within = dict.fromkeys([Path(os.path.normpath(named)), real, *_counterparts(real)])
    around = dict.fromkeys(above for path in within for above in (path, *path.parents))
    return Place(
        real,
        layout.checkout if layout else None,
        layout.repository if layout else None,
        branch,
        layout.store if layout else None,
        tuple(legible(str(path)) for path in within),
        tuple(dict.fromkeys(filter(None, map(identity, around)))),
        certain,
    )


def _counterparts(folder: Path) -> list[Path]:
    """For each worktree around the folder, the same folder in the worktree's project."""
    found, below = [], folder
    while top := _top(below):
        with suppress(PeerhailError):
            if (layout := _layout(*top)).repository != top[0]:
                found += [layout.repository / folder.relative_to(top[0]), layout.store]
        if top[0] == (below := top[0].parent):
            break
    return found
