"""Checkouts as people really have them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from device_agent.checkouts.folders import identity
from device_agent.checkouts.places import locate
from device_agent.text import legible
from tests.support.git import git, repository, worktree

NEW_GIT = Path(__file__).parents[3] / ".tools/newgit/bin"


def seen(folder):
    place = locate(str(folder))
    assert place.certain
    return place.project, place.branch


def test_a_checkout_a_folder_in_it_and_a_worktree(tmp_path):
    shop = repository(tmp_path / "shop")
    (shop / "src").mkdir()
    assert seen(shop) == seen(shop / "src") == ("shop", "trunk")
    assert seen(worktree(shop, tmp_path / "fix")) == ("shop", "fix")
    git(shop, "switch", "-c", "next")
    assert seen(shop) == ("shop", "next")
    git(shop, "switch", "--detach")
    assert seen(shop) == ("shop", None)


def test_the_worktrees_of_a_bare_repository(tmp_path):
    source, shop = repository(tmp_path / "source"), tmp_path / "shop"
    git(tmp_path, "clone", "--bare", source, shop / ".bare")
    (shop / ".git").write_text("gitdir: ./.bare\n")
    assert seen(worktree(shop, shop / "main")) == ("shop", "main")
    assert seen(shop) == ("shop", None)
    git(tmp_path, "clone", "--bare", source, "till.git")
    assert seen(worktree(tmp_path / "till.git", tmp_path / "fix")) == ("till", "fix")


def test_a_submodule_and_a_repository_that_is_kept_elsewhere(tmp_path):
    shop = repository(tmp_path / "shop", "--separate-git-dir", tmp_path / "vault")
    assert seen(shop) == ("shop", "trunk")
    git(shop, "submodule", "add", repository(tmp_path / "source"), "parts")
    assert seen(shop / "parts") == ("parts", "trunk")
    assert seen(worktree(shop / "parts", tmp_path / "fix")) == ("parts", "fix")


def test_a_reftable_repository(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{NEW_GIT}:{os.environ['PATH']}")
    try:
        shop = repository(tmp_path / "shop", "--ref-format=reftable")
    except subprocess.CalledProcessError:
        assert os.environ.get("CI") != "true"
        pytest.skip("Reftable needs git 2.45 or later.")
    assert seen(shop) == ("shop", "trunk")
    git(shop, "switch", "-c", "next")
    assert seen(shop) == ("shop", "next")


def test_the_agents_own_git_variables_do_not_mislead(tmp_path, monkeypatch):
    shop, other = repository(tmp_path / "shop"), repository(tmp_path / "other")
    git(other, "switch", "-c", "elsewhere")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    assert seen(shop) == ("shop", "trunk")


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_something_else_named_git_is_no_repository(tmp_path, make):
    make(tmp_path / ".git")
    assert seen(tmp_path) == (tmp_path.name, None)


def test_what_cannot_be_placed_is_not_certain(tmp_path):
    shop = repository(tmp_path / "shop")
    fix = worktree(shop, tmp_path / "fix")
    shutil.rmtree(shop)
    assert not any(locate(folder).certain for folder in (str(fix), str(shop), "relative", "/a\0b"))


def test_a_folder_whose_name_is_not_utf_8_is_found_by_what_json_leaves_of_it(tmp_path):
    folder = repository(tmp_path / os.fsdecode(b"caf\xe9"))
    assert seen(legible(str(folder))) == ("caf\ufffd", "trunk")


def test_a_folder_keeps_its_identity_and_its_successor_gets_another(tmp_path):
    (tmp_path / "one").mkdir()
    before = identity(tmp_path / "one")
    assert identity((tmp_path / "one").rename(tmp_path / "two")) == before
    shutil.rmtree(repository(tmp_path / "two"))
    (tmp_path / "three").mkdir()
    assert identity(tmp_path / "three") != before
