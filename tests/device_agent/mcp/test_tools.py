import asyncio
import json
import re

import pytest
from mcp.shared.exceptions import MCPError

from device_agent.control.starts import Plan
from device_agent.errors import PeerhailError
from device_agent.model import Access, Level, Status
from device_agent.rules.caller import Caller
from device_agent.waiting.bookmarks import Bookmarks
from device_agent.waiting.waits import Waits
from tests.support.mcp_chats import text_of
from tests.support.waiting import soon

EVERYDAY = {
    *("list_chats", "read_chat", "send_message", "wait_for_chats", "stop_chat", "start_chat"),
    *("fork_chat", "update_chat", "propose_orchestra", "send_task"),
}


@pytest.mark.parametrize("name", [None, "script"])
async def test_instructions_and_schemas_stay_under_6000_characters(connect, name):
    async with connect(name=name) as chat:
        tools = [tool.model_dump(by_alias=True, exclude_none=True) for tool in (await chat.tools()).values()]
        assert len(tools) >= len(EVERYDAY)
        assert len(chat.client.instructions) + len(json.dumps(tools)) < 6000


async def test_hints_say_which_tools_only_read_and_which_destroy(desk, connect, mode):
    async with connect(desk.puppet.add("me"), mode=mode) as chat:
        tools = await chat.tools()
    assert tools.keys() == EVERYDAY
    hints = {name: tool.annotations for name, tool in tools.items()}
    assert {name for name in hints if hints[name].read_only_hint} == {
        "list_chats",
        "read_chat",
        "wait_for_chats",
    }
    assert {name for name in hints if hints[name].destructive_hint} == {"stop_chat", "update_chat"}
    assert hints["send_message"].destructive_hint is False
    assert all(tool.meta == {"anthropic/alwaysLoad": True} for tool in tools.values())


async def test_each_result_opens_with_its_activity_row(desk, connect):
    me, other = desk.puppet.add("me"), desk.puppet.add("other")
    calls = [
        ("list_chats", {}, "Chats Listed"),
        ("wait_for_chats", {"chats": ["other"]}, "Waited for Reply"),
        ("send_message", {"chat": "other", "text": "hello"}, "Message Sent"),
        ("read_chat", {"chat": "other"}, "Chat Activity Read"),
        ("stop_chat", {"chat": "other"}, "Chat Stopped"),
        ("start_chat", {"text": "run the tests", "access": "read-only", "model": "small"}, "Chat Started"),
        ("fork_chat", {"access": "read-only", "model": "small"}, "Chat Forked"),
        ("update_chat", {"chat": "other", "title": "renamed", "pinned": True}, "Chat Updated"),
        ("propose_orchestra", {"brief": "port it"}, "Orchestra Work Proposed"),
    ]
    async with connect(me) as chat:
        for tool, arguments, act in calls:
            assert (await chat.call(tool, **arguments)).startswith(f"{act}: ")
        assert (await chat.refused("send_task", friend="nobody", text="x")).startswith("Task Sent: NO")
    rows = [row.name for row in desk.agent.activity.latest(50) if row.chat == me.chat]
    assert rows == [*(act for _, _, act in calls), "Task Sent"]
    assert "> hello" in desk.puppet.seen_by(other) and desk.puppet.chats[other.chat].status is Status.IDLE
    started, forked = desk.puppet.launches.values()
    assert (started.access, started.model, forked.fork_of.id) == (Access(Level.READ_ONLY), "small", me.chat)
    assert desk.agent.registry.get(other.chat).title == "renamed"


async def test_a_list_shows_started_chats_under_their_starter(desk, connect):
    top = desk.puppet.add("top")
    child = await desk.do.start(top, Plan(text="child"))
    await desk.do.start(Caller(child.id), Plan(text="grandchild"))
    async with connect(desk.puppet.add("me")) as chat:
        rows = re.findall(r'^ *- "\w+"', await chat.call("list_chats"), re.MULTILINE)
    assert rows == ['- "top"', '  - "child"', '    - "grandchild"']


async def test_each_call_is_identified_by_its_own_meta(desk, connect, mode):
    """One Codex pipe can serve several chats."""
    desk.puppet.add("first", id="one"), desk.puppet.add("second", id="two")

    async def identify(origin, meta):
        return meta.get("threadId")

    async with connect(mode=mode) as chat:
        desk.puppet.identify = identify
        for id, seen in (("one", "second"), ("two", "first")):
            listing = text_of(await chat.client.call_tool("list_chats", {}, meta={"threadId": id}))
            assert re.findall(r'^- "(\w+)"', listing, re.MULTILINE) == [seen]


async def test_a_refusal_is_a_tool_error_with_its_code_and_what_to_do(desk, connect):
    me = desk.puppet.add("me", Access(Level.READ_ONLY))
    desk.puppet.add("wide")
    async with connect(me) as chat:
        refusal = await chat.refused("send_message", chat="wide", text="hello")
        assert "(access_ceiling)" in refusal and "Tell the person" in refusal
        assert "(too_long)" in await chat.refused("wait_for_chats", chats=["wide"], timeout=901)
        assert "(too_long)" in await chat.refused("send_message", chat="wide", text="x" * 4001)


async def test_a_send_that_ends_refused_is_a_tool_error(desk, connect):
    """Promise 3."""
    me, other = desk.puppet.add("me"), desk.puppet.add("other")
    desk.puppet.manual = True
    async with connect(me) as chat:
        sending = asyncio.create_task(chat.refused("send_message", chat="other", text="hello"))
        (parcel,) = await soon(lambda: desk.puppet.parcels)
        parcel.admit(Access(Level.FULL, skips_prompts=True))
        assert "(access_ceiling)" in await sending
    assert not desk.puppet.seen_by(other)


async def test_arguments_are_taken_as_models_write_them_and_bad_ones_are_named(desk, connect):
    me, _ = desk.puppet.add("me"), desk.puppet.add("other")
    async with connect(me) as chat:
        await chat.call("read_chat", chat="OTHER", turns="2")
        await chat.call("list_chats", device=None, archived=None)
        assert "`text`" in await chat.refused("send_message", chat="other")
        assert "takes: chat, text, notify" in await chat.refused("send_message", chat="other", message="x")
        with pytest.raises(MCPError, match="No tool"):
            await chat.client.call_tool("approve", {})


async def test_a_wait_for_all_outlasts_the_first_chat_and_reports_progress(desk, connect, mode):
    me, quick, slow = (desk.puppet.add(title) for title in ("me", "quick", "slow"))
    desk.puppet.prompt(quick), desk.puppet.prompt(slow)
    progress = []

    async def note(*report):
        progress.append(report)

    async with connect(me, mode=mode) as chat:
        arguments = {"chats": ["quick", "slow"], "all": True}
        waiting = asyncio.create_task(
            chat.client.call_tool("wait_for_chats", arguments, progress_callback=note)
        )
        await soon(lambda: len(desk.agent.parts[Bookmarks]._shelf) == 2)  # the wait knows where each stands
        desk.puppet.finish(quick, "first reply")
        await soon(lambda: progress)
        assert not waiting.done()
        desk.puppet.finish(slow, "second reply")
        assert re.findall("> (.*)", text_of(await waiting)) == ["first reply", "second reply"]


async def test_a_cancelled_call_ends_in_the_agent(desk, connect, mode):
    me, other = desk.puppet.add("me"), desk.puppet.add("other")
    desk.approving = False
    async with connect(me, mode=mode) as chat:
        sending = asyncio.create_task(chat.call("send_message", chat="other", text="hello"))
        await desk.asked()
        sending.cancel()
        await soon(lambda: not desk.agent.pending.all())
        waiting = asyncio.create_task(chat.call("wait_for_chats"))
        await soon(lambda: desk.agent.parts[Waits]._waiting[me.chat])
        waiting.cancel()
        await soon(lambda: not desk.agent.parts[Waits]._waiting[me.chat])
        assert "the time ran out" in await chat.call("wait_for_chats", timeout=0)
    assert not desk.puppet.seen_by(other)


async def test_a_lapsed_request_sends_nothing(desk, connect, monkeypatch):
    me, other = desk.puppet.add("me"), desk.puppet.add("other")
    desk.approving = False
    monkeypatch.setattr("device_agent.rules.limits.APPROVAL_S", 0.05)
    async with connect(me) as chat:
        refusal = await chat.refused("send_message", chat="other", text="hello")
    assert "(not_approved)" in refusal and "lapsed" in refusal
    assert not desk.puppet.seen_by(other) and not desk.agent.pending.all()


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("wait_for_chats", {"chats": ["other"]}), ("send_message", {"chat": "other", "text": "hello"})],
)
async def test_notify_returns_at_once_and_the_reply_comes_as_a_message(desk, connect, tool, arguments):
    me, other = desk.puppet.add("me"), desk.puppet.add("other")
    desk.puppet.prompt(other)
    async with connect(me) as chat:
        assert "You get a message" in await chat.call(tool, notify=True, **arguments)
    desk.puppet.finish(other, "all green")
    await soon(lambda: "all green" in desk.puppet.seen_by(me))


async def test_an_orchestrator_runs_several_roles_and_collects_the_slow_one(desk, connect):
    me = desk.puppet.add("me")
    desk.agent.registry.note(me.chat, orchestra=True)
    assignments = [{"role": "reviewer", "task": "look"}, {"role": "tester", "task": "test"}]
    async with connect(me) as chat:
        assert "reviewer" in (await chat.tools())["run_role"].description
        pending = await chat.call("run_role", assignments=assignments, timeout=0)
        agents = re.findall(r'Agent "([^"]+)"', pending)
        assert "0 of 2 ended" in pending and agents == list(desk.puppet.launches)
        desk.puppet.finish(Caller(agents[1]), "3 passed")
        assert "> 3 passed" in await chat.call("run_role", agents=agents[1:])


async def test_run_role_is_refused_to_any_other_chat(desk, connect):
    async with connect(desk.puppet.add("me")) as chat:
        assert "propose_orchestra" in await chat.refused(
            "run_role", assignments=[{"role": "tester", "task": "t"}]
        )


async def test_delegation_guidance_follows_its_switch(desk, connect):
    me = desk.puppet.add("me")
    async with connect(me) as chat:
        assert "Delegate" in chat.client.instructions
    desk.configure("[delegation]\nenabled = false")
    async with connect(me) as chat:
        assert "Delegate" not in chat.client.instructions and await chat.tools()


@pytest.mark.parametrize("off", ["for the device", "for the chat"])
async def test_with_the_tools_off_a_new_session_gets_nothing(desk, connect, mode, off):
    me = desk.puppet.add("me")
    if off == "for the device":
        desk.configure("[thread_tools]\nenabled = false")
    else:
        desk.agent.registry.note(me.chat, tools=False)
    async with connect(me, mode=mode) as chat:
        assert not chat.client.instructions and not await chat.tools()
        assert not (await chat.client.list_resources()).resources
        assert "(disabled)" in await chat.refused("list_chats")


async def test_a_closed_chat_is_said_to_be_closed(desk, connect):
    me = desk.puppet.add("me")
    desk.puppet.add("you", status=Status.CLOSED)
    async with connect(me) as chat:
        assert "takes messages only once the person resumes it" in await chat.call("list_chats")
        sent = await chat.call("send_message", chat="you", text="hello")
        assert "No reply comes until the person resumes" in sent and "returns its reply" not in sent


async def test_an_old_reply_is_not_called_its_reply(desk, connect):
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    desk.puppet.prompt(you), desk.puppet.finish(you, "Yes, it returns Promise<User>")
    async with connect(me) as chat:
        waited = await chat.call("wait_for_chats", chats=["you"])
    assert "An earlier reply:\n> Yes, it returns Promise<User>" in waited and "Its reply" not in waited


async def test_a_change_that_the_disk_loses_is_no_success(desk, connect, monkeypatch):
    me, note = desk.puppet.add("me"), desk.agent.registry.note

    def lost(*arguments, **changes):
        note(*arguments, **changes)
        desk.agent.database.rollback(PeerhailError("storage", "The disk is full."))

    monkeypatch.setattr(desk.agent.registry, "note", lost)
    async with connect(me) as chat:
        assert "(storage)" in await chat.refused("update_chat", title="new")
    assert desk.agent.registry.require(me.chat).title == "me"
