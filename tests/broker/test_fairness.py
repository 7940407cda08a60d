"""What one account, or one address, can take of a broker that others use too."""

import asyncio
from time import monotonic
from unittest.mock import Mock

import pytest

from broker import defaults
from broker.protocol.entries import Revoke
from broker.protocol.frames import Problem, Refused
from broker.protocol.limits import MAX_BODY_BYTES
from broker.relay import desk, share
from broker.relay.desk import Desk
from broker.relay.share import Share
from tests.broker.conftest import device_status
from tests.support.waiting import PATIENCE_S, soon


@pytest.fixture
def clock(monkeypatch):
    """It stands still until its `return_value` is changed."""
    clock = Mock(return_value=1000.0)
    for module in (share, desk):
        monkeypatch.setattr(module, "monotonic", clock)
    return clock


async def test_the_devices_of_an_account_share_one_window_and_go_on_in_turn():
    account, size = Share(lambda: False), defaults.POST_WINDOW_BYTES // 2
    first, second, third, fourth = senders = [Mock() for _ in range(4)]
    for sender in senders:
        account.take(size, sender)
    assert [sender.hold.call_count for sender in senders] == [0, 1, 1, 1]
    for _ in senders:
        account.give_back(size)
    assert [sender.release.call_count for sender in senders] == [0, 1, 0, 0]
    await soon(lambda: third.release.called and fourth.release.called)
    assert (first.release.call_count, second.release.call_count) == (0, 1)


async def test_an_account_past_its_time_rests_but_only_in_company(clock):
    company = Mock(return_value=False)
    account, sockets = Share(company), [Mock(), Mock()]
    account.spend(60, sockets[0])
    company.return_value = True
    account.spend(defaults.ACCOUNT_BURST_S, sockets[0])
    assert not sockets[0].hold.called
    for socket in sockets * 2:
        account.spend(0.0001, socket)
    await asyncio.sleep(0.05)
    assert [(one.hold.call_count, one.release.call_count) for one in sockets] == [(1, 0)] * 2
    clock.return_value += 1
    await soon(lambda: all(one.release.call_count == 1 for one in sockets))


async def test_a_flood_in_company_is_paced_and_loses_nothing(broker, people):
    await people.account(broker)
    flooder, receiver = await people.account(broker)
    bodies = [bytes([number]) * MAX_BODY_BYTES for number in range(32)]
    began = monotonic()
    collecting = asyncio.create_task(receiver.link.collect(len(bodies)))
    for body in bodies:
        await flooder.link.post(flooder.envelope(receiver, body))
    assert await collecting == bodies
    owed_s = sum(map(len, bodies[1:])) * defaults.BYTE_S - defaults.ACCOUNT_BURST_S
    assert monotonic() - began > owed_s / defaults.FAIR_SHARE


async def test_an_accounts_mail_is_bounded_and_an_empty_mailbox_still_takes_some(
    start_broker, shared_redis, people
):
    broker = start_broker(redis_url=shared_redis.url, mailbox_quota="2mb")
    sender, *absent, present = await people.account(broker, 5)
    stranger, other = await people.account(broker)

    async def fill(device, to):
        """How many of 200 kB it could post."""
        count = 0
        while not (problem := await device.link.deposit(device.envelope(to, bytes(200_000)))):
            count += 1
        assert problem is Problem.MAILBOX_FULL
        return count

    assert [await fill(sender, one) for one in absent] == [10, 10, 5]
    assert await fill(stranger, other) == 10
    assert await sender.link.deposit(sender.envelope(present)) is None
    await absent[0].link.collect(10)
    await soon(lambda: not device_status(broker, absent[0])["queued"])
    assert await fill(sender, absent[2]) == 5
    await sender.append(Revoke(absent[1].id))
    assert await fill(sender, absent[0]) == 10


async def test_an_address_waits_for_work_that_was_in_vain_and_no_other_does(clock):
    counter = Desk()

    async def pay(address, wanted=lambda: True):
        await (line := counter.line(address)).pay(defaults.ADDRESS_BURST_S * 2, wanted)
        return line

    async with asyncio.timeout(PATIENCE_S):
        for number in range(100):
            (await pay("fleet")).admitted(f"device {number}")
        for _ in range(defaults.RETURN_BURST + 1):
            last = await pay("fleet")
            last.admitted("restless")
        gone = asyncio.create_task(pay("fleet", patient := Mock(return_value=True)))
        waiting = asyncio.create_task(pay("fleet"))
        await pay("other")
        assert not (await asyncio.wait([gone, waiting], timeout=0.1))[0]
        patient.return_value = False
        await gone
        assert not waiting.done()
        last.refund()
        await waiting


async def test_handshakes_that_keep_failing_are_paced(start_broker, shared_redis, people):
    broker = start_broker(redis_url=shared_redis.url)
    stranger, began, tries = people.device().found(), monotonic(), 330
    for _ in range(tries):
        assert await stranger.dial(broker.url) == Refused(Problem.SIGNUP_NEEDED)
        await stranger.links.pop().websocket.close()
    owed_s = (tries - 1) * defaults.HANDSHAKE_COST_S - defaults.ADDRESS_BURST_S
    assert monotonic() - began > owed_s / defaults.FAIR_SHARE
