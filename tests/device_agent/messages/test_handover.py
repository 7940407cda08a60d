"""Promises 1, 2 and 3, between the inbox and a chat."""

import asyncio

import pytest

from device_agent.messages import handover, sending
from device_agent.model import State, Status, Why
from device_agent.rules.caller import PERSON
from tests.support.waiting import soon


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(sending, "SETTLE_S", 0.01)


async def handed(desk, far):
    far.puppet.manual = True
    you = far.puppet.add("you")
    report = await desk.do.send(PERSON, "you", "hello")
    await soon(lambda: far.puppet.parcels and desk.sent(report).state is State.RECEIVED)
    far.puppet.manual = False
    return you, report, far.puppet.parcels[0]


async def test_what_the_harness_has_but_the_model_has_not_is_not_delivered(desk, far):
    you, report, parcel = await handed(desk, far)
    parcel.held(Why("held", "a dialog"))
    await soon(lambda: desk.sent(report).state is State.HELD)
    assert not far.agent.pending.all()
    far.puppet.take(you.chat, parcel)
    assert (await desk.ended(report)).state is State.DELIVERED


@pytest.mark.parametrize("ending", ["returned", "lost"])
async def test_mail_that_did_not_enter_goes_again_and_the_old_parcel_is_void(desk, far, ending):
    you, report, parcel = await handed(desk, far)
    getattr(parcel, ending)()
    assert not parcel.admit(far.puppet.chats[you.chat].access)
    assert (await desk.ended(report)).state is State.DELIVERED
    assert far.puppet.seen_by(you).count("> hello") == 1


@pytest.mark.parametrize("entered", [True, False])
async def test_an_agent_that_dies_in_a_hand_over_gives_no_second_copy_and_keeps_the_reply(desk, far, entered):
    you, report, parcel = await handed(desk, far)
    await far.stop()
    far.puppet.host = type("Deaf", (), {"report": id, "turn_ended": max})
    if entered:
        far.puppet.show(you.chat, parcel)
        far.puppet.finish(you, "the answer")
    await far.start()
    assert (await desk.ended(report)).state is State.DELIVERED
    if not entered:
        far.puppet.finish(you, "the answer")
    assert far.puppet.seen_by(you).count("> hello") == 1
    assert (await desk.do.await_reply(PERSON, report.id)).reply == "the answer"


async def test_when_nothing_shows_the_outcome_it_is_unconfirmed_and_never_handed_again(desk, far):
    async def no_idea(chat, message):
        return None

    you, report, parcel = await handed(desk, far)
    far.puppet.shows = no_idea
    parcel.lost()
    assert (await desk.ended(report)).state is State.UNCONFIRMED
    await desk.ended(await desk.do.send(PERSON, "you", "next"))
    assert "hello" not in far.puppet.seen_by(you)


async def test_a_closed_chat_gets_its_mail_when_resumed_and_holds_up_no_other(desk, far):
    asleep, _ = far.puppet.add("asleep", status=Status.CLOSED), far.puppet.add("awake")
    reports = [await desk.do.send(PERSON, "asleep", f"{number}") for number in range(9)]
    assert (await desk.ended(await desk.do.send(PERSON, "awake", "hi"))).state is State.DELIVERED
    assert {(desk.sent(report).state, desk.sent(report).code) for report in reports} == {
        (State.RECEIVED, "closed")
    }
    far.skipped_s = 125
    far.puppet.change(asleep, status=Status.IDLE)
    await desk.ended(reports[-1])
    seen = far.puppet.seen_by(asleep)
    assert [line for line in seen.splitlines() if line.startswith(">")] == [
        f"> {number}" for number in range(9)
    ]
    assert "sent 2m ago" in seen


async def test_mail_that_expires_says_so_to_the_chat_that_sent_it(desk, far):
    me, you = desk.puppet.add("me"), far.puppet.add("you", status=Status.CLOSED)
    report = await desk.do.send(me, "you", "hi", ttl=0.5)
    assert (await desk.ended(report)).state is State.EXPIRED
    assert report.id in await soon(lambda: desk.puppet.seen_by(me))
    assert not far.puppet.seen_by(you)


async def test_mail_from_a_device_revoked_at_the_last_moment_does_not_enter(desk, laptop):
    you, _, parcel = await handed(desk, laptop)
    await laptop.agent.account.revoke(desk.id)
    laptop.puppet.take(you.chat, parcel)
    assert not laptop.puppet.seen_by(you)


async def test_a_receipt_written_while_the_link_is_down_leaves_when_it_is_back(desk, laptop):
    you, report, parcel = await handed(desk, laptop)
    await desk.stop()
    await laptop.agent.link.stop()
    laptop.puppet.take(you.chat, parcel)
    await laptop.agent.database.durable()
    await laptop.agent.link.ready()
    await laptop.stop()
    await desk.start()
    assert (await desk.ended(report)).state is State.DELIVERED


async def test_mail_that_fails_the_last_check_does_not_slow_what_follows(desk, monkeypatch):
    you = desk.puppet.add("you", status=Status.CLOSED, room=1)
    for _ in range(20):
        await desk.do.send(PERSON, "you", "stale", ttl=60)
    report = await desk.do.send(PERSON, "you", "fresh")
    monkeypatch.setattr(handover, "_LONGEST_PAUSE_S", 3600)
    desk.skipped_s = 61
    monkeypatch.setattr(desk.agent.inbox, "expire", lambda: None)  # only the last check sees it
    desk.puppet.change(you, status=Status.IDLE)
    assert (await desk.ended(report)).state is State.DELIVERED


async def test_a_chat_whose_send_is_interrupted_as_it_fails_is_told(desk, monkeypatch):
    """Promise 1."""
    monkeypatch.setattr(sending, "SETTLE_S", 60)
    me, _ = desk.puppet.add("me"), desk.puppet.add("you")
    desk.puppet.manual = True
    call = asyncio.create_task(desk.do.send(me, "you", "hello"))
    (parcel,) = await soon(lambda: desk.puppet.parcels)
    desk.puppet.manual = False
    parcel.refused(Why("refused", "no"))
    call.cancel()
    assert "was not delivered" in await soon(lambda: desk.puppet.seen_by(me))


async def test_a_message_whose_turn_was_cut_off_does_not_get_a_later_turns_reply(desk):
    you = desk.puppet.add("you")
    report = await desk.ended(await desk.do.send(PERSON, "you", "question"))
    desk.puppet.change(you, status=Status.CLOSED)
    await desk.do.wait(PERSON, ["you"])
    desk.puppet.change(you, status=Status.IDLE)
    await desk.do.wait(PERSON, ["you"], timeout=5)
    desk.puppet.prompt(you)
    desk.puppet.finish(you, "something else")
    assert (await desk.do.await_reply(PERSON, report.id)).reply is None


async def test_a_turn_that_ended_unseen_keeps_its_reply_although_the_next_has_begun(desk):
    you = desk.puppet.add("you")
    report = await desk.ended(await desk.do.send(PERSON, "you", "question"))
    await desk.stop()
    desk.puppet.host = type("Deaf", (), {"report": id, "turn_ended": max, "prompted": id})
    desk.puppet.finish(you, "the answer")
    desk.puppet.prompt(you)
    await desk.start()
    assert (await desk.do.await_reply(PERSON, report.id, 10)).reply == "the answer"
