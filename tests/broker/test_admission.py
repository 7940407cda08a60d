"""Who gets in, and what becomes of rosters: sign-up, appends, revocation, wipes, recovery and moves."""

import asyncio
import secrets

import pytest
from msgspec.structs import replace

from broker.protocol.entries import Add, Candidate, Entry, Rename, Revoke
from broker.protocol.frames import (
    Answer,
    Answered,
    Append,
    Done,
    Expect,
    Goodbye,
    Knock,
    Knocked,
    Problem,
    Refused,
    RosterUpdate,
    RosterUpload,
    RosterWanted,
    SetFriends,
    Welcome,
)
from broker.protocol.limits import MAX_DEVICES, MAX_OPEN_INVITES, MAX_ROSTER_GROWTH
from broker.protocol.roster import Roster
from tests.broker.conftest import device_status


@pytest.fixture
def own_broker(start_broker, redis_server):
    return start_broker(redis_url=redis_server.url)


async def wipe(redis_server, *devices):
    redis_server.wipe()
    for device in devices:
        assert await device.link.take(Refused) == Refused(Problem.RECONNECT)


async def test_a_signup_code_makes_one_account_and_can_be_retried_for_it(broker, people):
    device, other = people.device().found(), people.device().found()
    assert await device.dial(broker.url) == Refused(Problem.SIGNUP_NEEDED)
    assert await device.dial(broker.url, secrets.token_bytes(32)) == Refused(Problem.SIGNUP_INVALID)
    secret, unstamped = await broker.signup_secret(), device.roster
    assert all(entry.stamp for entry in (await device.connect(broker.url, secret)).entries)
    assert await other.dial(broker.url, secret) == Refused(Problem.SIGNUP_INVALID)
    device.roster = unstamped
    await device.connect(broker.url, secret)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"version": 2}, Problem.VERSION),
        ({"origin": "https://elsewhere.example"}, Problem.ORIGIN),
        ({"origin": "no url"}, Problem.ORIGIN),
        ({"signature": bytes(64)}, Problem.SIGNATURE),
    ],
)
async def test_a_wrong_hello_is_refused(broker, people, change, problem):
    (device,) = await people.account(broker, 1)
    link = await people.stranger(broker)
    await link.send(replace(device.hello(link.nonce, broker.url), **change))
    assert await link.take(object) == Refused(problem)


async def test_a_hello_cannot_be_replayed(broker, people):
    (device,) = await people.account(broker, 1)
    link = await people.stranger(broker)
    await link.send(device.hello(device.link.nonce, broker.url))
    assert await link.take(object) == Refused(Problem.SIGNATURE)


async def test_holding_a_roster_makes_nobody_a_member(broker, people):
    (device,) = await people.account(broker, 1)
    outsider = people.device()
    outsider.roster = device.roster
    assert await outsider.dial(broker.url, await broker.signup_secret()) == Refused(Problem.NOT_A_MEMBER)


async def test_a_device_that_is_behind_gets_the_log(broker, people):
    a, b = await people.account(broker)
    await a.append(Rename("desk"))
    assert (await b.link.take(RosterUpdate)).entries == a.roster.entries
    assert (await b.connect(broker.url)).entries == a.roster.entries
    assert (await b.connect(broker.url)).entries is None


async def test_of_two_appends_at_one_head_exactly_one_succeeds(broker, people):
    devices = await people.account(broker)
    entries = [each.roster.propose(each.keys, Rename(f"new {each.name}")) for each in devices]
    problems = await asyncio.gather(
        *(d.link.request(Append, e) for d, e in zip(devices, entries, strict=True))
    )
    assert set(problems) == {None, Problem.ROSTER_CONFLICT}
    winner = problems.index(None)
    for device in devices:
        updates = [frame for frame in device.link.inbox if isinstance(frame, RosterUpdate)]
        assert updates[-1].entries[-1].hash == entries[winner].hash
    assert await devices[winner].link.request(Append, entries[winner]) is None


async def test_an_entry_must_be_valid_and_the_connections_own(broker, people):
    a, b = await people.account(broker)
    entry = b.roster.propose(b.keys, Rename("mine"))
    assert await a.link.request(Append, entry) is Problem.FORBIDDEN
    assert await b.link.request(Append, replace(entry, signature=bytes(64))) is Problem.MALFORMED
    assert await b.link.request(Append, Entry(b"junk", bytes(64))) is Problem.MALFORMED


async def test_a_full_roster_takes_only_revocations(broker, people):
    device = people.device().found()
    others = [people.device(f"d{index}") for index in range(MAX_DEVICES)]

    def next_entry(change):
        return Entry.signed(device.keys, device.roster.head.hash, change)

    def add(other):
        return Add(Candidate.make(other.keys, other.name, device.account, device.id))

    for other in others[1:]:
        device.roster = device.roster.extended([next_entry(add(other))])
    await device.connect(broker.url, await broker.signup_secret())
    assert await device.link.request(Append, next_entry(add(others[0]))) is Problem.TOO_MANY
    while len(device.roster.entries) < MAX_ROSTER_GROWTH:
        device.roster = device.roster.extended([next_entry(Rename("n" * 64))])
    await device.connect(broker.url, await broker.signup_secret())
    assert await device.link.request(Append, next_entry(Rename("more"))) is Problem.TOO_MANY
    await device.append(Revoke(others[1].id))


async def test_revocation_cuts_a_device_off_and_drops_mail_to_and_from_it(broker, shared_redis, people):
    a, away, thief = await people.account(broker, 3)
    (friend,) = await people.account(broker, 1)
    await a.link.request(SetFriends, [friend.account])
    await friend.link.request(SetFriends, [a.account])
    away.link.drop()
    for sender, recipient in ((thief, away), (a, away), (a, thief), (thief, friend)):
        assert await sender.link.deposit(sender.envelope(recipient, sender.name.encode())) is None

    await a.append(Revoke(thief.id))
    proof = Refused(Problem.NOT_A_MEMBER, a.roster.entries)
    assert await thief.link.take(Refused) == proof
    assert not shared_redis.client.keys(f"*{thief.id}*")
    assert [device_status(broker, each)["queued"] for each in (away, friend)] == [1, 0]
    assert await a.link.deposit(a.envelope(thief)) is Problem.FORBIDDEN

    await a.append(Rename("a name that the thief never learns"))
    assert await thief.dial(broker.url) == proof
    await away.connect(broker.url)
    assert await away.link.collect(1) == [a.name.encode()]


async def test_a_device_that_revokes_itself_hears_that_it_worked(broker, people):
    _, b = await people.account(broker)
    await b.link.send(Append(7, b.roster.propose(b.keys, Revoke(b.id))))
    update, done, refused = [await b.link.take(object) for _ in range(3)]
    assert b.id in Roster(update.entries).revoked
    assert (done, refused) == (Done(7), Refused(Problem.NOT_A_MEMBER, update.entries))


async def test_after_a_wipe_stamps_bring_the_account_back_under_a_new_store(own_broker, redis_server, people):
    """Promise 1."""
    a, b = await people.account(own_broker)
    before = await a.connect(own_broker.url)
    assert (await b.connect(own_broker.url)).store == before.store
    await wipe(redis_server, a, b)
    after = await a.connect(own_broker.url)
    assert after.store != before.store and after.entries == b.roster.entries
    assert await a.link.deposit(a.envelope(b)) is None


async def test_a_post_that_meets_a_wiped_redis_is_not_called_forbidden(own_broker, redis_server, people):
    """Promise 1."""
    a, b = await people.account(own_broker)
    redis_server.wipe()
    await a.link.post(a.envelope(b))
    assert await a.link.take(Refused) == Refused(Problem.RECONNECT)
    assert {frame.problem for frame in a.link.inbox} <= {Problem.UNAVAILABLE}


async def test_an_upload_with_an_entry_that_the_broker_never_stamped_is_refused(broker, people):
    (a,) = await people.account(broker, 1)
    entry = a.roster.propose(a.keys, Rename("forged"))
    a.roster = a.roster.extended([replace(entry, stamp=a.roster.entries[-1].stamp)])
    assert await a.dial(broker.url) == Refused(Problem.SIGNUP_NEEDED)


@pytest.mark.parametrize("with_a_code", [False, True])
async def test_a_revoked_device_gains_nothing_lasting_from_a_wipe(
    own_broker, redis_server, people, with_a_code
):
    """Promise 4."""
    owner, thief = await people.account(own_broker)
    await owner.append(Revoke(thief.id))
    await wipe(redis_server, owner)
    await thief.connect(own_broker.url)
    await thief.append(Revoke(owner.id))
    await thief.append(Rename("a longer branch"))

    assert (await owner.connect(own_broker.url)).entries == owner.roster.entries
    proof = Refused(Problem.NOT_A_MEMBER, owner.roster.entries)
    assert await thief.link.take(Refused) == proof
    assert (
        await thief.dial(own_broker.url, await own_broker.signup_secret() if with_a_code else None) == proof
    )


async def test_recovery_outranks_every_earlier_generation_even_on_an_empty_redis(
    own_broker, redis_server, people
):
    old, _ = await people.account(own_broker)
    new = people.device("new").found(old.recovery, generation=2)
    await new.connect(own_broker.url)
    proof = Refused(Problem.NOT_A_MEMBER, new.roster.entries)
    assert await old.link.take(Refused) == await old.dial(own_broker.url) == proof
    assert new.roster.entries[0] == old.roster.entries[0]

    await wipe(redis_server, new)
    newer = people.device("newer").found(old.recovery, generation=3)
    assert await newer.dial(own_broker.url) == Refused(Problem.SIGNUP_NEEDED)
    newer.roster = Roster([old.roster.entries[0], newer.roster.entries[1]])
    await newer.connect(own_broker.url)


async def test_a_signup_code_moves_an_account_to_another_broker(broker, start_broker, redis_server, people):
    a, b = await people.account(broker)
    new = start_broker(redis_url=redis_server.url, secret="another broker has another secret")
    assert await a.dial(new.url) == Refused(Problem.SIGNUP_NEEDED)
    await a.connect(new.url, await new.signup_secret())
    await b.connect(new.url)
    await wipe(redis_server, a)
    await a.connect(new.url)


async def test_frames_sent_behind_the_handshake_are_not_lost(broker, people):
    device = people.device().found()
    link = await people.stranger(broker)
    upload = RosterUpload(device.roster.entries, await broker.signup_secret())
    await link.send(device.hello(link.nonce, broker.url), upload, SetFriends(1, []))
    assert [type(await link.take(object)) for _ in range(3)] == [RosterWanted, Welcome, Done]


async def test_a_knock_reaches_the_inviter_and_brings_its_answer_back(broker, people):
    inviter, other = await people.account(broker)
    rendezvous = secrets.token_bytes(32)

    async def knock():
        link = await people.stranger(broker)
        await link.send(Knock(rendezvous, b"proof"))
        return link

    assert await (await knock()).take(object) == Refused(Problem.NO_INVITE)
    for _ in range(2):
        assert await inviter.link.request(Expect, rendezvous, 60) is None
    assert await other.link.request(Expect, rendezvous, 60) is Problem.FORBIDDEN

    joiner = await knock()
    knocked = await inviter.link.take(Knocked)
    assert (knocked.rendezvous, knocked.payload) == (rendezvous, b"proof")
    await inviter.link.send(Answer(knocked.knock, b"roster"))
    assert await joiner.take(object) == Answered(b"roster")

    await inviter.link.send(Goodbye())
    await inviter.link.websocket.wait_closed()
    assert await (await knock()).take(object) == Refused(Problem.OFFLINE)


async def test_a_device_has_a_limited_number_of_open_invites(broker, people):
    (a,) = await people.account(broker, 1)
    problems = [
        await a.link.request(Expect, secrets.token_bytes(32), 60) for _ in range(MAX_OPEN_INVITES + 1)
    ]
    assert problems == [None] * MAX_OPEN_INVITES + [Problem.TOO_MANY]
