"""The switch, privacy and the archive, on the side roads that could pass them."""

import asyncio
import os
from types import SimpleNamespace

import pytest

from device_agent.control.starts import Plan
from device_agent.dispatch.dispatcher import Dispatcher, Request
from device_agent.harnesses.origin import Origin
from device_agent.harnesses.script import Arrival
from device_agent.model import Status
from device_agent.rules.caller import PERSON
from tests.support.agents import FULL, refused


def line_inside(station, chat):
    """A connection from a process that runs inside the chat."""

    async def identify(origin, meta):
        return chat.chat

    station.puppet.identify = identify
    closers = []
    line = type("Line", (), {"origin": Origin((os.getpid(), 1)), "on_close": staticmethod(closers.append)})()
    return SimpleNamespace(line=line, close=lambda: [close() for close in closers])


@pytest.mark.parametrize("action", ["send", "start"])
async def test_tools_switched_off_while_a_request_waits_stay_off(desk, laptop, action):
    me, you = desk.puppet.add("me"), laptop.puppet.add("you")
    desk.approving = False
    act = desk.do.send(me, "you", "hi") if action == "send" else desk.do.start(me, Plan(text="go"))
    acting = asyncio.create_task(act)
    approval = await desk.asked()
    desk.configure("[thread_tools]\nenabled = false\n")
    await desk.answer(approval)
    with refused("disabled"):
        await acting
    assert not (laptop.puppet.seen_by(you) or desk.puppet.launches)


@pytest.mark.parametrize("method", ["devices", "friends"])
async def test_a_chat_without_the_tools_learns_of_no_device_or_friend(desk, method):
    me = desk.puppet.add("me")
    line = line_inside(desk, me).line
    assert await desk.agent.parts[Dispatcher].answer(Request(method), line)
    desk.agent.registry.note(me.chat, tools=False)
    with refused("disabled"):
        await desk.agent.parts[Dispatcher].answer(Request(method), line)


async def test_a_private_chats_title_does_not_reach_another_devices_log(desk, laptop):
    me = desk.puppet.add("the merger")
    await desk.do.update(PERSON, "the merger", private=True)
    await desk.do.chats(me)
    assert [row.actor for row in laptop.agent.activity.latest(9)] == ["a private chat@desk"]


async def test_a_private_chat_can_update_itself(desk):
    me = desk.puppet.add("me")
    await desk.do.update(PERSON, "me", private=True)
    assert (await desk.do.update(me, None, title="mine")).title == "mine"


async def test_a_script_inside_a_chat_stays_private_when_it_runs_again(desk):
    me, arrival = desk.puppet.add("me"), Arrival(name="script", access=FULL)
    first = line_inside(desk, me)
    await desk.agent.adapters.attach(first.line, arrival, declared=False)
    await desk.do.update(PERSON, "script", private=True)
    first.close()
    listener = await desk.agent.adapters.attach(line_inside(desk, me).line, arrival, declared=False)
    assert desk.agent.registry.require(listener.chat.id).private


async def test_archiving_again_is_no_way_to_rename_an_archived_chat(desk):
    me, _ = desk.puppet.add("me"), desk.puppet.add("old", archived=True)
    with refused("archived"):
        await desk.do.update(me, "old", title="new", archived=True)


async def test_no_chat_starts_in_a_folder_that_is_relative_to_the_agent(desk):
    with refused("usage", "whole path"):
        await desk.do.start(PERSON, Plan(text="go", folder="."))


async def test_a_project_that_another_device_could_not_decode_is_refused_here(desk):
    with refused("too_long"):
        await desk.do.chats(PERSON, project="x" * 1001)


async def test_a_turns_end_that_the_disk_lost_does_not_leave_the_chat_at_its_limit(desk):
    me, you = desk.puppet.add("me", status=Status.BUSY), desk.puppet.add("you")
    for _ in range(3):
        desk.puppet.prompt(you)
        await desk.do.stop(me, "you")
    await desk.agent.database.durable()
    desk.puppet.finish(me)
    desk.agent.database.rollback(None)
    desk.puppet.prompt(me)
    desk.puppet.finish(me)
    await desk.do.stop(me, "you")
