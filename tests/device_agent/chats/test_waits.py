import asyncio

from device_agent.chats import watch
from device_agent.chats.caller import PERSON, Caller
from device_agent.chats.starts import Plan
from device_agent.model import Status
from tests.support.agents import refused
from tests.support.waiting import soon


def outcomes(waited):
    return [(finding.outcome, finding.reply) for finding in waited.findings]


def busy(station, title):
    station.puppet.prompt(chat := station.puppet.add(title))
    return chat


async def test_any_and_all(desk, far):
    me, one, two = desk.puppet.add("me"), busy(far, "one"), busy(desk, "two")
    far.puppet.finish(one, "1")
    assert outcomes(await desk.do.wait(me, ["one", "two"])) == [("finished", "1"), ("pending", None)]
    assert (await desk.do.wait(me, ["one", "two"], all=True, timeout_s=0.05)).timed_out
    desk.puppet.change(two, status=Status.NEEDS_INPUT)
    assert outcomes(await desk.do.wait(me, ["one", "two"], all=True)) == [
        ("finished", "1"),
        ("needs-input", None),
    ]


async def test_a_wait_that_is_resumed_has_missed_no_turn(desk, far):
    me, you = desk.puppet.add("me"), busy(far, "you")
    assert (await desk.do.wait(me, ["you"], timeout_s=0)).timed_out
    far.puppet.finish(you, "in between")
    far.puppet.prompt(you)
    assert outcomes(await desk.do.wait(me, ["you"])) == [("finished", "in between")]


async def test_a_wait_after_a_send_gives_the_reply_of_the_turn_that_took_it(desk, far):
    me, you = desk.puppet.add("me"), far.puppet.add("you")
    await desk.do.send(me, "you", "question")
    far.puppet.finish(you, "the answer, with sk-ant-api03-abcdefghijklmnopqrstuvwx")
    far.puppet.prompt(you)
    far.puppet.finish(you, "something else")
    assert outcomes(await desk.do.wait(me, ["you"])) == [("finished", "the answer, with [secret masked]")]


async def test_a_wait_ends_early_for_mail_and_only_once_for_the_same_mail(desk):
    me, _ = desk.puppet.add("me", room=0, status=Status.BUSY), busy(desk, "you")
    waiting = asyncio.create_task(desk.do.wait(me, ["you"]))
    sending = asyncio.create_task(desk.do.send(PERSON, "me", "news"))
    assert (await waiting).mail
    assert (await desk.do.wait(me, ["you"], timeout_s=0.02)).timed_out
    sending.cancel()


async def test_a_remote_wait_outlasts_its_lease_and_a_restart_of_the_other_device(desk, laptop, monkeypatch):
    monkeypatch.setattr(watch, "LEASE_S", 0.05)
    you = busy(laptop, "you")
    waiting = asyncio.create_task(desk.do.wait(PERSON, ["you"]))
    await soon(lambda: laptop.agent.activity.latest(1))
    await laptop.restart()
    laptop.puppet.finish(you, "at last")
    assert outcomes(await waiting) == [("finished", "at last")]


async def test_a_chat_can_be_told_in_place_of_waiting_also_after_a_restart(desk, far):
    me, you = desk.puppet.add("me"), busy(far, "you")
    await desk.do.tell_later(me, ["you"])
    await desk.restart()
    far.puppet.finish(you, "all green")
    assert "> all green" in await soon(lambda: desk.puppet.seen_by(me))


async def test_a_started_chat_reports_only_when_the_work_that_it_handed_on_is_back(desk):
    me = desk.puppet.add("me")
    child = Caller((await desk.do.start(me, Plan(text="go"))).id)
    grandchild = Caller((await desk.do.start(child, Plan(text="go"))).id)
    desk.puppet.finish(child, "handed on")
    await desk.do.wait(PERSON, [grandchild.chat], timeout_s=0.02)
    desk.puppet.finish(grandchild, "part done")
    await soon(lambda: desk.puppet.seen_by(child))
    desk.puppet.finish(child, "all done")
    seen = await soon(lambda: desk.puppet.seen_by(me))
    assert "> all done" in seen and "handed on" not in seen


async def test_a_chat_cannot_act_on_itself(desk):
    me, do = desk.puppet.add("me"), desk.do
    for act in (
        do.read(me, "me"),
        do.send(me, "me", "hi"),
        do.wait(me, ["me"]),
        do.stop(me, "me"),
        do.tell_later(me, ["me"]),
    ):
        with refused("self"):
            await act
