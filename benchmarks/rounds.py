"""Runs a scenario's sides in turn, in a new order each round.

A side is a generator. It sets itself up, yields one round's figures each time that it is asked, and tidies
up when it is closed.
"""

import random
import shutil
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from benchmarks.rows import Row


@dataclass
class Bench:
    folder: Path
    programs: Path  # holds `peerhail` and its Python
    size: float = 1
    _numbers: count = field(default_factory=count)

    def new_folder(self):
        folder = self.folder / str(next(self._numbers))
        folder.mkdir(parents=True)
        return folder

    def scaled(self, full, least=3):
        return max(least, round(full * self.size))


@dataclass(frozen=True)
class Scenario:
    name: str
    table: str
    about: str
    sides: dict[str, Callable]
    rows: list[Row]
    most_rounds: int = sys.maxsize  # for those that mostly wait, or that count


def run(scenario, bench, rounds, wanted=lambda side: True):
    """A side that fails keeps none of its figures, and the others go on."""
    began, rounds = time.monotonic(), min(rounds, scenario.most_rounds)
    sides = {name: side(bench) for name, side in scenario.sides.items() if wanted(name)}
    samples, failures = {name: {} for name in sides}, {}
    try:
        for _ in range(rounds):
            for name in random.sample([*samples], len(samples)):
                try:
                    for figure, value in next(sides[name]).items():
                        samples[name].setdefault(figure, []).append(value)
                except Exception as error:
                    traceback.print_exc()
                    failures[name] = " ".join(f"{type(error).__name__}: {error}".split())[:200]
                    del samples[name]
    finally:
        for side in sides.values():
            side.close()
        shutil.rmtree(bench.folder, ignore_errors=True)
    took_s = round(time.monotonic() - began)
    return {"rounds": rounds, "size": bench.size, "took_s": took_s, "samples": samples, "failures": failures}


def time_ms(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def median_ms(action, repeats):
    """After one call that warms the caches."""
    action()
    return statistics.median(time_ms(action) for _ in range(repeats))


def percentiles(values):
    cuts = statistics.quantiles(values, n=100, method="inclusive")
    return {"p50": cuts[49], "p99": cuts[98]}
