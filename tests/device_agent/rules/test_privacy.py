"""Privacy is recorded, sticks, passes to copies, and wins in doubt."""

import asyncio
import random
import shutil
from contextlib import suppress
from functools import partial

import pytest
from msgspec import json

from device_agent.chats.directory import Directory
from device_agent.chats.tracing import Tracer
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Past
from device_agent.link.schema import FindChat, ReadChat, WaitForChat
from device_agent.mcp.mentions import Mentions
from device_agent.model import Status
from device_agent.rules.caller import PERSON, Caller
from tests.support.agents import refused
from tests.support.git import git, repository, worktree
from tests.support.waiting import soon


@pytest.fixture
async def secret(desk, tmp_path):
    folder = repository(tmp_path / "secret")
    await desk.agent.parts[Tracer].add_private(str(folder))
    return folder


async def is_private(station, chat):
    await station.agent.parts[Tracer].trace_now(chat.chat)
    await station.agent.registry.decided(chat.chat)
    found = station.agent.registry.require(chat.chat)
    assert not found.undecided
    return found.private


def copy_of(station, source, title="copy", **more):
    copy = station.puppet.add(title, **more)
    station.puppet.pasts[copy.chat] = Past(sources=frozenset({source.chat}))
    return copy


async def test_a_chat_stays_private_after_it_has_left_until_the_person_says_otherwise(desk, secret):
    chat, other = desk.puppet.add("moved", folder=str(secret)), desk.puppet.add("other", folder=str(secret))
    for one in (chat, other):
        desk.puppet.change(one, folder=str(desk.project))
    await desk.restart()
    assert await is_private(desk, chat) and await is_private(desk, other)
    assert not (await desk.do.update(PERSON, "moved", private=False)).private
    assert not await is_private(desk, chat)
    desk.puppet.change(chat, folder=str(secret))
    assert (await desk.do.update(PERSON, "moved", private=False)).private
    desk.agent.registry.privacy.remove_folder(str(secret))
    assert not (await is_private(desk, chat) or await is_private(desk, other))


async def test_a_folder_that_is_marked_later_hides_the_chats_of_its_removed_worktrees(desk, tmp_path):
    projects = [repository(tmp_path / name) for name in ("secret", "open")]
    trees = [worktree(project, tmp_path / f"{project.name}-fix") for project in projects]
    hidden, shown = (desk.puppet.add(tree.name, folder=str(tree), status=Status.CLOSED) for tree in trees)
    await soon(lambda: all(desk.agent.registry.privacy.trail(one.chat).folders for one in (hidden, shown)))
    for project, tree in zip(projects, trees, strict=True):
        git(project, "worktree", "remove", tree)
    await desk.restart()
    await desk.agent.parts[Tracer].add_private(str(projects[0]))
    assert await is_private(desk, hidden) and not await is_private(desk, shown)


async def test_a_private_folder_covers_its_counterpart_in_a_worktree(desk, tmp_path):
    project = repository(tmp_path / "shop", "--separate-git-dir", tmp_path / "vault")
    plain = repository(tmp_path / "plain")
    (plain / "books").mkdir()
    fix = worktree(plain, tmp_path / "fix")
    (fix / "books").mkdir()
    for folder in (project, plain / "books"):
        await desk.agent.parts[Tracer].add_private(str(folder))
    for folder in (fix / "books", repository(fix / "books/nested"), worktree(project, tmp_path / "apart")):
        assert await is_private(desk, desk.puppet.add("in", folder=str(folder)))
    assert not await is_private(desk, desk.puppet.add("beside", folder=str(fix)))


async def test_folders_are_compared_by_identity(desk, secret, tmp_path):
    """A disk that ignores case gives one folder two names, as a rename does."""
    renamed = secret.rename(tmp_path / "Secret")
    (tmp_path / "secrets").mkdir()
    assert await is_private(desk, desk.puppet.add("in", folder=str(renamed)))
    assert not await is_private(desk, desk.puppet.add("beside", folder=str(tmp_path / "secrets")))
    assert await desk.agent.parts[Tracer].private_name(str(renamed)) == str(secret)


async def test_an_unknown_folder_is_private_only_while_some_folder_is(desk, secret, tmp_path):
    chats = [desk.puppet.add("lost", folder=folder) for folder in (None, str(tmp_path / "gone"))]
    chats.append(copy_of(desk, Caller("never seen")))
    chats.append(desk.puppet.add("unreadable"))
    desk.puppet.pasts[chats[-1].chat] = Past(whole=False)
    assert [await is_private(desk, chat) for chat in chats] == [True] * 4
    desk.agent.registry.privacy.remove_folder(str(secret))
    assert [await is_private(desk, chat) for chat in chats] == [False] * 4


async def test_a_mark_passes_to_copies_of_any_age_and_never_back(desk):
    source = desk.puppet.add("source")
    early = copy_of(desk, source, "early")
    later = copy_of(desk, early, "later")
    await desk.do.update(PERSON, "early", private=True)
    assert [await is_private(desk, chat) for chat in (source, early, later)] == [False, True, True]
    await desk.do.update(PERSON, "early", private=False)
    await desk.restart()
    assert [await is_private(desk, chat) for chat in (source, early, later)] == [False, False, True]


async def test_what_a_chat_says_after_a_step_into_a_private_folder_reaches_no_waiter(desk, laptop, secret):
    chat = desk.puppet.add("you")
    sent = await laptop.ended(await laptop.do.send(PERSON, "you@desk", "question"))
    waiting = asyncio.create_task(laptop.do.await_reply(PERSON, sent.id))
    desk.puppet.pasts[chat.chat] = Past(frozenset({str(secret)}))
    desk.puppet.finish(chat, "from the private folder")
    with refused("not_found"):
        await waiting


async def test_mail_for_a_chat_that_is_being_traced_waits_and_is_not_refused(desk, secret):
    me, you = desk.puppet.add("me"), desk.puppet.add("you", room=0)
    sent = await desk.do.send(me, "you", "hello")
    (elsewhere := desk.project / "elsewhere").mkdir()
    desk.puppet.change(you, folder=str(elsewhere), room=4)
    assert desk.agent.registry.require(you.chat).undecided
    assert (await desk.ended(sent)).state == "delivered"


async def test_a_public_chat_names_no_private_file_or_starter(desk):
    (books := repository(desk.project) / "books").mkdir()
    (books / "salaries").touch(), (desk.project / "notes").touch()
    await desk.agent.parts[Tracer].add_private(str(books))
    starter, me = desk.puppet.add("starter"), desk.puppet.add("me")
    desk.agent.registry.note(desk.puppet.add("child").chat, parent=starter.chat)
    await desk.do.update(PERSON, "starter", private=True)
    (child,) = (await desk.do.chats(me)).chats
    assert (child.uncommitted_files, child.parent) == (["notes"], None)


async def test_a_mark_that_the_disk_loses_is_not_kept_in_memory(desk):
    chat = desk.puppet.add("you")
    await soon(lambda: desk.agent.registry.privacy.trail(chat.chat).folders)
    desk.agent.database.commit()
    desk.agent.registry.note(chat.chat, private=True)
    desk.agent.database.rollback(PeerhailError("storage", "full"))
    assert not await is_private(desk, chat)


async def test_every_read_from_another_device_leaves_a_row(desk, laptop):
    chat = desk.puppet.add("you")
    desk.puppet.prompt(chat), desk.puppet.finish(chat, "said")
    again = WaitForChat(chat.chat, None, 0, for_reply=False, again=True)
    for question in (again, again, FindChat("you"), ReadChat(chat.chat, 1)):
        await laptop.agent.parts[Directory].ask(PERSON, desk.id, question)
    rows = [row.name for row in desk.agent.activity.latest(9)]
    assert rows == [*["Waited for Reply"] * 2, "Chats Listed", "Chat Activity Read"]


class World:
    """Chats that move, fork and lose their folders, beside a plain account of which must be private."""

    def __init__(self, desk, root, seed):
        self.desk, self.root, self.dice = desk, root, random.Random(seed)
        self.projects = [repository(root / f"project-{number}") for number in range(3)]
        self.project_of = {project: project for project in self.projects}  # by folder that exists
        self.private = set()
        self.visited, self.sources, self.marked = {}, {}, set()
        self.names = (f"name-{number:03}" for number in range(1000))

    def must_hide(self, id):
        kin = self.sources.get(id)
        return id in self.marked or bool(self.visited[id] & self.private) or bool(kin and self.must_hide(kin))

    def any_chat(self):
        return Caller(self.dice.choice(sorted(self.visited)))

    def enter(self, chat, folder):
        self.visited.setdefault(chat.chat, set()).add(self.project_of[folder])
        self.desk.puppet.prompt(chat, f"asked of {chat.chat}")
        self.desk.puppet.finish(chat, f"said by {chat.chat}")

    def any_folder(self):
        return self.dice.choice(sorted(self.project_of))

    async def open(self, source=None):
        id, folder = f"chat-{next(self.names)}", self.any_folder()
        self.desk.puppet.pasts[id] = Past(sources=frozenset([source] if source else []))
        self.sources[id] = source
        self.enter(self.desk.puppet.add(f"title of {id}", id=id, folder=str(folder)), folder)

    async def fork(self):
        await self.open(self.any_chat().chat)

    async def move(self):
        self.desk.puppet.change(chat := self.any_chat(), folder=str(folder := self.any_folder()))
        self.enter(chat, folder)

    async def step_aside(self):
        """Only its transcript shows that it was there."""
        chat, folder, pasts = self.any_chat(), self.any_folder(), self.desk.puppet.pasts
        pasts[chat.chat] = Past(pasts[chat.chat].folders | {str(folder)}, pasts[chat.chat].sources)
        self.desk.puppet.change(chat, revision=self.dice.random())
        self.enter(chat, folder)

    async def add_worktree(self):
        project = self.dice.choice(self.projects)
        self.project_of[worktree(project, self.root / next(self.names))] = project

    async def remove_worktree(self):
        if trees := sorted(set(self.project_of) - set(self.projects)):
            del self.project_of[tree := self.dice.choice(trees)]
            shutil.rmtree(tree)

    async def mark_folder(self):
        self.private.add(project := self.dice.choice(self.projects[:2]))
        await self.desk.agent.parts[Tracer].add_private(str(project))

    async def mark_chat(self):
        self.marked.add(id := self.any_chat().chat)
        await self.desk.do.update(PERSON, id, private=True)

    async def restart(self):
        await self.desk.restart()

    async def step(self):
        rare = (self.mark_folder, self.mark_chat, self.restart)
        usual = (self.open, self.fork, self.move, self.step_aside, self.add_worktree, self.remove_worktree)
        await self.dice.choice([*rare, *usual, *usual])()


async def shown_to(station, caller, ids):
    """All that the routes tell this caller, but for its own words back."""
    seen = [await station.do.chats(caller, archived=True)]
    for id in ids:
        for route in (
            station.do.read(caller, f"{id}@desk"),
            station.do.wait(caller, [f"title of {id}@desk"], timeout=5),
            station.do.read(caller, f"title of {id}!@desk"),  # its error lists near matches
        ):
            try:
                seen.append(await route)
            except PeerhailError as error:
                seen.append(error.message.partition(". ")[2])
    return json.encode(seen).decode()


def has_forgotten(laptop, desk, ids):
    return {chat.id for chat in laptop.agent.peer_cache.all(desk.id)}.isdisjoint(ids)


@pytest.mark.parametrize("seed", range(6))
async def test_no_route_shows_a_private_chat(desk, laptop, tmp_path, seed):
    world = World(desk, tmp_path, seed)
    me = desk.puppet.add("me")
    await world.open()
    for _ in range(8):
        for _ in range(5):
            await world.step()
        await laptop.meets(desk)
        hidden = [id for id in world.visited if world.must_hide(id)]
        seen = await shown_to(desk, me, hidden) + repr(desk.agent.parts[Mentions].menu(me.chat))
        assert not [id for id in hidden if id in seen]
        await soon(partial(has_forgotten, laptop, desk, hidden))
        seen = await shown_to(laptop, PERSON, hidden)
        for id in hidden:
            for question in (ReadChat(id, 3), WaitForChat(id, None, 0, for_reply=True), FindChat(id)):
                with suppress(PeerhailError):
                    seen += repr(await laptop.agent.parts[Directory].ask(PERSON, desk.id, question))
            with refused("not_found"):
                await desk.do.send(me, id, "hello")
        assert not [id for id in hidden if id in seen]
    assert hidden
    # Hiding everything would pass so far.
    control = desk.puppet.add("control", folder=str(world.projects[2]))
    assert (await laptop.do.read(PERSON, f"{control.chat}@desk")).chat.title == "control"
