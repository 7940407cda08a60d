"""Many idle connections to one broker."""

import asyncio
import gc
import random
import time
from contextlib import contextmanager, suppress
from functools import partial

import uvloop
from websockets.exceptions import WebSocketException

from benchmarks.channels import Nats, OurBroker
from benchmarks.machine import cpu_s, memory_mib
from benchmarks.rounds import Scenario
from benchmarks.rows import Row, at_most, limit
from broker.protocol import frames
from broker.protocol.limits import HEARTBEAT_S
from device_agent.link import link

_ACCOUNT_SIZE = 4
_GIVE_UP_S = 120
_NATS = "NATS sync always"


class Crowd:
    """Devices that send heartbeats, and that dial again as an agent does."""

    def __init__(self, broker):
        self._broker = broker
        self.online, self.answered, self.drops = set(), set(), 0
        self.tasks = []

    def add(self, accounts):
        self.tasks += [asyncio.create_task(self._keep_up(one)) for devices in accounts for one in devices]

    async def _beat(self, device):
        await asyncio.sleep(random.uniform(0, HEARTBEAT_S))
        with suppress(WebSocketException):
            while True:
                await device.link.send(frames.Heartbeat())
                await asyncio.sleep(HEARTBEAT_S)

    async def _hold(self, device):
        self.online.add(device)
        beating = asyncio.create_task(self._beat(device))
        try:
            with suppress(WebSocketException):
                async for data in device.link.websocket:
                    if frames.Heartbeat() in frames.decode_broker_frames(data):
                        self.answered.add(device)
        finally:
            beating.cancel()
            self.online.discard(device)
            self.drops += 1
            device.link.drop()

    async def _keep_up(self, device):
        while True:
            await self._hold(device)
            delay, answer = link._FIRST_DELAY_S, None
            while not isinstance(answer, frames.Welcome):
                await asyncio.sleep(random.uniform(delay / 2, delay))
                delay = min(delay * 2, link._LONGEST_DELAY_S)
                while device.links:
                    device.links.pop().drop()
                # A dial that is sure to be refused counts as made. Real devices would each pay for their own.
                if not self._broker.is_away:
                    with suppress(OSError, WebSocketException):
                        answer = await device.dial(self._broker.url)

    async def until(self, condition):
        async with asyncio.timeout(_GIVE_UP_S):
            while not condition():
                await asyncio.sleep(0.02)

    async def close(self):
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)


@contextmanager
def _no_collector():
    """One process plays every device, and its pauses for garbage would be put down to the broker."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


async def _ours(broker, devices, beats):
    """Without `beats`, it only measures memory."""
    crowd, pids = Crowd(broker), broker.pids
    try:
        crowd.add(await broker.accounts(1, _ACCOUNT_SIZE))  # whatever loads on first use is no connection's
        empty_mib, accounts = memory_mib(*pids), max(1, devices // _ACCOUNT_SIZE)
        for made in range(0, accounts, 100):  # in steps, so that the first do not fall silent meanwhile
            crowd.add(await broker.accounts(min(100, accounts - made), _ACCOUNT_SIZE))
        await asyncio.sleep(1)
        devices, everyone = accounts * _ACCOUNT_SIZE, len(crowd.tasks)
        if beats:
            used_s, began = cpu_s(*pids), time.perf_counter()
            crowd.answered.clear()
            await crowd.until(lambda: len(crowd.answered) == everyone)
        figures = {"memory": (memory_mib(*pids) - empty_mib) * 1024 / devices, "dropped": crowd.drops}
        if beats:
            figures["cpu"] = (cpu_s(*pids) - used_s) / (time.perf_counter() - began) * 100
            used_s, began = time.process_time(), time.perf_counter()
            await asyncio.to_thread(broker.restart)
            figures["restart"] = time.perf_counter() - began
            await crowd.until(lambda: crowd.drops >= everyone and len(crowd.online) == everyone)
            figures["back"] = time.perf_counter() - began
            figures["playing"] = time.process_time() - used_s
        return figures
    finally:
        await crowd.close()


async def _nats(server, devices):
    """Each connection has a durable consumer, as each of our devices has a mailbox."""

    async def ignore(message):
        pass

    connections = [await server.connect()]
    stream = await server.new_stream(connections[0], devices + 1)
    connections.append((await server.mailbox(stream, "first", ignore))[0])
    empty_mib = memory_mib(*server.pids)
    for number in range(devices):
        connections.append((await server.mailbox(stream, f"to{number}", ignore))[0])
    await asyncio.sleep(1)
    figures = {"memory": (memory_mib(*server.pids) - empty_mib) * 1024 / devices}
    for connection in connections:
        await connection.close()
    return figures


def _side(bench, server, measure, devices):
    """A new server each round, since memory that was freed is not given back."""
    while True:
        with server(bench) as broker, _no_collector():
            broker.start()
            broker.wait_until_started()
            figures = uvloop.run(measure(broker, bench.scaled(devices)))
        yield figures


def _held(devices):
    return partial(_side, server=OurBroker, measure=partial(_ours, beats=True), devices=devices)


def _row(label, figure, unit, target):
    return Row(f"10,000 devices, {label}", figure, unit, target, ("1,000 devices",), ours="10,000 devices")


SCENARIOS = [
    Scenario(
        "connections",
        "broker",
        "the memory that each of 1,000 idle connections takes",
        {
            "peerhail": partial(_side, server=OurBroker, measure=partial(_ours, beats=False), devices=1000),
            _NATS: partial(_side, server=Nats, measure=_nats, devices=1000),
        },
        [Row("Broker, idle memory a connection", "memory", "KiB", at_most(0.4), (_NATS,))],
    ),
    Scenario(
        "crowd",
        "broker",
        "1,000 and 10,000 devices on one replica, through a heartbeat and a restart",
        {"1,000 devices": _held(1000), "10,000 devices": _held(10_000)},
        [
            _row("dropped while held", "dropped", "", limit(0)),
            _row("all back after a restart", "back", "s", limit(30)),
            _row("of that, the broker's stop and start", "restart", "s", None),
            _row("CPU time spent playing them meanwhile", "playing", "s", None),
            # The same for each device is linear; the rest allows for how memory is handed out.
            _row("memory a device", "memory", "KiB", at_most(1.2)),
            _row("CPU", "cpu", "%", at_most(10)),
        ],
        most_rounds=1,
    ),
]
