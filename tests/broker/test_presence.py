"""Online, reconnecting and offline, as other devices and the status endpoint see them."""

import asyncio

from broker.protocol.frames import Goodbye, Heartbeat, Problem, Refused, Seen
from tests.broker.conftest import device_status


async def test_a_dropped_device_is_reconnecting_then_offline_then_online_again(broker, people):
    a, b = await people.account(broker)
    b.link.drop()
    assert [(await a.link.take(Seen)).presence for _ in range(2)] == ["reconnecting", "offline"]
    assert device_status(broker, b)["presence"] == "offline"
    welcome = await b.connect(broker.url)
    assert {(seen.device, seen.presence) for seen in welcome.devices} == {(a.id, "online"), (b.id, "online")}
    assert (await a.link.take(Seen)).presence == device_status(broker, b)["presence"] == "online"


async def test_a_goodbye_is_offline_at_once_and_on_record_before_the_close(broker, people):
    a, b = await people.account(broker)
    await b.link.send(Goodbye())
    await b.link.websocket.wait_closed()
    assert b.link.websocket.close_code == 1000
    assert device_status(broker, b)["presence"] == (await a.link.take(Seen)).presence == "offline"


async def test_a_member_that_never_connected_is_offline_and_never_seen(broker, people):
    (a,) = await people.account(broker, 1)
    b = await a.add(people.device("new"))
    assert Seen(b.id, "offline", None) in (await a.connect(broker.url)).devices


async def test_a_second_connection_replaces_the_first_whose_end_marks_nothing_down(broker, people):
    a, b = await people.account(broker)
    first = b.link
    await b.connect(broker.url)
    assert await first.take(Refused) == Refused(Problem.REPLACED)
    await first.websocket.wait_closed()
    await b.link.send(Goodbye())
    assert [(await a.link.take(Seen)).presence for _ in range(2)] == ["online", "offline"]


async def test_heartbeats_keep_a_device_online_and_silence_does_not(start_broker, shared_redis, people):
    broker = start_broker(redis_url=shared_redis.url, heartbeat=0.8, reconnect_grace=600)
    a, b = await people.account(broker)
    while not a.link.inbox:
        await a.link.send(Heartbeat())
        await a.link.take(Heartbeat)
        await asyncio.sleep(0.1)
    await a.link.sees(b, "reconnecting")
    assert await b.link.take(Refused) == Refused(Problem.TOO_SLOW)
    assert [device_status(broker, each)["presence"] for each in (a, b)] == ["online", "reconnecting"]
