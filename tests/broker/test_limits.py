"""Clients that break the rules, and a Redis that runs out of room."""

import asyncio
import random
import shutil
from contextlib import suppress

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from broker import defaults
from broker.host import tls
from broker.host.directory import Directory
from broker.protocol.entries import Revoke
from broker.protocol.envelope import Lane
from broker.protocol.frames import (
    Ack,
    Append,
    Bounced,
    Expect,
    FetchRoster,
    Heartbeat,
    Knock,
    Mail,
    Post,
    Problem,
    Refused,
    RosterUpload,
    SetFriends,
)
from broker.protocol.limits import MAX_BODY_BYTES, MAX_MESSAGE_BYTES
from broker.protocol.wire import encode
from tests.broker.conftest import assert_no_bugs, device_status
from tests.support.redis import RedisServer
from tests.support.waiting import PATIENCE_S, soon

MIB = 1 << 20


def memory(broker):
    return psutil.Process(broker.process.pid).memory_info().rss


async def still_works(a, b):
    await a.link.post(a.envelope(b, b"ping"))
    assert await b.link.collect(1) == [b"ping"]


@pytest.mark.parametrize(
    "message",
    [b"", b"\x91", b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\x91\x91\x63", "text", encode([Ack(0)])],
    ids=["empty", "truncated", "nested", "endless", "unknown", "text", "out of turn"],
)
async def test_a_malformed_message_is_refused(broker, people, message):
    link = await people.stranger(broker)
    await link.websocket.send(message)
    assert await link.take(object) == Refused(Problem.MALFORMED)


async def test_an_oversized_message_is_refused_from_its_header(broker, people):
    (a,) = await people.account(broker, 1)
    a.link.websocket.transport.write(b"\x82\xff" + (MAX_MESSAGE_BYTES + 1).to_bytes(8) + bytes(4))
    await a.link.websocket.wait_closed()
    assert a.link.websocket.close_code == 1009


async def test_a_message_may_come_in_fragments(broker, people):
    a, b = await people.account(broker)
    message = encode([Post(100, a.envelope(b, b"whole"))])
    await a.link.websocket.send([message[:10], message[10:50], message[50:]])
    assert await b.link.collect(1) == [b"whole"]


async def test_damaged_and_random_frames_crash_nothing(broker, people):
    rng = random.Random(1)
    a, b = await people.account(broker)
    bystanders = await people.account(broker)
    frames = [
        Post(1, a.envelope(b)),
        Post(2, a.envelope(b, lane=Lane.LIVE)),
        Append(3, a.roster.entries[-1]),
        Expect(4, rng.randbytes(32), 5),
        FetchRoster(5, a.account),
        SetFriends(6, [a.account]),
        Knock(bytes(32), b"x"),
        RosterUpload(a.roster.entries, bytes(32)),
    ]
    for _ in range(300):
        if rng.random() < 0.5:
            await a.connect(broker.url)
            link, batch = a.link, rng.sample(frames, 2)
        else:
            link, newcomer = await people.stranger(broker), people.device().found()
            batch = [newcomer.hello(link.nonce, broker.url), RosterUpload(newcomer.roster.entries)]
        message = bytearray(encode(batch))
        for _ in range(rng.randrange(3)):
            message[rng.randrange(len(message))] = rng.randrange(256)
        match rng.randrange(5):
            case 0:
                link.websocket.transport.write(rng.randbytes(200))
            case 1:
                await link.websocket.send(message[: rng.randrange(len(message))])
            case _:
                await link.websocket.send(message)
        await asyncio.sleep(0)
    await still_works(*bystanders)
    assert_no_bugs(broker)


async def test_a_flood_of_requests_is_refused(broker, people):
    (a,) = await people.account(broker, 1)
    await a.link.send(*[Heartbeat()] * 100_000)
    assert await a.link.take(Refused) == Refused(Problem.TOO_FAST)


async def test_a_device_that_acknowledges_nothing_is_sent_one_window(broker, people):
    a, b = await people.account(broker)
    for _ in range(40):
        assert await a.link.deposit(a.envelope(b, bytes(MAX_BODY_BYTES))) is None
    await b.link.send(Heartbeat())
    await b.link.take(Heartbeat)
    assert (
        sum(isinstance(frame, Mail) for frame in b.link.inbox) == defaults.MAIL_WINDOW_BYTES // MAX_BODY_BYTES
    )
    assert len(await b.link.collect(40)) == 40


async def test_no_more_of_a_backlog_is_read_than_its_reader_has_room_for(start_broker, redis_server, people):
    a, b = await people.account(start_broker(redis_url=redis_server.url))
    for _ in range(40):
        assert await a.link.deposit(a.envelope(b, bytes(MAX_BODY_BYTES))) is None
    window = defaults.MAIL_WINDOW_BYTES // MAX_BODY_BYTES
    freed = window // 2 + 1
    await b.link.send(Ack(freed))
    await b.link.take(Mail, lambda mail: mail.number == window + freed)
    assert redis_server.client.info("stats")["total_net_output_bytes"] < (freed + 2) * MAX_BODY_BYTES


@pytest.mark.parametrize("encrypted", [False, True])
async def test_a_flood_at_a_device_that_never_reads_costs_bounded_memory_and_stops_nobody(
    start_broker, redis_server, people, tmp_path, encrypted
):
    tls.self_made(Directory(tmp_path))
    certificate = {"tls_cert": tmp_path / "tls.crt", "tls_key": tmp_path / "tls.key"} if encrypted else {}
    broker = start_broker(redis_url=redis_server.url, mailbox_quota="32mb", **certificate)
    flooder, deaf = await people.account(broker)
    deaf.link.websocket.transport.pause_reading()
    before = memory(broker)
    envelopes = [flooder.envelope(deaf, bytes(MAX_BODY_BYTES), lane) for lane in (Lane.LIVE, Lane.STORED)]
    for _ in range(600):  # 300 MiB, at the full speed of an account that is alone
        await flooder.link.post(*envelopes)
    bystanders = await people.account(broker)
    for _ in range(5):
        await flooder.link.post(*envelopes)
        await still_works(*bystanders)
    await flooder.link.send(Heartbeat())
    await flooder.link.take(Heartbeat)
    assert memory(broker) - before < 100 * MIB
    problems = {frame.problem for frame in flooder.link.inbox if isinstance(frame, Bounced)}
    assert {Problem.MAILBOX_FULL, Problem.TOO_SLOW} <= problems


async def test_a_device_that_asks_and_never_reads_is_cut_off(broker, people):
    a, deaf = await people.account(broker)
    deaf.link.websocket.transport.pause_reading()
    pings = (b"\x89\xfd" + bytes(4 + 125)) * 1000
    async with asyncio.timeout(PATIENCE_S):
        with suppress(ConnectionClosed):
            while not deaf.link.websocket.transport.is_closing():
                deaf.link.websocket.transport.write(pings)
                await deaf.link.send()
                await asyncio.sleep(0)
    await a.link.sees(deaf, "reconnecting")


async def test_at_maxmemory_mail_bounces_and_all_that_was_confirmed_is_delivered(
    tmp_path, start_broker, people
):
    """Promise 1."""
    with RedisServer(tmp_path / "redis", maxmemory="8mb") as redis:
        broker = start_broker(redis_url=redis.url)
        a, b, c = await people.account(broker, 3)
        b.link.drop()
        stored = []
        while not (problem := await a.link.deposit(a.envelope(b, body := b"%06d" % len(stored) * 10_000))):
            stored.append(body)
        assert problem is Problem.STORE_FULL and stored

        redis.client.config_set("maxmemory", "4mb")
        broker.stop()
        broker.start()
        await a.connect(broker.url)
        await a.append(Revoke(c.id))
        assert "maxmemory" in broker.get("/v1/status").json()["redis"]["problems"][0]
        await b.connect(broker.url)
        assert await b.link.collect(len(stored)) == stored
        await soon(lambda: device_status(broker, b)["queued"] == 0)
        assert await a.link.deposit(a.envelope(b)) is None


def pulses(redis):
    """A replica asks for the epoch with each pulse."""
    return redis.client.info("commandstats")["cmdstat_get"]["calls"]


async def test_a_redis_that_cannot_write_its_disk_refuses_mail_says_why_and_keeps_what_it_has(
    tmp_path, start_broker, people
):
    """Promise 1."""
    with RedisServer(tmp_path / "redis", appendonly="no", save="3600 1") as redis:
        broker = start_broker(redis_url=redis.url)
        a, b = await people.account(broker)
        assert await a.link.deposit(a.envelope(b, b"kept")) is None
        shutil.rmtree(redis.folder)
        redis.client.bgsave()
        await soon(lambda: redis.client.info()["rdb_last_bgsave_status"] == "err")
        before = pulses(redis)
        await soon(lambda: pulses(redis) >= before + 2)
        assert await a.link.deposit(a.envelope(b)) is Problem.STORE_FULL
        assert await b.dial(broker.url) == Refused(Problem.STORE_FULL)
        assert "out of memory or disk" in broker.get("/v1/status").json()["error"]["message"]
        assert "cannot write to its disk" in broker.run("doctor").stdout
        redis.client.config_set("save", "")
        await b.connect(broker.url)
        assert await a.link.deposit(a.envelope(b, b"later")) is None
        assert await b.link.collect(2) == [b"kept", b"later"]


@pytest.mark.skipif(not psutil.LINUX, reason="limits the file size of a running process")
async def test_a_redis_that_dies_in_the_middle_of_a_write_loses_no_mail_that_was_confirmed(
    redis_server, start_broker, people
):
    """Promise 1. With `appendfsync always`, that is what a full disk does to it."""
    broker = start_broker(redis_url=redis_server.url)
    a, b = await people.account(broker)
    b.link.drop()
    process = psutil.Process(redis_server.process.pid)
    process.rlimit(psutil.RLIMIT_CORE, (0, 0))
    process.rlimit(psutil.RLIMIT_FSIZE, (MIB, MIB))
    stored = []
    while not (problem := await a.link.deposit(a.envelope(b, body := b"%06d" % len(stored) * 10_000))):
        stored.append(body)
    assert problem is Problem.UNAVAILABLE and stored
    assert await b.dial(broker.url) == Refused(Problem.UNAVAILABLE)
    redis_server.kill()
    redis_server.start()
    await soon(lambda: broker.get("/readyz").is_success)
    await b.connect(broker.url)
    assert await b.link.collect(len(stored)) == stored
