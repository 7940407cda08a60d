"""What one account's messages pay when another client floods the broker."""

import asyncio
import multiprocessing
import random
import time
from functools import partial

import uvloop

from benchmarks.arrivals import PATIENCE_S, check
from benchmarks.channels import Opaque, OurBroker
from benchmarks.flooders import FLOODERS, flood
from benchmarks.rounds import Scenario, percentiles
from benchmarks.rows import Row, at_most

_ROUND_S = 3
_BUILDS_UP_S = 2  # the flood has used up its allowances by then
_QUIET = "no flood"


async def _measure(broker, name, size):
    processes = multiprocessing.get_context("spawn")
    flooder = processes.Process(target=flood, args=(name, broker.place, ready := processes.Event()))
    took_ms = []
    async with broker.channels(1, Opaque) as (channel,):
        try:
            if name != _QUIET:
                flooder.start()
                assert await asyncio.to_thread(ready.wait, PATIENCE_S)
                await asyncio.sleep(_BUILDS_UP_S * size)
            until = time.perf_counter() + _ROUND_S * size
            while (began := time.perf_counter()) < until or len(took_ms) < 2:
                await channel.send(1)
                await asyncio.wait_for(channel.settle(), PATIENCE_S)
                took_ms.append((time.perf_counter() - began) * 1000)
                await asyncio.sleep(random.uniform(0.002, 0.012))
            assert name == _QUIET or flooder.is_alive(), "the flood ended early"
        finally:
            if flooder.pid:
                flooder.kill()
                flooder.join()
        check(channel.arrived, channel.sent)
    return percentiles(took_ms)


def _side(bench, name):
    with OurBroker(bench) as broker:
        broker.start()
        broker.wait_until_started()
        while True:
            yield uvloop.run(_measure(broker, name, bench.size))


SCENARIOS = [
    Scenario(
        "flood",
        "flood",
        "one account's messages, one at a time, while another client takes all that it can",
        {name: partial(_side, name=name) for name in (_QUIET, *FLOODERS)},
        [
            Row(f"{name.capitalize()}, {figure}", figure, "ms", target, (_QUIET,), ours=name)
            for name in FLOODERS
            for figure, target in (("p50", at_most(1.25)), ("p99", None))
        ],
    )
]
