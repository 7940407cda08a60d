"""Numbered messages, and the check that each arrived once and in order."""

import re
import threading
import time
from collections import Counter
from contextlib import suppress

PATIENCE_S = 60
# A second copy would come on the heels of the first.
_LINGER_S = 0.1

_NUMBER = re.compile(rb"note (\d+): ")
_PROSE = "The tests pass on this branch now, so please rebase and tell me what still fails on your side. " * 2


class Misdelivery(Exception):
    pass


def note(number):
    return f"note {number}: {_PROSE.strip()}"


def check(arrived, count, senders=1):
    """Numbers from 0 to `count` were dealt to the senders in turn. Each sender's must keep their order."""
    copies = Counter(arrived)
    if lost := [number for number in range(count) if number not in copies]:
        raise Misdelivery(f"{len(lost)} of {count} messages never arrived, the first being {lost[0]}")
    if extra := [number for number, seen in copies.items() if seen > 1 or not 0 <= number < count]:
        raise Misdelivery(f"{len(extra)} messages arrived more often than they were sent, such as {extra[0]}")
    latest = {}
    for number in arrived:
        if number < latest.get(number % senders, -1):
            raise Misdelivery(f"message {number} arrived after {latest[number % senders]}")
        latest[number % senders] = number


class Arrivals:
    """What listeners print. A message has arrived when its line can be read."""

    def __init__(self):
        self._changed = threading.Condition()
        self.reset()

    def reset(self):
        self._numbers, self._times = [], []

    def read(self, lines):
        with suppress(ValueError), lines:  # its machine may close it first
            for line in lines:
                now = time.perf_counter()
                if found := _NUMBER.search(line):
                    with self._changed:
                        self._numbers.append(int(found[1]))
                        self._times.append(now)
                        self._changed.notify()

    def follow(self, process):
        threading.Thread(target=self.read, args=[process.stdout], daemon=True).start()

    def wait(self, count, senders=1):
        """When the last of that many came."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self._times) >= count, PATIENCE_S):
                check(self._numbers, count, senders)
            return self._times[count - 1]

    def check(self, count, senders=1):
        time.sleep(_LINGER_S)
        check(self._numbers, count, senders)
