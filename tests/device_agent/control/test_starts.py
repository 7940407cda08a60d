import asyncio
import subprocess
from pathlib import Path

import pytest

from device_agent.chats.tracing import Tracer
from device_agent.control.starts import FORK_PROMPT, Plan
from device_agent.errors import PeerhailError
from device_agent.model import Access, Level
from device_agent.rules.caller import PERSON, Caller
from tests.support.agents import refused
from tests.support.waiting import soon

ON_A_BRANCH = Plan(text="go", branch="trunk")


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
async def me(desk):
    """A chat in a repository."""
    git(desk.project, "init", "-b", "trunk")
    git(desk.project, "commit", "--allow-empty", "-m", "first")
    return desk.puppet.add("me")


def made(desk):
    """How many worktrees and branches there are beside the project's own."""
    folders = [one for one in desk.project.glob(".peerhail-worktrees/*") if one.is_dir()]
    return len(folders), len(git(desk.project, "branch").splitlines()) - 1


def fail_starts(desk, before=lambda launch: None):
    async def start(launch):
        before(launch)
        raise PeerhailError("harness_failed", "It did not start.")

    desk.puppet.start = start


async def test_branches_changed_files_and_worktrees(desk, me, tmp_path):
    (desk.project / "new file.txt").write_text("x")
    child = await desk.do.start(me, ON_A_BRANCH)
    listed = {chat.id: chat for chat in (await desk.do.chats(PERSON, project="desk-project")).chats}
    assert (listed[me.chat].branch, listed[me.chat].uncommitted_files) == ("trunk", ["new file.txt"])
    assert (listed[child.id].parent, listed[child.id].uncommitted_count) == (me.chat, 0)
    assert (await desk.do.read(PERSON, f"branch:{child.branch}")).chat.id == child.id
    assert (await desk.do.start(me, Plan(text="go", folder=child.checkout))).branch == child.branch
    with refused("not_found"):
        await desk.do.start(Caller(child.id), Plan(text="go", folder=str(tmp_path)))


@pytest.mark.parametrize("branch", ["missing", "--orphan", "trunk..trunk"])
async def test_the_person_is_not_asked_about_a_branch_that_does_not_exist(desk, me, branch):
    asked = []
    desk.agent.approvals.arrived.listen(asked.append)
    with refused("not_found", "no branch"):
        await desk.do.start(me, Plan(text="go", branch=branch))
    assert not asked


async def test_a_failed_start_leaves_no_worktree_or_branch(desk, me):
    fail_starts(desk)
    with refused("harness_failed"):
        await desk.do.start(me, ON_A_BRANCH)
    assert made(desk) == (0, 0)


async def test_a_checkout_that_fails_leaves_no_worktree_or_branch(desk, me):
    (hook := desk.project / ".git/hooks/post-checkout").parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho the hook says no >&2\nexit 1\n")
    hook.chmod(0o755)
    with refused("git", "the hook says no"):
        await desk.do.start(me, ON_A_BRANCH)
    assert made(desk) == (0, 0)


@pytest.mark.parametrize(("left", "kept"), [("a file", (1, 1)), ("a commit", (0, 1)), ("a chat", (1, 1))])
async def test_a_failed_start_keeps_what_holds_work(desk, me, left, kept):
    leave = {
        "a file": lambda launch: Path(launch.folder, "notes").write_text("x"),
        "a commit": lambda launch: git(launch.folder, "commit", "--allow-empty", "-m", "work"),
        "a chat": lambda launch: desk.puppet.add("half started", folder=launch.folder),
    }
    fail_starts(desk, leave[left])
    with refused("harness_failed"):
        await desk.do.start(me, ON_A_BRANCH)
    assert made(desk) == kept


async def test_an_interrupted_start_leaves_no_worktree_without_its_chat(desk, me):
    starting, start = asyncio.create_task(desk.do.start(me, ON_A_BRANCH)), desk.puppet.start

    async def interrupted(launch):
        starting.cancel()
        return await start(launch)

    desk.puppet.start = interrupted
    (launch,) = (await soon(lambda: desk.puppet.launches)).values()
    assert Path(launch.folder).is_dir() and made(desk) == (1, 1)


async def test_a_chat_cannot_start_one_in_a_private_worktree(desk, me):
    folder = (await desk.do.start(me, ON_A_BRANCH)).checkout
    await desk.agent.parts[Tracer].add_private(folder)
    with refused("not_found"):
        await desk.do.start(me, Plan(text="go", folder=folder))


async def test_a_chat_that_became_private_while_it_asked_starts_a_private_one(desk):
    desk.approving = False
    starting = asyncio.create_task(desk.do.start(desk.puppet.add("me"), Plan(text="go")))
    approval = await desk.asked()
    await desk.do.update(PERSON, "me", private=True)
    await desk.answer(approval)
    assert (await starting).private


async def test_a_private_chats_proposal_starts_a_private_orchestrator(desk):
    me = desk.puppet.add("me")
    await desk.do.update(PERSON, "me", private=True)
    assert (
        await desk.do.start_proposal(PERSON, (await desk.do.propose(me, "the merger")).id, None, None, None)
    ).private


async def test_a_title_that_is_cut_from_the_first_message_holds_no_part_of_a_secret(desk):
    text = "Deploy the service to production with the key sk-ant-api03-abcdefghijklmnopqrstuvwx"
    assert "sk-ant" not in (await desk.do.start(PERSON, Plan(text=text, folder=str(desk.project)))).title


async def test_a_fork_keeps_its_sources_level_and_harness_and_is_named_after_it(desk):
    desk.puppet.add("planner", Access(Level.WORKSPACE_WRITE))
    fork = await desk.do.fork(PERSON, "planner", Plan(text=FORK_PROMPT, skips_prompts=True))
    assert (fork.title, fork.access) == ("Fork of planner", Level.WORKSPACE_WRITE)
    with refused("unsupported"):
        await desk.do.fork(PERSON, "planner", Plan(text="go", harness="codex"))
