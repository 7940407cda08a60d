import asyncio

import pytest

from broker.protocol.envelope import Header, Lane
from broker.protocol.wire import encode
from device_agent.account.devices import Devices
from device_agent.friends import tasks
from device_agent.friends.tasks import Tasks
from device_agent.link import sealing
from device_agent.link.schema import Ask, ListChats, Message, ReadChat, Task
from device_agent.messages import sending
from device_agent.model import Access, Level, State
from device_agent.rules.caller import PERSON, Caller
from tests.support.agents import refused
from tests.support.waiting import soon


@pytest.fixture
async def friend(desk, new_station, shared_broker):
    friend = await new_station("friend")
    for station in (desk, friend):
        await station.sign_up(shared_broker)
    await desk.befriend(friend)
    return friend


def states(station):
    return [(task.state, task.result) for task in station.agent.parts[Tasks].all()]


async def test_a_task_waits_runs_once_after_approval_and_its_result_leaves_after_review(
    desk, friend, monkeypatch
):
    monkeypatch.setattr(sending, "SETTLE_S", 0.01)
    me = desk.puppet.add("me")
    await friend.stop()
    await desk.do.send_task(me, "friend", "count the tests")
    await soon(lambda: states(desk) == [("relayed", None)])
    await friend.start()
    approval = await friend.asked()
    assert (approval.chat, approval.text, friend.puppet.launches) == ("friend desk", "count the tests", {})
    await friend.answer(approval, folder=str(friend.project))
    with refused("not_found"):
        await friend.answer(approval, folder=str(friend.project))
    await friend.restart()
    ((chat, launch),) = friend.puppet.launches.items()
    assert (launch.access, launch.tools) == (Access(Level.READ_ONLY), False)
    friend.puppet.finish(Caller(chat), "there are 12")
    review = await friend.asked()
    await soon(lambda: states(desk) == [("running", None)])
    assert review.text == "there are 12"
    await friend.answer(review)
    assert "> there are 12" in await soon(lambda: desk.puppet.seen_by(me))
    assert states(desk) == [("done", "there are 12")]


async def test_a_declined_task_and_a_withheld_result_tell_the_sender_and_no_more(desk, friend):
    for text in ("one", "two"):
        assert (await desk.do.send_task(PERSON, "friend", text)).state is State.HELD
    one, two = friend.agent.pending.all()
    await friend.answer(one, yes=False)
    await friend.answer(two, folder=str(friend.project))
    friend.puppet.finish(Caller(*friend.puppet.launches), "a trade secret")
    await friend.answer(await friend.asked(), yes=False)
    await soon(lambda: states(desk) == [("declined", None)] * 2)


async def test_ten_tasks_can_be_pending(desk, friend):
    reports = [await desk.do.send_task(PERSON, "friend", "more") for _ in range(11)]
    assert [report.code for report in reports] == ["held"] * 10 + ["rate_limited"]


async def post(sender, to, call, lane=Lane.STORED):
    """As a modified client would. Returns why the broker bounced it, if it did."""
    ours, theirs, fates = sender.agent.membership, to.agent.membership, []
    header = Header(
        1, ours.roster.account, sender.id, theirs.roster.account, to.id, ours.roster.head, lane, 60
    )
    envelope = sealing.seal(ours.keys, theirs.keys.public, header, encode([call]))
    sender.agent.link.session.post(envelope, fates.append, live=lane is Lane.LIVE)
    return (await soon(lambda: fates))[0]


async def test_a_friend_can_neither_list_nor_read_nor_message(desk, friend):
    chat = friend.puppet.add("theirs")
    calls = [
        Ask("a" * 16, 1, None, ListChats(None, False, 0, 60)),
        Ask("b" * 16, 2, None, ReadChat(chat.chat, 3)),
        Message("c" * 16, 1, 1, 0.0, 1e10, chat.chat, "hi", None),
    ]
    for call in calls:
        assert await post(desk, friend, call, Lane.LIVE) == "forbidden"
        assert await post(desk, friend, call) is None
    await soon(lambda: [row.refusal for row in friend.agent.activity.latest(9)] == ["local_only"] * 3)
    assert not friend.puppet.seen_by(chat)
    assert [device.name for device in desk.agent.parts[Devices].all()] == ["desk"]


async def test_nothing_is_taken_from_a_stranger_or_a_former_friend(desk, friend, new_station, shared_broker):
    stranger = await new_station("stranger")
    await stranger.sign_up(shared_broker)
    pending = await desk.do.send_task(PERSON, "friend", "early")
    friend.agent.friends.part_with(friend.agent.friends.require("desk"))
    assert (await desk.ended(pending)).state.failed
    with refused("not_found"):
        await desk.do.send_task(PERSON, "friend", "late")
    await friend.do.admin_token(PERSON, revoke=True)  # by now the broker has the new list
    for sender in (stranger, desk):
        assert await post(sender, friend, Task("d" * 16, 2, 2, 0.0, 1e10, "", "run this")) == "forbidden"
    assert not friend.agent.pending.all()


async def test_a_task_from_a_device_that_its_own_account_revoked_does_not_run(desk, friend, new_station):
    owner = await new_station("owner")
    await owner.join(desk)
    await desk.do.send_task(PERSON, "friend", "from a stolen device")
    await owner.agent.account.revoke(desk.id)
    with refused("refused", "revoked"):
        await friend.answer(await friend.asked(), folder=str(friend.project))
    assert not friend.puppet.launches


async def test_an_approval_that_is_interrupted_still_runs_its_task_to_the_review(desk, friend):
    await desk.do.send_task(PERSON, "friend", "count the tests")
    answering = asyncio.create_task(friend.answer(await friend.asked(), folder=str(friend.project)))
    start = friend.puppet.start

    async def interrupted(launch):
        answering.cancel()
        return await start(launch)

    friend.puppet.start = interrupted
    (chat,) = await soon(lambda: friend.puppet.launches)
    friend.puppet.finish(Caller(chat), "there are 12")
    assert (await friend.asked()).text == "there are 12"


async def test_a_task_that_has_run_ends_with_the_friendship(desk, friend):
    me = desk.puppet.add("me")
    await desk.do.send_task(me, "friend", "count the tests")
    await friend.answer(await friend.asked(), folder=str(friend.project))
    friend.puppet.finish(Caller(*friend.puppet.launches), "there are 12")
    await friend.asked()
    await soon(lambda: states(desk) == [("running", None)])
    friend.agent.friends.part_with(friend.agent.friends.require("desk"))
    assert not friend.agent.pending.all()
    assert "has ended: failed" in await soon(lambda: desk.puppet.seen_by(me))


@pytest.mark.parametrize("alone", [True, False])
async def test_a_device_that_leaves_its_account_tells_its_friends(desk, friend, new_station, alone):
    if not alone:
        await (await new_station("other")).join(friend)
    report = await desk.do.send_task(PERSON, "friend", "count the tests")
    await friend.agent.account.leave(force=False)
    assert (await desk.ended(report)).state.failed
    assert not desk.agent.friends.all()


async def test_a_task_shows_under_the_name_that_its_friend_has_now(desk, friend):
    await desk.do.send_task(PERSON, "friend", "count the tests")
    approval = await friend.asked()
    friend.agent.friends.rename(friend.agent.friends.require("desk"), "office")
    assert (approval.chat, (await friend.asked()).chat) == ("friend desk", "friend office")
    assert [task.friend for task in friend.agent.parts[Tasks].all()] == ["office"]


async def test_only_so_many_ended_tasks_are_kept_and_every_open_one(desk, friend, monkeypatch):
    monkeypatch.setattr(tasks, "_KEPT_ENDED", 1)
    for text in ("open", "older", "newer"):
        await desk.do.send_task(PERSON, "friend", text)
    await soon(lambda: len(friend.agent.pending.all()) == 3)
    for approval in friend.agent.pending.all()[1:]:
        await friend.answer(approval, yes=False)
    friend.agent.tidy()
    assert [task.text for task in friend.agent.parts[Tasks].all()] == ["open", "newer"]


async def test_a_task_that_lapsed_stays_expired_when_its_mail_is_forgotten(desk, friend):
    lapsed = await desk.do.send_task(PERSON, "friend", "never answered")
    await friend.asked()
    friend.skipped_s = desk.skipped_s = 8 * 86400
    friend.agent.tidy()
    await desk.ended(lapsed)
    await desk.do.send_task(PERSON, "friend", "a later one")
    await friend.answer(await friend.asked(), yes=False)
    friend.skipped_s = 16 * 86400
    friend.agent.tidy()
    assert not friend.agent.inbox.get(desk.id, lapsed.id)
    assert states(friend) == [("expired", None), ("declined", None)]
