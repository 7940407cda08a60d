"""The same job on a small and a large input, through each interface that offers it."""

import os
import time
from contextlib import contextmanager
from functools import partial

import httpx

from benchmarks.arrivals import Arrivals, note
from benchmarks.claude_files import LAST_REPLY, write_transcript
from benchmarks.machine import MIB, memory_mib
from benchmarks.ours import account
from benchmarks.rounds import Scenario, median_ms, time_ms
from benchmarks.rows import Row, at_most
from benchmarks.scenarios.messaging import send_all
from tests.support.waiting import eventually

INTERFACES = ("CLI", "Client", "MCP", "console")


def timings(bench, machine, calls, shows):
    """Each call's answer must show that text, so that a quick refusal cannot pass for a quick answer."""
    os.sync()  # the input that was just written must not share the disk with a round
    while True:
        figures = {}
        for name, call in calls.items():
            assert shows in str(answer := call()), (name, answer)
            figures[name] = median_ms(call, bench.scaled(10))
        yield figures | {"memory": memory_mib(machine.pid)}


@contextmanager
def listing(machine):
    chat = machine.mcp("anna")
    with machine.console() as console:
        yield {
            "CLI": lambda: machine.cli("chats"),
            "Client": machine.client.chats,
            "MCP": lambda: chat.call("list_chats"),
            "console": lambda: console("recent_chats"),
        }


@contextmanager
def reading(machine, id):
    chat = machine.mcp("anna")
    with machine.console() as console:
        yield {
            "CLI": lambda: machine.cli("read", id, "--turns", "10"),
            "Client": lambda: machine.client.read(id, turns=10),
            "MCP": lambda: chat.call("read_chat", chat=id, turns=10),
            "console": lambda: console("conversation", chat=id, device=machine.name, turns=10),
        }


def chats(bench, amount):
    with account(bench, 1) as (here,):
        for _ in range(amount):
            write_transcript(here, 10_000)
        first = {"first": time_ms(here.connect_claude)}
        assert len(here.client.chats(all=True)["chats"]) == amount
        with listing(here) as calls:
            for figures in timings(bench, here, calls, "Please mend"):
                yield figures | first


def transcript(bench, amount):
    with account(bench, 1) as (here,):
        id = write_transcript(here, amount * MIB).stem
        here.connect_claude()
        with reading(here, id) as calls:
            yield from timings(bench, here, calls, LAST_REPLY)


def checkout(bench, amount):
    with account(bench, 1) as (here,):
        project = here.folder / "project"
        for number in range(amount):
            (folder := project / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.py").write_text("pass\n")
        git = partial(here.execute, here.extras / "git", "-C", project)
        git("init")
        git("add", ".")
        git("-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "--quiet", "-m", "Start")
        (project / "0" / "0.py").write_text("changed\n")
        here.listener("bert", Arrivals(), cwd=project)
        first = {"first": time_ms(here.client.chats)}
        eventually(lambda: here.client.chats()["chats"][0]["uncommitted_files"])
        with listing(here) as calls:
            for figures in timings(bench, here, calls, "bert"):
                yield figures | first


def devices(bench, amount):
    with account(bench, amount) as (here, *others), listing(here) as calls:
        for other in others:
            other.listener(f"chat of {other.name}", Arrivals())
        eventually(lambda: len(here.client.chats(all=True)["chats"]) >= len(others))
        admin = here.client.admin_token()
        with httpx.Client(headers={"Authorization": f"Bearer {admin['token']}"}, trust_env=False) as http:
            calls["status endpoint"] = lambda: http.get(admin["url"]).raise_for_status().text
            yield from timings(bench, here, calls, others[-1].name)


def mailbox(bench, amount):
    """From the start of the agent that was away until its chat has the last message."""
    senders = 8
    with account(bench, 2) as (here, there):
        arrivals, bert = Arrivals(), f"bert@{there.name}"
        listener = there.listener("bert", arrivals)
        while True:
            here.client.read(bert)
            listener.kill()
            there.cli("down")
            eventually(lambda: here.presence(there) != "online")
            arrivals.reset()
            send_all(lambda number: here.client.send(bert, note(number)), amount, senders)
            began = time.perf_counter()
            there.cli("up")
            listener = there.listener("bert", arrivals)
            took_s = arrivals.wait(amount, senders) - began
            arrivals.check(amount, senders)
            yield {"s": took_s, "memory": memory_mib(there.pid)}


def scenario(name, job, side, noun, small, large, target, figures=INTERFACES, more=(), **options):
    """`more` holds further rows, as label, figure, unit and target."""
    few, many = (f"{amount:,} {noun}" for amount in (small, large))
    rows = [(f"{job}, {figure}", figure, "ms", target) for figure in figures]
    rows += [*more, (f"{job}, the agent's memory", "memory", "MiB", None)]
    sides = {
        few: partial(side, amount=small),
        many: lambda bench: side(bench, bench.scaled(large, least=small)),
    }
    rows = [Row(f"{many}: {label}", *rest, against=(few,), ours=many) for label, *rest in rows]
    return Scenario(name, "scale", f"{job}: {few} against {many}", sides, rows, **options)


# A list or a read gives an answer of bounded size, so its time should hardly grow. A mailbox may grow in step
# with the input, and so may a list of all devices, which asks 63 others in place of one.
SCENARIOS = [
    scenario(
        "chats",
        "list",
        chats,
        "chats",
        50,
        5000,
        at_most(3),
        more=[("connect the harness", "first", "ms", at_most(100))],
    ),
    scenario("transcript", "read", transcript, "MiB of transcript", 1, 700, at_most(2)),
    scenario(
        "checkout",
        "list",
        checkout,
        "files",
        100,
        100_000,
        at_most(3),
        more=[("the first list", "first", "ms", None)],
    ),
    scenario("devices", "list", devices, "devices", 2, 64, at_most(63), (*INTERFACES, "status endpoint")),
    scenario(
        "mailbox",
        "drain",
        mailbox,
        "messages waiting",
        1000,
        10_000,
        None,
        figures=(),
        more=[("drain", "s", "s", at_most(10))],
        most_rounds=1,
    ),
]
