"""The store's scripts, on fakeredis and on a real server."""

import asyncio
import hashlib
import random

import pytest
from fakeredis import FakeServer
from fakeredis.aioredis import FakeAsyncRedisConnection

from broker.errors import Unavailable
from broker.protocol.entries import Add, Candidate, Rename, Revoke
from broker.protocol.envelope import Lane, decode_header
from broker.protocol.frames import Presence, Problem
from broker.protocol.wire import encode
from broker.store import access, mailboxes, presence, rosters, upkeep
from broker.store.access import Redeemed
from broker.store.keys import AccountKeys
from broker.store.mailboxes import Mailbox, Route, decode_envelopes
from broker.store.node import Script, ignore
from broker.store.presence import PresenceBook
from broker.store.rosters import Filed
from broker.store.store import Store
from broker.store.topology import Topology
from tests.support.brokers import RawDevice


class FakeTopology(Topology):
    def __init__(self):
        super().__init__("redis://127.0.0.1:1")
        self._fake = FakeServer(version=7)

    async def connect(self, url):
        connection = FakeAsyncRedisConnection(server=self._fake, protocol=2)
        await connection.connect()
        return connection


@pytest.fixture(params=["fakeredis", "redis"])
async def store(request, monkeypatch):
    real = request.param == "redis"
    if not real:
        # fakeredis cannot read a script's first line of flags, and has no memory limit for them to matter to.
        for module in (access, mailboxes, presence, rosters, upkeep):
            for script in [each for each in vars(module).values() if isinstance(each, Script)]:
                source = script.source.partition("\n")[2]
                monkeypatch.setattr(script, "source", source)
                monkeypatch.setattr(script, "sha", hashlib.sha1(source.encode()).hexdigest())
    topology = Topology(request.getfixturevalue("redis_server").url) if real else FakeTopology()
    async with Store.open(topology) as store:
        yield store


@pytest.fixture
async def pair(store):
    a, b = RawDevice("a").found(), RawDevice("b")
    a.roster = b.roster = changed(a, Add(Candidate.make(b.keys, b.name, a.account, a.id)))
    await rosters.replace(store, a.account, Filed(0, None), a.roster)
    return a, b


def changed(device, change):
    return device.roster.extended([device.roster.propose(device.keys, change)])


async def deposit(store, envelope, count=1, quota=1 << 20):
    outcome = asyncio.get_running_loop().create_future()
    Route(decode_header(envelope.header), quota).deposit(store, [envelope] * count, "", outcome.set_result)
    return await outcome


async def test_a_roster_is_replaced_only_from_the_revision_on_file(store, pair):
    a, _ = pair
    filed = await rosters.load(store, a.account)
    assert await rosters.replace(store, a.account, filed, first := changed(a, Rename("first")))
    assert await rosters.replace(store, a.account, filed, changed(a, Rename("second"))) is None
    assert (await rosters.load(store, a.account)).roster.head == first.head


async def test_quotas_and_depth_match_a_model_through_deposits_and_repeated_removals(store, pair):
    a, b = pair
    rng, mailbox, model, quota = random.Random(2), Mailbox(store, a.account, b.id), {}, 6000
    refused = 0
    for _ in range(150):
        if rng.random() < 0.8:
            lane, sender, count = Lane(rng.randint(1, 2)), rng.choice(pair), rng.randint(1, 3)
            envelope = sender.envelope(b, rng.randbytes(rng.randrange(900)), lane)
            size, room = len(encode([envelope] * count)), (sender.id, lane)
            used = sum(each_size for each_room, each_size, _ in model.values() if each_room == room)
            outcome = await deposit(store, envelope, count, quota)
            if lane is Lane.STORED and used + size > quota:
                assert outcome is Problem.MAILBOX_FULL
                refused += 1
            else:
                assert outcome > max(model, default=0)
                model[outcome] = (room, size, [envelope] * count)
        elif taken := [bundle[:2] for bundle in await mailbox.read(0, rng.randint(1, 3))]:
            assert await mailbox.remove(taken, taken=True) == sum(len(model.pop(n)[2]) for n, _ in taken)
            assert await mailbox.remove(taken, taken=True) == 0
        depth = await mailbox.depth()
        assert depth[:2] == (sum(len(e) for *_, e in model.values()), sum(s for _, s, _ in model.values()))
    left = {number: decode_envelopes(packed) for number, _, packed in await mailbox.read(0, 1000)}
    assert refused and left == {number: envelopes for number, (*_, envelopes) in model.items()}


async def test_bundles_keep_counting_after_the_mailbox_empties(store, pair):
    a, b = pair
    assert await deposit(store, a.envelope(b)) == 1
    await Mailbox(store, a.account, b.id).sweep(lambda slip: True)
    assert await deposit(store, a.envelope(b)) == 2


async def test_the_purge_finishes_a_revocation_that_was_cut_short(store, pair):
    a, b = pair
    await deposit(store, b.envelope(a))
    await deposit(store, a.envelope(a))
    await rosters.replace(store, a.account, await rosters.load(store, a.account), changed(a, Revoke(b.id)))
    assert await deposit(store, b.envelope(a)) is Problem.UNAVAILABLE
    assert await upkeep.purge(store, a.account) == 1
    assert await Mailbox(store, a.account, a.id).senders() == {a.id}

    await rosters.delete(store, a.account)
    await upkeep.purge(store, a.account)
    assert await rosters.accounts(store) == []


async def test_a_roll_up_keeps_the_totals_and_drops_old_days(store, pair):
    a, b = pair
    mailbox = Mailbox(store, a.account, b.id)
    await deposit(store, a.envelope(b), 3)
    await mailbox.remove([bundle[:2] for bundle in await mailbox.read(0)], taken=True)
    (today,) = await upkeep.usage(store, a.account)
    await store.call("HSET", AccountKeys(a.account).usage, "2001-01-01 envelopes", 9)
    await upkeep.roll_up_usage(store, a.account)
    assert await upkeep.usage(store, a.account) == [today] and today.envelopes == 3


async def test_an_old_connection_cannot_mark_its_successor_down(store, pair):
    a, _ = pair
    book = PresenceBook(store, a.account, silence_s=600, grace_s=600)
    channel = AccountKeys(a.account).device_channel(a.id)
    await store.listen(channel, ignore)
    assert await book.arrive("stranger", "any", "1") is None
    await book.arrive(a.id, "old", "1")
    await book.arrive(a.id, "new", "1")
    await book.depart(a.id, "old", Presence.OFFLINE, silent=False)
    assert (await book.beat(a.id, "old"), await book.beat(a.id, "new")) == (0, 1)
    assert [(each.presence, each.connection) for each in await book.look()] == [("online", "new")]

    store.unlisten(channel, ignore)
    await store.pulse()
    assert [each.presence for each in await book.look()] == ["reconnecting"]


async def test_a_signup_code_belongs_to_the_first_account_that_uses_it(store):
    secret = await access.issue_signup(store)
    outcomes = [await access.redeem_signup(store, secret, account) for account in ("a", "b", "a")]
    assert outcomes == [Redeemed.NOW, Redeemed.NO, Redeemed.BEFORE]
    assert await access.redeem_signup(store, bytes(32), "a") is Redeemed.NO


async def test_a_wipe_ends_the_store_and_the_next_one_differs(store):
    await store.pulse()
    await store.ask_all("FLUSHALL")
    with pytest.raises(Unavailable, match="wiped"):
        await store.pulse()
    with pytest.raises(Unavailable):
        await store.call("GET", "anything")
    async with Store.open(store.topology) as successor:
        assert successor.identity != store.identity
