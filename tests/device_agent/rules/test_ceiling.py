"""Promise 6: no chat gains access through another."""

import itertools

from device_agent.control.starts import Plan
from device_agent.errors import PeerhailError
from device_agent.messages import sending
from device_agent.messages.admission import Policy
from device_agent.model import Access, Level, State
from device_agent.rules.caller import PERSON, Caller
from tests.support.agents import FULL, refused
from tests.support.waiting import soon

READ, WRITE, BYPASS = Access(Level.READ_ONLY), Access(Level.WORKSPACE_WRITE), Access(Level.FULL, True)
KINDS = [READ, Access(Level.READ_ONLY, True), WRITE, Access(Level.WORKSPACE_WRITE, True), FULL, BYPASS, None]
# A row for each sender and a column for each target, in the order of KINDS.
TABLE = [
    "x......",
    "xx.....",
    "x.x....",
    "xxxx...",
    "x.x.x..",
    "xxxxxxx",
    "x......",
]


async def test_the_whole_table(desk, far):
    for (row, mine), (column, theirs) in itertools.product(enumerate(KINDS), repeat=2):
        me, you = desk.puppet.add("me", mine), far.puppet.add("you", theirs)
        try:
            report = await desk.ended(await desk.do.send(me, you.chat, "hi"))
            outcome = report.code or report.state
        except PeerhailError as error:
            outcome = error.code
            assert not desk.agent.outbox.latest(1, me.chat)
        allowed = TABLE[row][column] == "x"
        assert outcome == ("delivered" if allowed else "access_ceiling"), (mine, theirs)
        assert bool(far.puppet.seen_by(you)) == allowed


async def test_a_target_that_widens_between_sending_and_taking_does_not_take(desk, far, monkeypatch):
    monkeypatch.setattr(sending, "SETTLE_S", 0.01)
    me, you = desk.puppet.add("me"), far.puppet.add("you", room=0)
    mine, persons = [
        await desk.do.send(caller, "you", text)
        for caller, text in ((me, "from a chat"), (PERSON, "from the person"))
    ]
    await soon(lambda: desk.sent(persons).state is State.RECEIVED)
    far.puppet.change(you, access=BYPASS, room=4)
    assert ((await desk.ended(mine)).code, (await desk.ended(persons)).state) == (
        "access_ceiling",
        State.DELIVERED,
    )
    assert "from a chat" not in far.puppet.seen_by(you)
    await soon(lambda: f"{mine.id}" in desk.puppet.seen_by(me))
    assert "was not delivered: it ended as refused (access_ceiling)" in desk.puppet.seen_by(me)


async def test_the_rules_are_checked_again_after_the_approval(desk, far):
    desk.approving = False
    me, you = desk.puppet.add("me"), far.puppet.add("you")
    attempt = desk.agent.background.spawn(_code_of(desk.do.send(me, "you", "hi")))
    approval = await desk.asked()
    desk.puppet.change(me, access=READ)
    await desk.answer(approval)
    assert (await attempt, far.puppet.seen_by(you)) == ("access_ceiling", "")


async def _code_of(call):
    try:
        await call
    except PeerhailError as error:
        return error.code


async def test_reading_waiting_and_stopping_are_not_limited(desk):
    me, you = desk.puppet.add("me", READ), desk.puppet.add("you", BYPASS)
    desk.puppet.prompt(you)
    assert (await desk.do.stop(me, "you")).stopped
    assert (await desk.do.read(me, "you")).turns
    assert not (await desk.do.wait(me, ["you"])).timed_out


async def test_a_devices_cap_binds_its_chats_and_its_person(desk, laptop):
    me = desk.puppet.add("me")
    laptop.puppet.add("wide"), laptop.puppet.add("narrow", READ)
    laptop.agent.admission.policies[desk.id] = Policy(cap=WRITE)
    await desk.agent.account.rename("another name")
    for caller in (me, PERSON):
        assert (await desk.do.send(caller, "wide", "hi")).code == "access_ceiling"
        assert (await desk.do.send(caller, "narrow", "hi")).state is State.DELIVERED


async def test_a_started_chat_is_never_wider(desk):
    me = desk.puppet.add("me", WRITE)
    for plan in (
        Plan(text="go", access=Level.FULL),
        Plan(text="go", skips_prompts=True),
        Plan(text="go", orchestra=True),
    ):
        with refused("access_ceiling"):
            await desk.do.start(me, plan)
    assert desk.puppet.launches[(await desk.do.start(me, Plan(text="go"))).id].access == WRITE


async def test_a_narrower_chats_report_holds_none_of_its_words(desk):
    me = desk.puppet.add("me")
    for access, words in ((Level.FULL, "equal words"), (Level.READ_ONLY, "narrow words")):
        child = await desk.do.start(me, Plan(text="go", title=f"title of {words}", access=access))
        desk.puppet.finish(Caller(child.id), words)
        await soon(lambda child=child: child.id in desk.puppet.seen_by(me))
    assert "> equal words" in desk.puppet.seen_by(me)
    assert "narrow words" not in desk.puppet.seen_by(me)


async def test_a_report_loses_its_words_if_the_starter_widens_before_taking_it(desk):
    me = desk.puppet.add("me")
    child = await desk.do.start(me, Plan(text="go"))
    desk.puppet.manual = True
    desk.puppet.finish(Caller(child.id), "the child's words")
    (parcel,) = await soon(lambda: desk.puppet.parcels)
    assert "the child's words" in parcel.text
    desk.puppet.manual = False
    desk.puppet.change(me, access=BYPASS)
    desk.puppet.take(me.chat, parcel)
    assert "has finished" in await soon(lambda: desk.puppet.seen_by(me))
    assert "the child's words" not in desk.puppet.seen_by(me)
