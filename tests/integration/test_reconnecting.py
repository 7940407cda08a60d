"""What a device tells the broker again, or learns from it, when its link comes back."""

import pytest

from device_agent.link import friends
from device_agent.rules.caller import PERSON
from tests.support.agents import Station, refused
from tests.support.brokers import Broker
from tests.support.redis import RedisServer
from tests.support.waiting import soon


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def broker(tmp_path, redis):
    with Broker(tmp_path / "broker", redis_url=redis.url) as broker:
        yield broker


@pytest.fixture
async def stations(tmp_path, broker):
    """A desk and a laptop in one account, and the desk's friend."""
    desk, laptop, friend = all_three = [Station(tmp_path, name) for name in ("desk", "laptop", "friend")]
    try:
        for station in all_three:
            await station.start()
        for founder in (desk, friend):
            await founder.sign_up(broker)
        await laptop.join(desk)
        await desk.befriend(friend)
        yield all_three
    finally:
        for station in all_three:
            await station.stop()


def opens(broker, account, token):
    return broker.get(f"/v1/accounts/{account}/status", token).status_code == 200


async def test_admin_tokens_outlast_a_wipe_and_a_revoked_one_stays_revoked(broker, redis, stations):
    desk, laptop, _ = stations
    account = desk.agent.membership.roster.account
    replaced, kept = [(await desk.do.admin_token(PERSON)).token for _ in range(2)]
    revoked = (await laptop.do.admin_token(PERSON)).token
    await laptop.do.admin_token(PERSON, revoke=True)
    with refused("not_found", "the device that made it"):
        await laptop.do.admin_token(PERSON, revoke=True)
    await desk.stop()
    redis.wipe()
    await desk.start()
    await soon(lambda: opens(broker, account, kept))
    await desk.meets(laptop)
    assert not opens(broker, account, replaced) and not opens(broker, account, revoked)


async def test_a_token_that_an_old_backup_brings_back_ends_when_its_device_connects(
    broker, redis, stations, tmp_path
):
    desk, *_ = stations
    account = desk.agent.membership.roster.account
    token = (await desk.do.admin_token(PERSON)).token
    backup = redis.snapshot(tmp_path / "backup")
    await desk.do.admin_token(PERSON, revoke=True)
    await desk.stop()
    redis.restore(backup)
    await soon(lambda: opens(broker, account, token))
    await desk.start()
    await soon(lambda: broker.get(f"/v1/accounts/{account}/status", token).status_code == 401)


async def test_a_friendship_that_was_ended_with_the_link_down_ends_at_the_other_side_too(stations):
    desk, _, friend = stations
    task = await friend.do.send_task(PERSON, "desk", "count the tests")
    await desk.agent.link.stop()
    desk.agent.friends.part_with(desk.agent.friends.require("friend"))
    await desk.restart()
    await soon(lambda: not friend.agent.friends.all())
    assert (await friend.ended(task)).state.failed


async def test_an_old_parting_does_not_end_a_new_friendship(stations):
    desk, _, friend = stations
    desk.agent.friends.part_with(desk.agent.friends.require("friend"))
    await soon(lambda: not friend.agent.friends.all())
    await desk.befriend(friend)
    await desk.restart()
    await desk.do.send_task(PERSON, "friend", "behind the repeated parting")
    assert (await friend.asked()).text == "behind the repeated parting"


async def test_a_leave_that_fails_for_want_of_a_link_ends_no_friendship(stations):
    desk, _, friend = stations
    await desk.agent.link.stop()
    with refused("broker_unreachable", "--force"):
        await desk.agent.account.leave(force=False)
    await desk.restart()
    await desk.do.send_task(PERSON, "friend", "still friends")
    assert (await friend.asked()).text == "still friends"


async def test_the_friend_of_a_revoked_device_learns_of_it_when_it_connects(stations):
    desk, laptop, friend = stations
    await friend.stop()
    assert await laptop.agent.account.revoke(desk.id)
    await friend.start()
    await soon(lambda: not friend.agent.friends.all())


async def test_a_device_with_all_the_friends_it_may_have_can_rename_one(stations, monkeypatch):
    monkeypatch.setattr(friends, "MAX_FRIENDS", 1)
    own = stations[0].agent.friends
    own.rename(own.require("friend"), "colleague")
    assert [each.name for each in own.all()] == ["colleague"]
    with refused("rate_limited"):
        own.check_room("another")
