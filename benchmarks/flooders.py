"""Clients that take all that the broker will give. Each runs in a process of its own, until it is killed."""

import asyncio
from contextlib import suppress
from functools import partial

from websockets.exceptions import ConnectionClosed

from benchmarks.channels import connect_accounts
from broker.protocol import frames
from broker.protocol.entries import Entry, Rename
from broker.protocol.envelope import Lane
from broker.protocol.labels import Label
from broker.protocol.limits import MAX_BODY_BYTES
from tests.support.brokers import RawDevice

_AT_ONCE = 16


async def _read(link):
    async for data in link.websocket:
        if mail := [one for one in frames.decode_broker_frames(data) if isinstance(one, frames.Mail)]:
            await link.send(frames.Ack(mail[-1].number))


async def _repeat(action):
    while True:
        await action()
        await asyncio.sleep(0)


async def _posts(place, ready, devices=_AT_ONCE, size=100, batch=500, lane=Lane.STORED, reads=True):
    ((receiver, *senders),) = await connect_accounts(*place, 1, devices + 1)
    if not reads:
        receiver.link.websocket.transport.pause_reading()
    ready()
    await asyncio.gather(
        *(_read(one.link) for one in senders + [receiver] * reads),
        *(
            _repeat(partial(one.link.post, *[one.envelope(receiver, bytes(size), lane)] * batch))
            for one in senders
        ),
    )


async def _requests(place, ready):
    """Each device stays within its own allowance."""

    async def ask(device):
        await device.link.request(frames.FetchRoster, device.account)
        device.link.inbox.clear()
        await asyncio.sleep(0.005)

    (devices,) = await connect_accounts(*place, 1, 64)
    ready()
    await asyncio.gather(*(_repeat(partial(ask, one)) for one in devices))


async def _redial(url, device):
    with suppress(ConnectionError, ConnectionClosed, TimeoutError):
        await device.dial(url)
    while device.links:
        device.links.pop().drop()


async def _returns(place, ready):
    (devices,) = await connect_accounts(*place, 1, _AT_ONCE)
    ready()
    await asyncio.gather(*(_repeat(partial(_redial, place[0], one)) for one in devices))


async def _strangers(place, ready):
    """With no sign-up code, and long rosters."""
    devices = [RawDevice().found() for _ in range(_AT_ONCE)]
    for device in devices:
        for number in range(100):
            entry = Entry.signed(device.keys, device.roster.head.hash, Rename(f"name {number}"))
            device.roster = device.roster.extended([entry])
    ready()
    await asyncio.gather(*(_repeat(partial(_redial, place[0], one)) for one in devices))


async def _status(place, ready, token):
    ((device, *_),) = await connect_accounts(*place, 1, 8)
    await device.link.request(frames.SetAdminToken, Label.ADMIN_TOKEN.digest(b"good"))
    request = f"GET /v1/accounts/{device.account}/status HTTP/1.1\r\nHost: broker\r\n"

    async def ask():
        reader, writer = await asyncio.open_connection(*place[0].removeprefix("http://").split(":"))
        while True:
            writer.write(f"{request}Authorization: Bearer {token}\r\n\r\n".encode())
            await reader.readuntil(b"\r\n\r\n")

    ready()
    await asyncio.gather(*(ask() for _ in range(_AT_ONCE)))


_LARGE = {"size": MAX_BODY_BYTES, "batch": 3}
FLOODERS = {
    "one device posts small messages": partial(_posts, devices=1),
    f"{_AT_ONCE} devices post small messages": _posts,
    f"{_AT_ONCE} devices post the largest": partial(_posts, **_LARGE),
    f"{_AT_ONCE} devices post live": partial(_posts, lane=Lane.LIVE, **_LARGE),
    "the receiver never reads": partial(_posts, reads=False, **_LARGE),
    "64 devices ask for the roster": _requests,
    f"{_AT_ONCE} devices dial again and again": _returns,
    f"{_AT_ONCE} strangers upload rosters": _strangers,
    "wrong tokens ask for the status": partial(_status, token="wrong"),
    "a good token asks for the status": partial(_status, token="good"),
}


def flood(name, place, ready):
    asyncio.run(FLOODERS[name](place, ready.set))
