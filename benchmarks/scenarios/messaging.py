"""Sending, reading and presence, against the tools that a user would pick instead."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

from benchmarks.arrivals import Arrivals, note
from benchmarks.claude_files import LAST_REPLY, write_transcript
from benchmarks.machine import kill
from benchmarks.ours import account
from benchmarks.peers import Hcom, Puenteo, hcom_pair, puenteo_pair
from benchmarks.rounds import Scenario, median_ms, percentiles
from benchmarks.rows import Row, at_least, faster, limit
from device_agent.rules import limits

_WARM_UP = 3
_MESSAGES = 117
# puenteo takes a fifth of a second for each, and few messages can only flatter its p99.
_FEW_MESSAGES = 20
_IN_FLIGHT = 32
_PRESENCE_CAP_S = 10


def one_at_a_time(send, arrivals, messages):
    """From just before the send until the listener has printed it."""
    arrivals.reset()
    took_ms = []
    for number in range(_WARM_UP + messages):
        # Long enough for a listener to be waiting again, and uneven, to fall in step with nobody's timer.
        time.sleep(random.uniform(0.02, 0.04))
        began = time.perf_counter()
        send(number)
        took_ms.append((arrivals.wait(number + 1) - began) * 1000)
    arrivals.check(len(took_ms))
    return percentiles(took_ms[_WARM_UP:])


def _mcp_round(here, there, prefix, messages):
    """New chats, and as many pairs of them as the limits ask for, each pair under its own grant."""
    arrivals, senders, listeners, routes = Arrivals(), {}, {}, []
    for number in range(_WARM_UP + messages):
        sender = f"{prefix}-sender-{number // limits.MESSAGES.count}"
        group = number // (limits.RECEIVED.count // limits.MESSAGES_TO_ONE.count * limits.MESSAGES.count)
        listener = (
            f"{prefix}-listener-{group}-{number % limits.MESSAGES.count // limits.MESSAGES_TO_ONE.count}"
        )
        if sender not in senders:
            senders[sender] = here.mcp(sender)
            senders[sender].call("list_chats")
        if listener not in listeners:
            listeners[listener] = there.listener(listener, arrivals)
        if (route := (sender, f"{listener}@{there.name}")) not in routes:
            here.client.allow(*route)
        routes.append(route)

    def send(number):
        sender, address = routes[number]
        senders[sender].call("send_message", chat=address, text=note(number))

    figures = one_at_a_time(send, arrivals, messages)
    for sender in senders.values():
        sender.close()
    for listener in listeners.values():
        listener.kill()
    return figures


def ours_mcp(bench, devices):
    with account(bench, devices) as machines:
        for round in count():
            yield _mcp_round(machines[0], machines[-1], f"round-{round}", bench.scaled(_MESSAGES))


def ours_cli(bench):
    with account(bench, 2) as (here, there):
        there.listener("bert", arrivals := Arrivals())
        while True:
            yield one_at_a_time(
                lambda number: here.cli("send", f"bert@{there.name}", note(number)),
                arrivals,
                bench.scaled(_MESSAGES),
            )


def hcom_send(bench):
    with hcom_pair(bench, arrivals := Arrivals()) as (here, _, bert):
        while True:
            yield one_at_a_time(
                lambda number: here.send(bert, note(number)), arrivals, bench.scaled(_MESSAGES)
            )


def hcom_local(bench):
    with Hcom(bench) as here:
        here.cli("start", "--as", "anna")
        here.listener(arrivals := Arrivals())
        while True:
            yield one_at_a_time(
                lambda number: here.send("bert", note(number)), arrivals, bench.scaled(_MESSAGES)
            )


def _puenteo_mcp(here, name, address):
    chat = here.mcp(name)
    return lambda number: chat.call("send", to=address, text=note(number))


def _puenteo_cli(here, name, address):
    return lambda number: here.cli("send", address, note(number), "--as", f"claude:{name}")


def puenteo_send(bench, route):
    while True:
        with puenteo_pair(bench, arrivals := Arrivals()) as (here, _, bert):
            messages = min(_FEW_MESSAGES, bench.scaled(_FEW_MESSAGES))
            figures = one_at_a_time(route(here, "anna", bert), arrivals, messages)
        yield figures


def puenteo_local(bench):
    """A new sender each round: one may send 120 messages in ten minutes."""
    with Puenteo(bench) as here:
        here.listener("bert", arrivals := Arrivals())
        for round in count():
            send = _puenteo_mcp(here, f"anna-{round}", "claude:bert")
            yield one_at_a_time(send, arrivals, min(_MESSAGES, bench.scaled(_MESSAGES)))


def _reads(bench, read):
    def checked():
        assert LAST_REPLY in read()

    while True:
        yield {"p50": median_ms(checked, bench.scaled(20))}


def ours_read(bench):
    with account(bench, 2) as (here, there):
        address = f"{write_transcript(there, 100_000).stem}@{there.name}"
        there.connect_claude()
        yield from _reads(bench, lambda: here.cli("read", address, "--turns", "10"))


def hcom_read(bench):
    with hcom_pair(bench, Arrivals()) as (here, there, bert):
        there.give_transcript(write_transcript(there, 100_000))
        yield from _reads(bench, lambda: here.cli("transcript", bert, "--last", "10"))


def send_all(send, messages, in_flight):
    def send_share(first):
        for number in range(first, messages, in_flight):
            send(number)

    with ThreadPoolExecutor(in_flight) as threads:
        list(threads.map(send_share, range(in_flight)))


def _burst(send, arrivals, messages, in_flight):
    arrivals.reset()
    began = time.perf_counter()
    send_all(send, messages, in_flight)
    took_s = arrivals.wait(messages, in_flight) - began
    arrivals.check(messages, in_flight)
    return {"rate": messages / took_s}


def ours_burst(bench):
    with account(bench, 2) as (here, there):
        there.listener("bert", arrivals := Arrivals())
        bert = f"bert@{there.name}"
        while True:
            yield _burst(
                lambda number: here.client.send(bert, note(number)), arrivals, bench.scaled(3000), _IN_FLIGHT
            )


def hcom_burst(bench, in_flight):
    with hcom_pair(bench, arrivals := Arrivals()) as (here, _, bert):
        while True:
            yield _burst(lambda number: here.send(bert, note(number)), arrivals, bench.scaled(200), in_flight)


def puenteo_burst(bench):
    while True:
        with puenteo_pair(bench, arrivals := Arrivals()) as (here, _, bert):
            figures = _burst(_puenteo_mcp(here, "anna", bert), arrivals, min(50, bench.scaled(30)), 1)
        yield figures


def _until_missed(pid, shows_online, cap_s):
    assert shows_online()
    began = time.perf_counter()
    kill(pid)
    while shows_online():
        if time.perf_counter() - began > cap_s:
            return {"s": cap_s, "gave up": True}
        time.sleep(0.002)
    return {"s": time.perf_counter() - began}


def ours_killed(bench):
    with account(bench, 2) as (here, there):
        yield _until_missed(there.pid, lambda: here.presence(there) == "online", _PRESENCE_CAP_S)


def hcom_killed(bench):
    with hcom_pair(bench, Arrivals()) as (here, there, bert):
        online = re.compile(rf"{bert.partition(':')[2]}\s+online")
        there.stop_listening()
        yield _until_missed(
            there.pid, lambda: online.search(here.cli("relay")), bench.scaled(_PRESENCE_CAP_S)
        )


def puenteo_killed(bench):
    with puenteo_pair(bench, Arrivals()) as (here, there, _):
        yield _until_missed(there.pid, lambda: here.sees(there), bench.scaled(_PRESENCE_CAP_S))


SCENARIOS = [
    Scenario(
        "send",
        "users",
        "a message to a listener on another device, by MCP and from the CLI",
        {
            "peerhail MCP": partial(ours_mcp, devices=2),
            "peerhail CLI": ours_cli,
            "hcom": hcom_send,
            "puenteo MCP": partial(puenteo_send, route=_puenteo_mcp),
            "puenteo CLI": partial(puenteo_send, route=_puenteo_cli),
        },
        [
            Row(f"{label}, {cut}", cut, "ms", faster(times), ("hcom",), (f"puenteo {by}",), f"peerhail {by}")
            for label, by, times in (
                ("A chat's send to another device", "MCP", 10),
                ("Send to another device from the CLI", "CLI", 2),
            )
            for cut in ("p50", "p99")
        ],
    ),
    Scenario(
        "local",
        "users",
        "a chat's message to a listener on the same device",
        {"peerhail": partial(ours_mcp, devices=1), "hcom": hcom_local, "puenteo": puenteo_local},
        [Row("A chat's send on one device, p50", "p50", "ms", faster(2), ("puenteo",), ("hcom",))],
    ),
    Scenario(
        "read",
        "users",
        "ten turns of a chat on another device, from the CLI",
        {"peerhail": ours_read, "hcom": hcom_read},
        [Row("Read a remote chat from the CLI", "p50", "ms", faster(3), ("hcom",))],
    ),
    Scenario(
        "burst",
        "users",
        "many messages to one chat on another device",
        {
            "peerhail": ours_burst,
            "hcom": partial(hcom_burst, in_flight=1),
            "hcom, 4 at once": partial(hcom_burst, in_flight=4),
            "puenteo": puenteo_burst,
        },
        [
            Row(
                "A burst across devices",
                "rate",
                "a second",
                at_least(20),
                ("hcom", "hcom, 4 at once"),
                ("puenteo",),
            )
        ],
    ),
    Scenario(
        "killed",
        "users",
        "how long a device shows as online after kill -9",
        {"peerhail": ours_killed, "hcom": hcom_killed, "puenteo": puenteo_killed},
        [Row("A killed device stops showing online", "s", "s", limit(1), beside=("hcom", "puenteo"))],
        most_rounds=1,
    ),
]
