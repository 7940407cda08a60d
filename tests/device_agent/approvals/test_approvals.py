import asyncio

from device_agent.chats.directory import Directory
from device_agent.control.starts import Plan
from device_agent.messages.admission import Policy
from device_agent.model import State, Status
from device_agent.rules import limits
from device_agent.rules.caller import PERSON, Caller
from device_agent.rules.grants import Grants
from tests.support.agents import refused
from tests.support.waiting import soon


async def test_an_approval_is_for_one_text_once(desk):
    desk.approving = False
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    first, second = (asyncio.create_task(desk.do.send(me, "you", text)) for text in ("first", "second"))
    await soon(lambda: len(desk.agent.pending.all()) == 2)
    one, two = desk.agent.pending.all()
    assert (one.action, one.chat, one.target, one.text) == ("message", "me", "you@desk", "first")
    assert (one.expires_at - one.asked_at).total_seconds() == 15 * 60
    await desk.answer(one)
    with refused("not_found"):
        await desk.answer(one)
    await first
    await desk.answer(two, yes=False)
    with refused("not_approved"):
        await second
    assert "> first" in desk.puppet.seen_by(you) and "second" not in desk.puppet.seen_by(you)
    assert [row.refusal for row in desk.agent.activity.latest(5)] == [None, "not_approved"]


async def test_a_request_that_lapses_does_nothing_whatever_the_action(desk, monkeypatch):
    monkeypatch.setattr(limits, "APPROVAL_S", 0.01)
    desk.approving = False
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    desk.puppet.prompt(you)
    before = dict(desk.puppet.chats), await desk.do.chats(PERSON)
    do, plan = desk.do, Plan(text="go")
    for act in (
        do.send(me, "you", "hi"),
        do.stop(me, "you"),
        do.start(me, plan),
        do.fork(me, None, plan),
        do.update(me, "you", pinned=True),
    ):
        with refused("not_approved", "lapsed"):
            await act
    assert (desk.puppet.chats, await desk.do.chats(PERSON)) == before
    assert not desk.agent.pending.all() and not desk.puppet.seen_by(you)


async def test_an_approval_stays_with_the_chat_that_was_shown(desk):
    desk.approving = False
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    sending = asyncio.create_task(desk.do.send(me, "you", "hi"))
    approval = await desk.asked()
    desk.puppet.change(you, title="renamed")
    impostor = desk.puppet.add("you")
    await desk.answer(approval)
    await sending
    assert desk.puppet.seen_by(you) and not desk.puppet.seen_by(impostor)


async def test_a_chats_own_prompt_counts_only_where_a_person_answers_it(desk):
    async def yes(approval):
        return True

    desk.approving = False
    trusted, automatic = desk.puppet.add("trusted", prompts_person=True), desk.puppet.add("automatic")
    assert (await desk.do.send(Caller(trusted.chat, yes), "automatic", "hi")).state is State.DELIVERED
    sending = asyncio.create_task(desk.do.send(Caller(automatic.chat, yes), "trusted", "hi"))
    await desk.answer(await desk.asked(), yes=False)
    with refused("not_approved"):
        await sending


async def grant(station, sender, to, count, duration_s):
    ends = [await station.agent.parts[Directory].resolve(PERSON, address) for address in (sender, to)]
    return station.agent.parts[Grants].give(*ends, count, duration_s)


async def test_a_grant_is_for_at_most_50_messages_and_8_hours(desk):
    desk.puppet.add("me"), desk.puppet.add("you")
    await grant(desk, "me", "you", 50, 8 * 3600)
    for count, duration_s in ((51, 60), (1, 8 * 3600 + 1)):
        with refused("too_long"):
            await grant(desk, "me", "you", count, duration_s)


async def test_a_grant_covers_its_two_chats_its_count_and_its_time_and_nothing_else(desk, far, monkeypatch):
    monkeypatch.setattr(limits, "APPROVAL_S", 0.01)
    desk.approving = False
    me, other = desk.puppet.add("me"), desk.puppet.add("other")
    far.puppet.add("you")
    await grant(desk, "me", "you", 2, 60)
    await desk.restart()
    for sender, to in ((me, "other"), (other, "you")):
        with refused("not_approved"):
            await desk.do.send(sender, to, "hi")
    for _ in range(2):
        await desk.do.send(me, "you", "hi")
    with refused("not_approved"):
        await desk.do.send(me, "you", "hi")
    await grant(desk, "me", "you", 50, 60)
    for _ in range(4):
        await desk.do.send(me, "you", "hi")
    with refused("rate_limited"):
        await desk.do.send(me, "you", "hi")
    desk.puppet.finish(me)
    desk.skipped_s = 60
    with refused("not_approved"):
        await desk.do.send(me, "you", "hi")


async def test_held_mail_keeps_its_order_and_its_sender_sees_how_it_ends(desk, laptop):
    """Promise 2."""
    you = laptop.puppet.add("you")
    laptop.agent.admission.policies[desk.id] = Policy("hold")
    reports = [await desk.do.send(PERSON, "you", text) for text in ("one", "two", "three")]
    assert {report.state for report in reports} == {State.HELD}
    await laptop.restart()
    one, two, three = laptop.agent.pending.all()
    await laptop.answer(three)
    await laptop.do.send(PERSON, "you", "local mail is not held up")
    assert "three" not in laptop.puppet.seen_by(you)
    await laptop.answer(two, yes=False)
    await laptop.answer(one)
    assert [(await desk.ended(report)).state for report in reports] == ["delivered", "refused", "delivered"]
    quoted = [line for line in laptop.puppet.seen_by(you).splitlines() if line.startswith(">")]
    assert quoted == ["> local mail is not held up", "> one", "> three"]


async def test_a_device_can_refuse_anothers_mail_also_what_already_waits(desk, laptop):
    you = laptop.puppet.add("you", status=Status.CLOSED, room=0)
    waiting = await desk.do.send(PERSON, "you", "early")
    laptop.agent.admission.policies[desk.id] = Policy("refuse")
    assert (await desk.do.send(PERSON, "you", "late")).state is State.REFUSED
    laptop.puppet.change(you, room=1, status=Status.IDLE)
    assert (await desk.ended(waiting)).state is State.REFUSED
