"""Two replicas, on one Redis, on Sentinel and on a Cluster, and what happens when parts of that fail."""

import asyncio
import secrets
import signal

import pytest

from broker.protocol.entries import Revoke
from broker.protocol.envelope import Lane
from broker.protocol.frames import (
    Answer,
    Answered,
    Bounced,
    Expect,
    Knock,
    Knocked,
    Live,
    Posted,
    Problem,
    Refused,
    Seen,
    SetFriends,
    Welcome,
)
from tests.broker.conftest import device_status
from tests.support.brokers import run_broker
from tests.support.ports import free_port
from tests.support.redis import RedisCluster, RedisSentinel, RedisServer
from tests.support.waiting import PATIENCE_S, soon


@pytest.fixture
def replicas(start_broker):
    return lambda redis, **settings: [start_broker(redis_url=redis.url, **settings) for _ in range(2)]


async def come_back(device, broker):
    """Dials until it is let in, as an agent does."""
    async with asyncio.timeout(PATIENCE_S):
        while not isinstance(answer := await device.dial(broker.url), Welcome):
            assert answer.problem in (Problem.UNAVAILABLE, Problem.RECONNECT)
    return answer


async def told_to_reconnect(*devices):
    for device in devices:
        assert await device.link.take(Refused) == Refused(Problem.RECONNECT)


@pytest.mark.parametrize("kind", [RedisServer, RedisSentinel, RedisCluster])
async def test_devices_on_two_replicas_work_as_if_on_one(kind, tmp_path, replicas, people):
    with kind(tmp_path / "redis") as redis:
        one, two = replicas(redis)
        a, b, c = await people.account(one, 3, others_on=two)

        bodies = [b"%d" % number for number in range(200)]
        for body in bodies:
            await a.link.post(a.envelope(b, b"a" + body))
            await c.link.post(c.envelope(b, b"c" + body))
        got = await b.link.collect(400)
        for sender in (b"a", b"c"):
            assert [body[1:] for body in got if body.startswith(sender)] == bodies

        await b.link.post(envelope := b.envelope(a, lane=Lane.LIVE))
        assert await a.link.take(Live) == Live(envelope)

        await a.link.request(Expect, rendezvous := secrets.token_bytes(32), 60)
        joiner = await people.stranger(two)
        await joiner.send(Knock(rendezvous, b""))
        await a.link.send(Answer((await a.link.take(Knocked)).knock, b"yes"))
        assert await joiner.take(object) == Answered(b"yes")

        (friend,) = await people.account(two, 1)
        await a.link.request(SetFriends, [friend.account])
        assert await friend.link.deposit(friend.envelope(a, b"task")) is None
        assert await a.link.collect(1) == [b"task"]

        await a.append(Revoke(c.id))
        assert (await c.link.take(Refused)).problem is Problem.NOT_A_MEMBER

        earlier = b.link
        before = await b.connect(one.url)
        assert await earlier.take(Refused) == Refused(Problem.REPLACED)
        assert len(two.get("/v1/status").json()["replicas"]) == 2

        redis.wipe()
        await told_to_reconnect(a, b, friend)
        assert (await come_back(a, one)).store == (await come_back(b, two)).store != before.store


async def test_devices_of_a_killed_replica_are_reconnecting_then_online_through_the_other(
    redis_server, replicas, people
):
    one, two = replicas(redis_server)
    a, b = await people.account(one, others_on=two)
    two.kill()
    assert (await a.link.take(Seen)).presence == device_status(one, b)["presence"] == "reconnecting"
    assert await a.link.deposit(a.envelope(b, lane=Lane.LIVE)) is Problem.OFFLINE
    assert await a.link.deposit(a.envelope(b, b"meanwhile")) is None
    await b.connect(one.url)
    assert (await a.link.take(Seen)).presence == "online"
    assert await b.link.collect(1) == [b"meanwhile"]
    assert len(one.get("/v1/status").json()["replicas"]) == 1


async def test_devices_of_a_frozen_replica_lapse_with_their_heartbeats(redis_server, start_broker, people):
    one = start_broker(redis_url=redis_server.url, reconnect_grace=0.2)
    two = start_broker(redis_url=redis_server.url, heartbeat=0.8)
    a, _ = await people.account(one, others_on=two)
    two.process.send_signal(signal.SIGSTOP)
    assert [(await a.link.take(Seen)).presence for _ in range(2)] == ["reconnecting", "offline"]


async def test_a_draining_replica_confirms_what_it_stored_and_sends_its_devices_on(
    redis_server, replicas, people
):
    """Promise 1."""
    one, two = replicas(redis_server)
    a, b = await people.account(one, others_on=two)
    for _ in range(50):
        await a.link.post(*[a.envelope(b)] * 10)
    await b.link.take(object)
    assert one.stop() == 0
    await told_to_reconnect(a)
    await b.link.sees(a, "reconnecting")
    confirmed = max(frame.number for frame in a.link.inbox if isinstance(frame, Posted))
    assert device_status(two, b)["queued"] == confirmed - 1  # Its first number went to a request.


async def test_a_sentinel_failover_sends_devices_to_a_new_store(tmp_path, start_broker, people):
    """Promise 1."""
    with RedisSentinel(tmp_path / "redis") as redis:
        broker = start_broker(redis_url=redis.url)
        a, b = await people.account(broker)
        before = await a.connect(broker.url)
        redis.failover()
        await told_to_reconnect(a, b)
        assert (await come_back(a, broker)).store != before.store
        assert await a.link.deposit(a.envelope(b)) is None
        assert redis.primary.client.xlen(f"peerhail:{{{a.account}}}:mailbox:{b.id}") == 1


async def test_a_cluster_failover_sends_devices_to_a_new_store(tmp_path, start_broker, people):
    """Promise 1."""
    with RedisCluster(tmp_path / "redis") as redis:
        broker = start_broker(redis_url=redis.url)
        a, b = await people.account(broker)
        before = await a.connect(broker.url)
        redis.failover(f"{{{a.account}}}")
        await told_to_reconnect(a, b)
        assert (await come_back(a, broker)).store != before.store
        assert await a.link.deposit(a.envelope(b)) is None


async def test_an_account_follows_its_slot_to_another_cluster_node(tmp_path, start_broker, people):
    with RedisCluster(tmp_path / "redis") as redis:
        broker = start_broker(redis_url=redis.url)
        a, b = await people.account(broker)
        assert await a.link.deposit(a.envelope(b, b"before")) is None
        redis.move_slot(f"{{{a.account}}}")
        await told_to_reconnect(a, b)
        await come_back(a, broker)
        await come_back(b, broker)
        assert await a.link.deposit(a.envelope(b, b"after")) is None
        assert await b.link.collect(2) == [b"before", b"after"]

        assert "redis+cluster://" in broker.run("signup", "--redis-url", redis.servers[0].url).stderr
        assert "--jobs-redis-url" in broker.run("worker").stderr


async def test_a_restored_snapshot_is_a_new_store(redis_server, start_broker, people, tmp_path):
    """Promise 1."""
    broker = start_broker(redis_url=redis_server.url)
    (a,) = await people.account(broker, 1)
    before = await a.connect(broker.url)
    snapshot = redis_server.snapshot(tmp_path / "snapshot")
    b = await a.add(people.device("added since"))
    redis_server.restore(snapshot)
    await told_to_reconnect(a)
    assert (await come_back(b, broker)).store != before.store


async def test_a_redis_that_hangs_is_given_up_and_confirms_nothing(redis_server, start_broker, people):
    """Promise 1."""
    broker = start_broker(redis_url=redis_server.url)
    a, b = await people.account(broker)
    redis_server.pause()
    await a.link.post(a.envelope(b))
    assert (await a.link.take(Posted | Bounced)).problem is Problem.UNAVAILABLE
    await told_to_reconnect(a, b)
    await soon(lambda: broker.get("/readyz").status_code == 503)
    assert broker.get("/healthz").is_success
    redis_server.resume()
    await come_back(a, broker)


def test_a_replica_with_another_secret_does_not_start(broker, tmp_path):
    broker_env = broker.env | {"PEERHAIL_BROKER_SECRET": "x" * 32}
    done = run_broker(broker_env, "serve", "--data", tmp_path, "--listen", f"127.0.0.1:{free_port()}")
    assert done.returncode == 1 and "different secret" in done.stderr


async def test_a_password_is_used_and_never_shown(tmp_path, start_broker, people):
    with RedisServer(tmp_path / "redis", requirepass="hunter2") as redis:
        broker = start_broker(redis_url=redis.url.replace("//", "//:hunter2@"))
        await people.account(broker)
        wrong = broker.run("doctor", "--redis-url", redis.url.replace("//", "//:hunter3@"))
        assert "cannot reach Redis" in wrong.stdout
        assert "hunter" not in wrong.stdout + broker.log.read_text() + broker.get("/v1/status").text
