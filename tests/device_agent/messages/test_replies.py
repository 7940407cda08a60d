"""A reply is all that was said after the message. One that is cut, stale or missing says so."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from device_agent.approvals import stalls
from device_agent.control.starts import Plan
from device_agent.harnesses.kit import speech
from device_agent.model import Ending, Status
from device_agent.rules import labels, limits
from device_agent.rules.caller import PERSON, Caller
from tests.support.agents import refused
from tests.support.waiting import soon


@given(st.lists(st.none() | st.text("ab \n", min_size=1).filter(str.strip)))
def test_each_message_gets_what_was_said_after_it(events):
    parts = [said or speech.Prompt(labels.wrap(f"m{at}", "From", "hi")) for at, said in enumerate(events)]
    turn, ending = speech.told(parts, None, None)
    for at in (at for at, said in enumerate(events) if said is None):
        assert ending.reply_to(f"m{at}", turn.reply) == ("\n\n".join(filter(None, events[at:])) or None)


async def reply_to(station, report):
    report = await station.do.await_reply(PERSON, report.id)
    return report.state, report.code, report.reply


async def test_a_turn_that_is_cut_short_or_silent_is_no_success(desk, far):
    you = far.puppet.add("you")
    cut = await desk.ended(await desk.do.send(PERSON, "you", "one"))
    far.puppet.finish(you, "half", Ending(speech.INTERRUPTED))
    silent = await desk.ended(await desk.do.send(PERSON, "you", "two"))
    far.puppet.finish(you, None)
    await far.restart()
    assert await reply_to(desk, cut) == ("delivered", "cut_short", "half")
    assert await reply_to(desk, silent) == ("delivered", "no_reply", None)


async def test_an_earlier_reply_is_marked_with_its_age(desk, far):
    me, you = desk.puppet.add("me"), far.puppet.add("you")
    far.puppet.prompt(you), far.puppet.finish(you, "Yes, safe to deploy")
    far.skipped_s = 7200
    (finding,) = (await desk.do.wait(me, ["you"])).chats
    assert (finding.reply, finding.code) == ("Yes, safe to deploy", "earlier")
    assert "2h ago" in finding.reason


async def test_a_turn_that_ends_during_the_wait_is_not_marked(desk):
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    desk.puppet.prompt(you)
    assert (await desk.do.wait(me, ["you"], timeout=0)).timed_out
    desk.puppet.finish(you, "fresh")
    (finding,) = (await desk.do.wait(me, ["you"])).chats
    assert (finding.reply, finding.code) == ("fresh", None)


async def test_the_reply_to_one_message_does_not_pass_for_that_of_a_later_one_that_was_denied(desk):
    me, you = desk.puppet.add("me"), desk.puppet.add("you")
    await desk.do.send(me, "you", "Is staging safe?")
    desk.puppet.finish(you, "Yes")
    desk.approving = False
    sending = asyncio.create_task(desk.do.send(me, "you", "Is production safe?"))
    await desk.answer(await desk.asked(), yes=False)
    with refused("not_approved"):
        await sending
    (finding,) = (await desk.do.wait(me, ["you"])).chats
    assert finding.code == "earlier" and "not delivered" in finding.reason


async def test_a_started_chat_at_a_dialog_is_told_of_once(desk, monkeypatch):
    monkeypatch.setattr(stalls, "_SETTLE_S", 0.01)
    me = desk.puppet.add("me")
    child = Caller((await desk.do.start(me, Plan(text="go"))).id)
    desk.approving = False
    for _ in range(2):
        desk.puppet.change(child, status=Status.NEEDS_INPUT, open_with="puppet open")
        asked = await desk.asked()
        assert (asked.action, asked.chat_id, asked.text) == ("input", child.chat, "puppet open")
        with refused("unsupported", "puppet open"):
            await desk.answer(asked)
        desk.puppet.change(child, status=Status.BUSY)
        assert not desk.agent.pending.all()
    desk.puppet.finish(child, "the work")
    await soon(lambda: "the work" in desk.puppet.seen_by(me))
    assert desk.puppet.seen_by(me).count('open it with "puppet open"') == 1


async def test_a_device_that_gives_no_list_is_named(desk, laptop):
    laptop.configure("broken")
    ((device, reason),) = [(one.device, one.reason) for one in (await desk.do.chats(PERSON)).unreachable]
    assert device == "laptop" and "config.toml" in reason
    with refused("not_found", "laptop did not answer.*config.toml"):
        await desk.do.read(PERSON, "anything")


async def test_a_long_turn_takes_the_room_that_the_others_leave(desk, far):
    you, diff = far.puppet.add("you"), "+ a changed line\n" * 650
    for reply in (*["short"] * 10, diff):
        far.puppet.prompt(you), far.puppet.finish(you, reply)
    assert (await desk.do.read(PERSON, "you", 11)).turns[-1].reply == diff
    far.puppet.prompt(you), far.puppet.finish(you, diff * 9)
    *_, whole, cut = (await desk.do.read(PERSON, "you", 12)).turns
    assert whole.reply == diff and "characters left out" in cut.reply
    assert limits.READ_LENGTH - 500 < len(whole.reply + cut.reply) <= limits.READ_LENGTH


async def test_a_running_chat_wins_over_closed_ones_of_its_title(desk, far):
    far.puppet.add("reviewer", status=Status.CLOSED)
    running = far.puppet.add("reviewer")
    assert (await desk.do.read(PERSON, f"reviewer@{far.name}")).chat.id == running.chat
