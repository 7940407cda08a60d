import asyncio
import re

import pytest

from device_agent.control.starts import Plan
from device_agent.messages import sending
from device_agent.model import Status
from device_agent.rules import limits
from device_agent.rules.caller import PERSON, Caller
from device_agent.waiting import watch
from tests.support.agents import refused
from tests.support.waiting import soon


def outcomes(waited):
    return [(finding.outcome, finding.reply) for finding in waited.chats]


def busy(station, title):
    station.puppet.prompt(chat := station.puppet.add(title))
    return chat


async def test_any_and_all(desk, far):
    me, one, two = desk.puppet.add("me"), busy(far, "one"), busy(desk, "two")
    far.puppet.finish(one, "1")
    assert outcomes(await desk.do.wait(me, ["one", "two"])) == [("finished", "1"), ("pending", None)]
    assert (await desk.do.wait(me, ["one", "two"], all=True, timeout=0.05)).timed_out
    desk.puppet.change(two, status=Status.NEEDS_INPUT)
    assert outcomes(await desk.do.wait(me, ["one", "two"], all=True)) == [
        ("finished", "1"),
        ("needs-input", None),
    ]


async def test_a_wait_that_is_resumed_has_missed_no_turn(desk, far):
    me, you = desk.puppet.add("me"), busy(far, "you")
    assert (await desk.do.wait(me, ["you"], timeout=0)).timed_out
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
    assert (await desk.do.wait(me, ["you"], timeout=0.02)).timed_out
    sending.cancel()


async def test_a_remote_wait_outlasts_its_lease_and_a_restart_of_the_other_device(desk, laptop, monkeypatch):
    monkeypatch.setattr(watch, "LEASE_S", 0.05)
    you = busy(laptop, "you")
    waiting = asyncio.create_task(desk.do.wait(PERSON, ["you"]))
    await soon(lambda: "Waited for Reply" in [row.name for row in laptop.agent.activity.latest(9)])
    await laptop.restart()
    laptop.puppet.finish(you, "at last")
    assert outcomes(await waiting) == [("finished", "at last")]


async def test_a_wait_for_a_device_that_is_offline_fails_at_once_unless_it_is_for_a_reply(desk, laptop):
    me, _, device = desk.puppet.add("me"), busy(laptop, "you"), laptop.id
    await soon(lambda: desk.agent.peer_cache.all(device))
    await laptop.stop()
    await soon(lambda: desk.agent.link.last_seen(device).presence == "offline")
    with refused("device_offline"):
        await desk.do.wait(me, ["you"], timeout=30)
    await desk.do.send(me, "you", "question")
    assert (await desk.do.wait(me, ["you"], timeout=0.05)).timed_out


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
    await desk.do.wait(PERSON, [grandchild.chat], timeout=0.02)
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


async def test_a_message_from_an_earlier_turn_does_not_answer_this_turns_wait(desk, far):
    me, you = busy(desk, "me"), far.puppet.add("you")
    await desk.ended(await desk.do.send(me, "you", "question"))
    far.puppet.finish(you, "old news")
    desk.puppet.finish(me)
    desk.puppet.prompt(me)
    far.puppet.prompt(you)
    assert outcomes(await desk.do.wait(me, ["you"], timeout=0.1)) == [("pending", None)]
    far.puppet.finish(you, "fresh")
    assert outcomes(await desk.do.wait(me, ["you"])) == [("finished", "fresh")]


async def test_a_wait_that_mail_cut_short_is_taken_up_in_the_next_turn(desk):
    me, you = desk.puppet.add("me", room=0, status=Status.BUSY), desk.puppet.add("you")
    await desk.do.send(me, "you", "question")
    desk.agent.sending.notify(me.chat, "news", 0)
    assert (await desk.do.wait(me, ["you"])).mail
    desk.puppet.finish(me)
    desk.puppet.finish(you, "the answer")
    desk.puppet.prompt(you)
    assert outcomes(await desk.do.wait(me, ["you"], timeout=1)) == [("finished", "the answer")]


async def test_the_reply_is_the_ended_turns_although_the_status_lags(desk):
    you = busy(desk, "you")
    desk.puppet.finish(you, "old")
    desk.puppet.prompt(you)
    waiting = asyncio.create_task(desk.do.wait(PERSON, ["you"]))
    await desk.do.wait(PERSON, ["you"], timeout=0.02)
    desk.agent.host.turn_ended(you.chat, "new")
    assert outcomes(await waiting) == [("finished", "new")]


async def test_a_chat_that_took_mail_has_not_finished_although_it_still_shows_idle(desk):
    you = busy(desk, "you")
    desk.puppet.finish(you, "old")
    desk.puppet.show = lambda id, parcel: None
    await desk.ended(await desk.do.send(PERSON, "you", "question"))
    assert (await desk.do.wait(PERSON, ["you"], timeout=0.05)).timed_out


async def test_an_interrupted_wait_does_not_swallow_a_notice(desk):
    me, one, _ = desk.puppet.add("me"), busy(desk, "one"), busy(desk, "two")
    await desk.do.tell_later(me, ["one"])
    waiting = asyncio.create_task(desk.do.wait(me, ["one", "two"], all=True))
    await desk.do.wait(PERSON, ["two"], timeout=0.02)
    desk.puppet.finish(one, "all green")
    await desk.do.wait(PERSON, ["two"], timeout=0.02)
    waiting.cancel()
    assert "> all green" in await soon(lambda: desk.puppet.seen_by(me))


async def test_what_a_wait_has_given_does_not_come_again_as_a_notice(desk):
    me = desk.puppet.add("me")
    child = Caller((await desk.do.start(me, Plan(text="go"))).id)
    await desk.do.send(me, child.chat, "and this")
    read = desk.puppet.read

    async def slow_read(chat, turns):
        await asyncio.sleep(0.02)
        return await read(chat, turns)

    desk.puppet.read = slow_read
    waiting = asyncio.create_task(desk.do.wait(me, [child.chat]))
    await desk.do.wait(PERSON, [child.chat], timeout=0.02)
    desk.puppet.finish(child, None)
    assert outcomes(await waiting) == [("finished", None)]
    assert (await desk.do.wait(me, [], timeout=0.1)).timed_out
    assert not desk.puppet.seen_by(me)


async def test_a_started_chat_reports_when_the_mail_that_it_still_had_comes_to_nothing(desk):
    me = desk.puppet.add("me")
    child = Caller((await desk.do.start(me, Plan(text="go"))).id)
    desk.puppet.change(child, room=0)
    sending = asyncio.create_task(desk.do.send(PERSON, child.chat, "never taken", ttl=0.2))
    await soon(lambda: desk.agent.handover.has_mail(child.chat))
    desk.puppet.finish(child, "all done")
    assert "> all done" in await soon(lambda: desk.puppet.seen_by(me))
    await sending


async def test_what_a_private_chat_starts_reports_to_it(desk):
    me = desk.puppet.add("me")
    await desk.do.update(PERSON, "me", private=True)
    child = await desk.do.start(me, Plan(text="go"))
    assert child.private
    desk.puppet.finish(Caller(child.id), "all done")
    assert "> all done" in await soon(lambda: desk.puppet.seen_by(me))


async def test_a_loop_of_notices_ends_at_the_hop_limit(desk):
    me, _ = desk.puppet.add("me"), desk.puppet.add("you")
    for count in range(1, limits.HOPS + 1):
        await desk.do.tell_later(me, ["you"])
        await soon(lambda count=count: len(desk.puppet.shown[me.chat]) == count)
        desk.puppet.finish(me)
    with refused("hop_limit"):
        await desk.do.tell_later(me, ["you"])


async def test_with_the_tools_off_no_notice_brings_another_chats_words(desk, far):
    me, you = desk.puppet.add("me"), busy(far, "you")
    await desk.do.tell_later(me, ["you"])
    desk.configure("[thread_tools]\nenabled = false\n")
    far.puppet.finish(you, "all green")
    assert "all green" not in await soon(lambda: desk.puppet.seen_by(me))


async def test_nothing_is_kept_for_good_of_old_waits_and_of_chats_that_are_gone(desk):
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    await desk.do.send(me, "you", "question")
    desk.agent.host.forget(you.chat)
    desk.skipped_s = 40 * 86400
    desk.agent.tidy()
    assert not desk.agent.database.rows("SELECT * FROM records WHERE key LIKE ?", f"%{you.chat}%")


async def test_a_wait_for_a_reply_that_is_no_longer_kept_says_so(desk, far):
    you = far.puppet.add("you")
    old = await desk.ended(await desk.do.send(PERSON, "you", "question"))
    far.puppet.finish(you, "the answer")
    report = await desk.do.await_reply(PERSON, old.id)
    assert (report.timed_out, report.code, report.reply) == (False, None, "the answer")
    await desk.ended(await desk.do.send(PERSON, "you", "a later one"))
    far.skipped_s = 8 * 86400
    far.agent.tidy()
    with refused("not_found", "no longer kept"):
        await desk.do.await_reply(PERSON, old.id, timeout=30)


async def all_told(station, chat):
    """The replies in the notices that the chat has had, once it awaits no more."""
    await soon(lambda: not station.agent.database.rows("SELECT 1 FROM records WHERE kind = 'follow'"))
    await soon(lambda: not station.agent.inbox.waiting(chat.chat, 1))
    return sorted(re.findall(r"^> (.*)", station.puppet.seen_by(chat), re.MULTILINE))


async def test_each_message_that_asked_for_a_notice_gets_its_own_reply(desk, far, monkeypatch):
    monkeypatch.setattr(sending, "SETTLE_S", 0.01)
    me, you = desk.puppet.add("me"), far.puppet.add("you")
    await desk.ended(await desk.do.send(me, "you", "one", notify=True))
    far.puppet.change(you, room=0)
    second = await desk.do.send(me, "you", "two", notify=True)
    await desk.restart()
    far.puppet.finish(you, "to one")
    far.puppet.change(you, room=1)
    await desk.ended(second)
    far.puppet.finish(you, "to two")
    assert await all_told(desk, me) == ["to one", "to two"]


@pytest.mark.parametrize("waits", [False, True])
async def test_a_turn_that_took_two_messages_is_told_of_once(desk, far, waits):
    me, you = desk.puppet.add("me"), far.puppet.add("you")
    for text in ("one", "two"):
        await desk.ended(await desk.do.send(me, "you", text, notify=True))
    if waits:
        waiting = asyncio.create_task(desk.do.wait(me, ["you"]))
        await soon(lambda: desk.agent.follows._watched)
    far.puppet.finish(you, "to both")
    if waits:
        assert outcomes(await waiting) == [("finished", "to both")]
    assert await all_told(desk, me) == ([] if waits else ["to both"])


async def test_asking_to_be_told_of_a_started_chat_does_not_cost_the_report_of_its_work(desk):
    me = desk.puppet.add("me")
    child = Caller((await desk.do.start(me, Plan(text="go"))).id)
    await desk.do.tell_later(me, [child.chat])
    desk.puppet.change(child, status=Status.NEEDS_INPUT)
    assert "needs input" in await soon(lambda: desk.puppet.seen_by(me))
    desk.puppet.finish(child, "all done")
    assert await all_told(desk, me) == ["all done"]
