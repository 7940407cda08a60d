"""Sends the numbered messages, and in the end sets what was sent against what arrived and what was said
of it."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field

from device_agent.errors import PeerhailError
from device_agent.rpc import Connection
from tests.ledger.fleet import FAULTS, Fleet

_IN_FLIGHT = 12
_PAUSE_S = 0.03


@dataclass
class Balance:
    accepted: int = 0
    arrived: int = 0
    lost: int = 0
    doubled: int = 0
    out_of_order: int = 0
    wrongly_receipted: int = 0
    crashes_logged: int = 0
    faults: Counter = field(default_factory=Counter)

    @property
    def clean(self):
        return not (
            self.lost or self.doubled or self.out_of_order or self.wrongly_receipted or self.crashes_logged
        )


class Sender:
    """One device's messages: each says who sent it, and has a number that only rises."""

    def __init__(self, device, others):
        self.device = device
        self.accepted = set()
        self._addresses = itertools.cycle(other.inbox.events[0]["chat"]["address"] for other in others)
        self._numbers = itertools.count()

    def reach(self, count, enough):
        """A call that its agent's death cuts short has not been accepted, though its message may yet
        arrive."""
        while len(self.accepted) < count and not enough.is_set():
            with suppress(PeerhailError), closing(Connection(self.device.home)) as connection:
                batch = range(min(_IN_FLIGHT, count - len(self.accepted)))
                for _ in batch:
                    text = f"{self.device.name} {next(self._numbers)}"
                    connection.send("send", {"address": next(self._addresses), "text": text})
                for _ in batch:
                    self.accepted.add(connection.receive()["text"])
            time.sleep(_PAUSE_S)


def _drain(devices, patience_s):
    """Until no mail is open, or none has moved for that long."""
    waiting, since = None, time.monotonic()
    while waiting != 0 and time.monotonic() - since < patience_s:
        time.sleep(0.2)
        now = sum(device.call("status")["waiting"]["outgoing"] for device in devices)
        if now != waiting:
            waiting, since = now, time.monotonic()


def _audit(devices, senders, balance):
    arrivals = Counter(text for device in devices for text in device.inbox.texts)
    balance.arrived = len(arrivals)
    balance.doubled = sum(count - 1 for count in arrivals.values())
    for device, sender in itertools.product(devices, senders):
        numbers = [
            int(text.split()[1]) for text in device.inbox.texts if text.split()[0] == sender.device.name
        ]
        balance.out_of_order += sum(later < earlier for earlier, later in itertools.pairwise(numbers))
    where = {text: f"inbox@{device.name}" for device in devices for text in device.inbox.texts}
    for sender in senders:
        balance.accepted += len(sender.accepted)
        balance.lost += len(sender.accepted - arrivals.keys())
        reports = sender.device.call("messages", count=100_000)["messages"]
        balance.wrongly_receipted += len(sender.accepted - {report["text"] for report in reports})
        balance.wrongly_receipted += sum(
            (one["state"] == "delivered") != (where.get(one["text"]) == one["to"]) for one in reports
        )
        balance.crashes_logged += sender.device.log().count("Traceback")


def run(
    folder,
    *,
    messages,
    faults,
    seed,
    kinds=FAULTS,
    device_env=None,
    patience_s=120,
    only_during_faults=False,
    say=lambda line: None,
):
    """Every kind of fault comes once before any comes again, each while messages are under way."""
    chance, balance = random.Random(seed), Balance()
    order = itertools.chain.from_iterable(chance.sample(kinds, len(kinds)) for _ in itertools.count())
    with Fleet(folder, chance, device_env or {}) as fleet, ThreadPoolExecutor(4) as pool:
        senders = [
            Sender(one, [other for other in fleet.devices if other is not one]) for one in fleet.devices
        ]
        for number, fault in enumerate(itertools.islice(order, faults), 1):
            # Mostly from health, but now and then on the heels of the last fault.
            if chance.random() < 0.8:
                fleet.await_links()
            share, enough = -(-messages * number // faults // 4), threading.Event()
            sending = [pool.submit(sender.reach, share, enough) for sender in senders]
            time.sleep(chance.uniform(0, 0.1))
            say(f"{number} {fault.__name__}")
            fault(fleet)
            balance.faults[fault.__name__] += 1
            if only_during_faults:
                enough.set()
            for one in sending:
                one.result()
        _drain(fleet.devices, patience_s)
        _audit(fleet.devices, senders, balance)
    return balance
