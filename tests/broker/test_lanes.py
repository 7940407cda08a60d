"""Posts, mail and live envelopes between devices."""

import pytest
from msgspec.structs import replace

from broker.protocol.entries import Rename, Revoke
from broker.protocol.envelope import Lane
from broker.protocol.frames import (
    Ack,
    Bounced,
    FetchRoster,
    Goodbye,
    Live,
    Mail,
    Post,
    Problem,
    Refused,
    RosterUpdate,
    RosterUpload,
    SetFriends,
)
from broker.protocol.limits import MAX_BODY_BYTES
from tests.broker.conftest import device_status
from tests.support.waiting import soon


def numbered(how_many, size=0):
    return [b"%06d" % number + bytes(size) for number in range(how_many)]


async def leave(device, watcher):
    await device.link.send(Goodbye())
    await watcher.link.sees(device, "offline")


async def test_mail_reaches_a_connected_device_unchanged_and_in_order(broker, people):
    """Promise 2."""
    a, b = await people.account(broker)
    envelopes = [a.envelope(b, body, Lane(1 + index % 3 // 2)) for index, body in enumerate(numbered(300))]
    for at in range(0, 300, 7):
        await a.link.post(*envelopes[at : at + 7])
    assert [await b.link.take(Mail) for _ in envelopes] == [
        Mail(number, envelope) for number, envelope in enumerate(envelopes, 1)
    ]


async def test_mail_waits_for_a_device_that_is_off(broker, people):
    """Promise 1."""
    a, b = await people.account(broker)
    await leave(b, a)
    for body in numbered(200):
        assert await a.link.deposit(a.envelope(b, body)) is None
    a.link.drop()
    assert device_status(broker, b)["queued"] == 200
    await b.connect(broker.url)
    assert await b.link.collect(200) == numbered(200)
    await soon(lambda: device_status(broker, b)["queued_bytes"] == 0)


async def test_only_unacknowledged_mail_comes_again(broker, people):
    """Promise 1."""
    a, b = await people.account(broker)
    for body in (b"one", b"two", b"three"):
        await a.link.deposit(a.envelope(b, body))
    await b.link.take(Mail, lambda mail: mail.number == 3)
    await b.link.send(Ack(1))
    await leave(b, a)
    await b.connect(broker.url)
    assert await b.link.collect(2) == [b"two", b"three"]


async def test_ten_thousand_messages_of_the_greatest_length_fit_one_mailbox(broker, people):
    a, b = await people.account(broker)
    await leave(b, a)
    for _ in range(200):
        assert await a.link.deposit(*[a.envelope(b, bytes(16_600))] * 50) is None
    assert not [frame for frame in a.link.inbox if isinstance(frame, Bounced)]
    await b.connect(broker.url)
    assert len(await b.link.collect(10_000)) == 10_000


async def test_a_full_quota_stops_only_that_senders_mail_until_some_is_taken(start_broker, people):
    broker = start_broker(mailbox_quota="10kb")
    a, b, c = await people.account(broker, 3)
    big = bytes(6000)
    assert await a.link.deposit(a.envelope(b, big)) is None
    assert await a.link.deposit(a.envelope(b, big)) is Problem.MAILBOX_FULL
    assert await a.link.deposit(a.envelope(b, big, Lane.RECEIPTS)) is None
    assert await c.link.deposit(c.envelope(b, big)) is None
    await b.link.collect(3)
    await soon(lambda: device_status(broker, b)["queued"] == 0)
    assert await a.link.deposit(a.envelope(b, big)) is None


async def test_a_live_envelope_is_passed_on_or_bounces_and_is_never_stored(broker, people):
    a, b = await people.account(broker)
    envelope = a.envelope(b, bytes(MAX_BODY_BYTES), Lane.LIVE)
    await a.link.post(envelope)
    assert await b.link.take(Live) == Live(envelope)
    await leave(b, a)
    assert await a.link.deposit(envelope) is Problem.OFFLINE
    assert device_status(broker, b)["queued"] == 0


async def test_once_a_device_shows_as_offline_no_live_envelope_goes_to_its_closing_socket(broker, people):
    """The news of a goodbye races Redis's reply to it, so this takes many rounds."""
    a, b = await people.account(broker)
    for _ in range(300):
        await leave(b, a)
        assert await a.link.deposit(a.envelope(b, lane=Lane.LIVE)) is Problem.OFFLINE
        await b.connect(broker.url)


@pytest.mark.parametrize("lane", Lane)
async def test_a_device_cannot_post_as_another_or_to_a_non_member(broker, people, lane):
    a, b = await people.account(broker)
    outsider = people.device()
    outsider.roster = a.roster
    assert await a.link.deposit(b.envelope(a, lane=lane)) is Problem.FORBIDDEN
    assert await a.link.deposit(a.envelope(outsider, lane=lane)) is Problem.FORBIDDEN
    assert await a.link.deposit(replace(a.envelope(b), header=b"junk")) is Problem.MALFORMED


async def test_numbers_that_make_no_sense_end_the_connection(broker, people):
    a, b = await people.account(broker)
    await a.link.send(Post(5, a.envelope(a)), Post(5, a.envelope(a)))
    await b.link.send(Ack(1))
    for device in (a, b):
        assert await device.link.take(Refused) == Refused(Problem.MALFORMED)


async def test_a_friend_reaches_only_the_device_that_listed_it_and_only_with_stored_mail(broker, people):
    a, b = await people.account(broker)
    (friend,) = await people.account(broker, 1)
    assert await a.link.request(SetFriends, [friend.account]) is None
    assert await friend.link.deposit(friend.envelope(a, b"task")) is None
    assert await a.link.collect(1) == [b"task"]
    assert await friend.link.deposit(friend.envelope(a, lane=Lane.LIVE)) is Problem.FORBIDDEN
    assert await friend.link.deposit(friend.envelope(b)) is Problem.FORBIDDEN
    assert await a.link.deposit(a.envelope(friend)) is Problem.FORBIDDEN

    await leave(b, a)
    assert await friend.link.request(FetchRoster, a.account) is None
    assert friend.link.inbox == [RosterUpdate(a.roster.entries)]

    await a.link.request(SetFriends, [])
    assert await friend.link.deposit(friend.envelope(a)) is Problem.FORBIDDEN
    assert await friend.link.request(FetchRoster, a.account) is Problem.FORBIDDEN


async def test_one_account_cannot_tell_another_from_one_that_does_not_exist(broker, people):
    (real,) = await people.account(broker, 1)
    (curious,) = await people.account(broker, 1)

    async def all_it_can_learn(target):
        answers = [await curious.link.deposit(curious.envelope(target, lane=lane)) for lane in Lane]
        answers.append(await curious.link.request(FetchRoster, target.account))
        link = await people.stranger(broker)
        impostor = people.device()
        impostor.roster = target.roster
        hello = impostor.hello(link.nonce, broker.url)
        await link.send(replace(hello, head=curious.roster.head))
        answers.append(await link.take(object))
        await link.send(RosterUpload(curious.roster.entries))
        answers.append(await link.take(object))
        response = broker.get(f"/v1/accounts/{target.account}/status", "a guess")
        return [*answers, response.status_code, response.text]

    assert await all_it_can_learn(real) == await all_it_can_learn(people.device().found())
    assert curious.link.inbox == real.link.inbox == []


@pytest.mark.parametrize("recovered", [False, True])
async def test_the_friend_of_a_removed_device_gets_the_proof_and_nothing_later(broker, people, recovered):
    a, b = await people.account(broker)
    (friend,) = await people.account(broker, 1)
    assert await b.link.request(SetFriends, [friend.account]) is None
    if recovered:
        a = people.device().found(a.recovery, generation=2)
        await a.connect(broker.url)
    else:
        await a.append(Revoke(b.id))
    proof = a.roster.entries
    await a.append(Rename("none of the friend's business"))
    assert await friend.link.request(FetchRoster, a.account) is None
    assert friend.link.inbox == [RosterUpdate(proof)]
    assert await friend.link.deposit(friend.envelope(a)) is Problem.FORBIDDEN
