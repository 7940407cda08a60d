"""Each limit, at its number and one past it. The numbers are spelled out, so that a change shows here."""

import asyncio

import pytest

from device_agent.control.starts import Plan
from device_agent.model import State, Status
from device_agent.rules.caller import PERSON, Caller
from tests.support.agents import refused
from tests.support.waiting import soon

GO = Plan(text="go")


async def test_six_messages_to_one_chat_in_a_turn(desk, far):
    me, _ = desk.puppet.add("me"), far.puppet.add("you")
    desk.puppet.prompt(me)
    for number in range(6):
        await desk.do.send(me, "you", f"{number}")
    await desk.do.send(PERSON, "me", "folded into the turn")
    with refused("rate_limited", "6 messages to one chat"):
        await desk.do.send(me, "you", "7")
    desk.puppet.finish(me)
    assert (await desk.do.send(me, "you", "next turn")).state is State.DELIVERED
    assert len(desk.agent.outbox.latest(100, me.chat)) == 7


async def test_24_messages_in_a_turn_also_across_a_restart(desk):
    me = desk.puppet.add("me")
    desk.puppet.prompt(me)
    others = [desk.puppet.add(f"you {number}").chat for number in range(5)]
    for number in range(24):
        await desk.do.send(me, others[number // 6], "hi")
    await desk.restart()
    with refused("rate_limited", "24 messages"):
        await desk.do.send(me, others[4], "hi")


async def test_a_turn_that_ended_while_the_agent_was_down_has_ended(desk):
    me, _ = desk.puppet.add("me"), desk.puppet.add("you")
    desk.puppet.prompt(me)
    for _ in range(6):
        await desk.do.send(me, "you", "hi")
    await desk.stop()
    desk.puppet.host = type("Deaf", (), {"report": id})
    desk.puppet.change(me, status=Status.IDLE)
    await desk.start()
    assert (await desk.do.send(me, "you", "hi")).state is State.DELIVERED


async def test_ten_sends_at_the_same_moment_cannot_pass_six(desk, far):
    me, you = desk.puppet.add("me"), far.puppet.add("you")
    results = await asyncio.gather(
        *(desk.do.send(me, "you", "ping") for _ in range(10)), return_exceptions=True
    )
    assert (
        sorted(getattr(result, "state", None) or result.code for result in results)
        == ["delivered"] * 6 + ["rate_limited"] * 4
    )
    assert far.puppet.seen_by(you).count("> ping") == 6


async def test_where_turns_cannot_be_seen_a_turn_is_ten_minutes(desk):
    me, _ = desk.puppet.add("me", shows_turns=False), desk.puppet.add("you")
    for _ in range(6):
        await desk.do.send(me, "you", "hi")
    desk.puppet.finish(me)
    desk.skipped_s = 570
    with refused("rate_limited", "frees in 1 minute"):
        await desk.do.send(me, "you", "hi")
    desk.skipped_s = 600
    assert (await desk.do.send(me, "you", "hi")).state is State.DELIVERED


async def test_a_chat_receives_30_an_hour_across_restarts_and_the_person_is_never_counted(desk):
    desk.puppet.add("you")
    senders = [desk.puppet.add(f"sender {number}") for number in range(6)]
    for _ in range(40):
        await desk.do.send(PERSON, "you", "hi")
    for number in range(30):
        await desk.do.send(senders[number // 6], "you", "hi")
    await desk.restart()
    desk.skipped_s = 20 * 60
    with refused("rate_limited", "frees in 40 minutes") as caught:
        await desk.do.send(senders[5], "you", "hi")
    assert 39 * 60 < caught.value.retry_after_s <= 40 * 60
    assert (await desk.do.send(PERSON, "you", "hi")).state is State.DELIVERED
    desk.skipped_s = 3600
    assert (await desk.do.send(senders[5], "you", "hi")).state is State.DELIVERED


async def test_the_receivers_limit_covers_all_devices_and_the_sender_sees_each_refusal(desk, laptop):
    laptop.puppet.add("you")
    for number in range(5):
        station = laptop if number < 2 else desk
        sender = station.puppet.add(f"sender {number}")
        for _ in range(6):
            assert (await station.do.send(sender, "you@laptop", "hi")).state is State.DELIVERED
    late = desk.puppet.add("late")
    # More than six, since what is refused is not counted at the sender either.
    reports = [await desk.do.send(late, "you@laptop", "hi") for _ in range(8)]
    assert {(report.state, report.code, bool(report.retry_after_s)) for report in reports} == {
        (State.REFUSED, "rate_limited", True)
    }


async def test_three_stops_in_a_turn_and_one_that_found_nothing_is_free(desk):
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    for _ in range(3):
        assert not (await desk.do.stop(me, "you")).stopped
        desk.puppet.prompt(you)
        assert (await desk.do.stop(me, "you")).stopped
    desk.puppet.prompt(you)
    with refused("rate_limited", "3 chats stopped"):
        await desk.do.stop(me, "you")
    assert (await desk.do.stop(PERSON, "you")).stopped


async def test_four_starts_in_a_turn_with_forks_among_them_even_at_the_same_moment(desk):
    me = desk.puppet.add("me")
    await desk.do.fork(me, None, GO)
    results = await asyncio.gather(*(desk.do.start(me, GO) for _ in range(6)), return_exceptions=True)
    assert [getattr(result, "code", None) for result in results].count("rate_limited") == 3
    assert len(desk.puppet.launches) == 4


async def test_20_starts_an_hour_on_a_device_across_restarts(desk):
    starters = [desk.puppet.add(f"starter {number}") for number in range(6)]
    await desk.do.start(PERSON, Plan(text="not counted", folder=str(desk.project)))
    for number in range(20):
        await desk.do.start(starters[number // 4], GO)
    await desk.restart()
    with refused("rate_limited", "frees in 60 minutes"):
        await desk.do.start(starters[5], GO)
    await desk.do.start(PERSON, Plan(text="not limited", folder=str(desk.project)))
    desk.skipped_s = 3600
    await desk.do.start(starters[5], GO)


async def test_a_chat_two_levels_down_starts_no_more(desk):
    child = Caller((await desk.do.start(desk.puppet.add("me"), GO)).id)
    grandchild = Caller((await desk.do.fork(child, None, GO)).id)
    for attempt in (desk.do.start(grandchild, GO), desk.do.fork(grandchild, None, GO)):
        with refused("depth_limit"):
            await attempt


async def test_one_wait_at_a_time_for_a_chat_and_any_number_for_the_person(desk):
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    desk.puppet.prompt(you)
    waits = [asyncio.create_task(desk.do.wait(caller, ["you"])) for caller in (me, PERSON, PERSON)]
    await asyncio.sleep(0)
    with refused("rate_limited", "already waiting"):
        await desk.do.wait(me, ["you"])
    desk.puppet.finish(you)
    assert [waited.chats[0].reply for waited in await asyncio.gather(*waits)] == ["done"] * 3


async def test_a_wait_lasts_at_most_15_minutes(desk):
    desk.puppet.add("you")
    await desk.do.wait(PERSON, ["you"], timeout=900)
    with refused("too_long"):
        await desk.do.wait(PERSON, ["you"], timeout=901)


async def test_five_proposals_in_a_turn_and_five_open(desk):
    me = desk.puppet.add("me")
    proposals = [await desk.do.propose(me, "brief") for _ in range(5)]
    await desk.do.start_proposal(PERSON, proposals[0].id, None, None, None)
    with refused("rate_limited", "5 Orchestra proposals in one turn"):
        await desk.do.propose(me, "brief")
    desk.puppet.finish(me)
    await desk.do.propose(me, "brief")
    with refused("rate_limited", "5 of this chat's proposals"):
        await desk.do.propose(me, "brief")


async def test_a_list_holds_60_and_says_how_many_more(desk, far):
    me = desk.puppet.add("me")
    for number in range(60):
        far.puppet.add(f"chat {number}")
    listing = await desk.do.chats(me)
    assert (len(listing.chats), listing.more) == (60, 0)
    for number in range(60, 150):
        far.puppet.add(f"chat {number}")
    listing = await desk.do.chats(me, all=True)
    assert (len(listing.chats), listing.more, listing.chats[0].title) == (60, 90, "chat 149")
    assert len((await desk.do.chats(PERSON, all=True)).chats) == 151


@pytest.mark.parametrize("character", ["x", "😀"])
async def test_texts_and_titles_are_refused_past_their_length_and_never_cut(desk, far, character):
    me, you = desk.puppet.add("me"), far.puppet.add("you")
    uses = {
        lambda text: desk.do.send(me, "you", text): 4000,
        lambda text: desk.do.start(me, Plan(text=text)): 4000,
        lambda text: desk.do.propose(me, text): 4000,
        lambda text: desk.do.update(me, None, title=text): 120,
        lambda text: desk.do.start(me, Plan(text="go", title=text)): 120,
    }
    for use, length in uses.items():
        await use(character * length)
        with refused("too_long", f"{length + 1:,} characters"):
            await use(character * (length + 1))
    assert far.puppet.seen_by(you).count(character) >= 4000


async def test_a_ring_of_three_stops_after_16_hops_until_the_person_speaks(desk, far):
    ring = [(station, station.puppet.add(title)) for station, title in ((desk, "a"), (far, "b"), (desk, "c"))]

    async def pass_on(hop):
        (station, chat), (_, following) = ring[hop % 3], ring[(hop + 1) % 3]
        await station.do.send(chat, following.chat, "your turn")
        station.puppet.finish(chat)

    desk.puppet.prompt(ring[0][1])
    for hop in range(16):
        await pass_on(hop)
    await far.restart()
    await soon(lambda: far is desk or far.agent.link.is_online(desk.id))
    with refused("hop_limit"):
        await pass_on(16)
    far.puppet.finish(ring[1][1])
    with refused("hop_limit"):
        await pass_on(16)
    far.puppet.prompt(ring[1][1])
    await pass_on(16)
