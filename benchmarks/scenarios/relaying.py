"""The broker against NATS JetStream, with messages of 1 KB that are stored, confirmed and acknowledged."""

import asyncio
import time
from functools import partial
from statistics import median

import uvloop

from benchmarks.arrivals import PATIENCE_S, check
from benchmarks.channels import Nats, Opaque, OurBroker, Sealed
from benchmarks.rounds import Scenario
from benchmarks.rows import Row, at_least, at_most
from device_agent.messages import transfer

_ROUND_S = 1.5
_WINDOW = 4096  # messages under way
_PAIRS = 50

SYNCED, PACKED, DEFAULT = "NATS sync always", "NATS packed by 64", "NATS default"
_PACKED_ALIKE, _ONE_STREAM = f"NATS packed by {transfer._BATCH}", "NATS sync always, one stream"


async def _drive(channel, until, batch, window):
    """Returns what each step took."""
    took_s = []
    while (began := time.perf_counter()) < until or not took_s:
        await channel.send(batch)
        await channel.settle(window)
        took_s.append(time.perf_counter() - began)
    await channel.settle()
    return took_s


async def _round(opening, round_s, batch, window):
    async with opening as channels:
        try:
            async with asyncio.timeout(round_s + PATIENCE_S):
                await asyncio.gather(*(_drive(one, time.perf_counter() + 0.1, 1, 0) for one in channels))
                before, began = sum(one.sent for one in channels), time.perf_counter()
                steps = await asyncio.gather(
                    *(_drive(one, began + round_s, batch, window) for one in channels)
                )
                rate = (sum(one.sent for one in channels) - before) / (time.perf_counter() - began)
            await asyncio.sleep(0.1)  # for any second copy
        finally:
            for channel in channels:
                check(channel.arrived, channel.sent)
    return {"rate": rate, "p50": median(steps[0]) * 1e6}


def _side(bench, server, options, pairs=1, batch=1, window=0):
    with server(bench) as broker:
        broker.start()
        broker.wait_until_started()
        while True:
            yield uvloop.run(_round(broker.channels(pairs, **options), _ROUND_S * bench.size, batch, window))


def _sides(load, kind, more=()):
    sides = {
        "peerhail": (OurBroker, {"kind": kind}),
        SYNCED: (Nats, {}),
        DEFAULT: (partial(Nats, sync_always=False), {}),
        **{name: (Nats, options) for name, options in dict(more).items()},
    }
    return {
        name: partial(_side, server=server, options=options, **load)
        for name, (server, options) in sides.items()
    }


SCENARIOS = [
    Scenario(
        "single",
        "broker",
        "one opaque message at a time, until it is confirmed and received",
        _sides({}, Opaque),
        [Row("Broker, one at a time, p50", "p50", "µs", at_most(1.5), (SYNCED,), (DEFAULT,))],
    ),
    Scenario(
        "pairs",
        "broker",
        f"{_PAIRS} pairs of devices, each with one opaque message under way",
        _sides({"pairs": _PAIRS}, Opaque, {_ONE_STREAM: {"one_stream": True}}),
        [Row(f"Broker, {_PAIRS} pairs", "rate", "a second", at_least(3), (SYNCED, _ONE_STREAM), (DEFAULT,))],
    ),
    Scenario(
        "pipelined",
        "broker",
        "one pair at full speed; only peerhail's messages are sealed and signed",
        _sides(
            {"batch": transfer._BATCH, "window": _WINDOW},
            Sealed,
            {PACKED: {"pack": 64}, _PACKED_ALIKE: {"pack": transfer._BATCH}},
        ),
        [
            Row(
                "Broker, pipelined, sealed and signed",
                "rate",
                "a second",
                at_least(10),
                (SYNCED,),
                (DEFAULT,),
            ),
            Row(
                "The same, against a client that packs",
                "rate",
                "a second",
                at_least(0.7),
                (PACKED,),
                (_PACKED_ALIKE,),
            ),
        ],
    ),
]
