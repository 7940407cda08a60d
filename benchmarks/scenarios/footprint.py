"""What each tool costs a chat and a computer when no message moves."""

import json
import re
import time
from pathlib import Path
from statistics import median

from benchmarks.arrivals import Arrivals, note
from benchmarks.machine import Machine, cpu_s, memory_mib, wakeups
from benchmarks.ours import account
from benchmarks.peers import Hcom, Puenteo, hcom_pair, puenteo_pair
from benchmarks.rounds import Scenario, median_ms
from benchmarks.rows import Row, at_most, limit
from broker.protocol.limits import HEARTBEAT_S
from tests.support.waiting import eventually

_ORDINARY_TOOLS = ("Bash", "Read", "Edit", "Write")
_PEERS = ("hcom", "puenteo")


def _chat_processes(bench, machine):
    """A start lasts until the MCP handshake is answered. The first is not counted."""
    while True:
        starts_ms, sizes = [], []
        for number in range(1 + bench.scaled(10)):
            began = time.perf_counter()
            chat = machine.mcp(f"chat-{number}")
            starts_ms.append((time.perf_counter() - began) * 1000)
            text = chat.welcome.get("instructions", "")
            for tool in chat.tools():
                shown = {key: tool.get(key) for key in ("name", "description", "inputSchema")}
                text += json.dumps(shown, separators=(",", ":"), ensure_ascii=False)
            sizes.append(memory_mib(chat.process.pid))
            chat.close()
        yield {"start": median(starts_ms[1:]), "memory": median(sizes[1:]), "context": len(text)}


def ours_chat(bench):
    with account(bench, 1) as (here,):
        yield from _chat_processes(bench, here)


def puenteo_chat(bench):
    with Puenteo(bench) as here:
        yield from _chat_processes(bench, here)


def hcom_chat(bench):
    """Its lightest process for a chat is the one that waits for mail."""
    with Hcom(bench) as here:
        context = len(here.cli("start"))
        here.listener(Arrivals())
        while True:
            yield {"memory": memory_mib(here.waiting.pid), "context": context}


def processes_for_a_tool_call(settings):
    """The most that Claude Code would start around one ordinary call, by the hooks that were installed."""
    hooks = settings.get("hooks", {})
    groups = [group for event in ("PreToolUse", "PostToolUse") for group in hooks.get(event, [])]
    return max(
        sum(
            len(group["hooks"])
            for group in groups
            if group.get("matcher", "*") == "*" or re.search(group["matcher"], tool)
        )
        for tool in _ORDINARY_TOOLS
    )


def _hooks_in(path):
    return {"processes": processes_for_a_tool_call(json.loads(path.read_text()))}


def ours_hooks(bench):
    with account(bench, 1) as (here,):
        yield _hooks_in(here.connect_claude() / "hooks" / "hooks.json")


def hcom_hooks(bench):
    with Hcom(bench, borrowed=("bash", "sh", "env", "rm")) as here:
        here.stand_in_for_claude()
        here.launch("hcom", "claude", "--run-here", stdout=None)
        kept = here.folder / "claude-arguments"
        given = eventually(lambda: kept.exists() and re.search(r"--settings\n(.+)\n", kept.read_text()))
        yield _hooks_in(Path(given[1]))


def puenteo_hooks(bench):
    with Puenteo(bench) as here:
        (here.folder / ".claude").mkdir()
        here.cli("install", "--hooks")
        yield _hooks_in(here.folder / ".claude" / "settings.json")


def _timings(bench, action, figures=("ms",)):
    while True:
        yield dict.fromkeys(figures, median_ms(action, bench.scaled(20)))


def bare_python(bench):
    with Machine(bench, bench.programs) as here:
        yield from _timings(bench, lambda: here.execute("python", "-c", "pass"), ("ms", "prompt", "stop"))


def ours_list(bench):
    with account(bench, 1) as (here,):
        here.listener("bert", Arrivals())
        assert "bert" in here.cli("chats")
        yield from _timings(bench, lambda: here.cli("chats"))


def hcom_list(bench):
    with Hcom(bench) as here:
        here.listener(Arrivals())
        yield from _timings(bench, lambda: here.cli("list"))


def puenteo_list(bench):
    with Puenteo(bench) as here:
        here.listener("bert", Arrivals())
        yield from _timings(bench, lambda: here.cli("ps"))


def ours_hook(bench):
    with account(bench, 1) as (here,):
        program = Path(__file__).parents[1] / "hook_runner.py"
        runner = here.launch("python", "-P", program, here.connect_claude())
        chat = runner.stdout.readline().decode().strip()
        eventually(lambda: here.client.chats()["chats"])
        while True:
            turns = []
            for number in range(bench.scaled(15)):
                sent = here.client.send(chat, note(number))
                assert here.client.reply_to(sent, timeout=30)["state"] == "delivered"
                turns.append(json.loads(runner.stdout.readline()))
                assert turns[-1]["text"].count("note ") == 1 and note(number) in turns[-1]["text"]
            yield {figure: median(turn[figure] for turn in turns) for figure in ("prompt", "stop")}


def _idle(bench, machine, suffix=""):
    """For a whole heartbeat."""
    pid, window_s = machine.pid, HEARTBEAT_S * bench.size
    time.sleep(min(1, window_s))
    used_s, woken = cpu_s(pid), wakeups(pid)
    time.sleep(window_s)
    return {
        f"cpu{suffix}": (cpu_s(pid) - used_s) / window_s * 100,
        f"wakeups{suffix}": (wakeups(pid) - woken) / window_s,
        f"memory{suffix}": memory_mib(pid),
    }


def ours_idle(bench):
    """The device that does not host the broker, as the peers' relays are not counted either."""
    with account(bench, 2) as (_, there):
        before = _idle(bench, there)
        there.connect_claude()
        there.mcp("anna").call("list_chats")
        yield before | _idle(bench, there, " after")


def _peer_idle(bench, pair):
    with pair(bench, Arrivals()) as (_, there, _):
        figures = _idle(bench, there)
        yield figures | {f"{name} after": value for name, value in figures.items()}


SCENARIOS = [
    Scenario(
        "chat",
        "users",
        "the process that each chat runs, and the text added to its context",
        {"peerhail": ours_chat, "hcom": hcom_chat, "puenteo": puenteo_chat},
        [
            Row("Process per chat, start", "start", "ms", at_most(0.5), ("puenteo",)),
            Row("Process per chat, memory", "memory", "MiB", at_most(0.5), ("puenteo",), ("hcom",)),
            Row("Text added to a chat's context", "context", "characters", limit(6000), beside=_PEERS),
        ],
    ),
    Scenario(
        "tool-calls",
        "users",
        "the hooks that run around a chat's ordinary tool calls",
        {"peerhail": ours_hooks, "hcom": hcom_hooks, "puenteo": puenteo_hooks},
        [Row("Processes started for an ordinary tool call", "processes", "", limit(0), beside=_PEERS)],
        most_rounds=1,
    ),
    Scenario(
        "list",
        "users",
        "listing chats from the CLI",
        {"peerhail": ours_list, "bare Python": bare_python, "hcom": hcom_list, "puenteo": puenteo_list},
        [Row("List from the CLI", "ms", "ms", at_most(3), ("bare Python",), _PEERS)],
    ),
    Scenario(
        "hook",
        "users",
        "Claude Code's hooks on a message",
        {"peerhail": ours_hook, "bare Python": bare_python},
        [
            Row("The hook that lets a message in", "prompt", "ms", against=("bare Python",)),
            Row("The hook at the end of its turn", "stop", "ms", against=("bare Python",)),
        ],
    ),
    Scenario(
        "idle",
        "users",
        "the idle agent, before and after a chat attaches",
        {
            "peerhail": ours_idle,
            "hcom": lambda bench: _peer_idle(bench, hcom_pair),
            "puenteo": lambda bench: _peer_idle(bench, puenteo_pair),
        },
        [
            Row("Idle agent, CPU", "cpu", "%", limit(0.1)),
            Row("Idle agent, memory", "memory", "MiB", limit(60)),
            Row("Idle agent with a chat, CPU", "cpu after", "%", limit(0.1), beside=_PEERS),
            Row("Idle agent with a chat, memory", "memory after", "MiB", limit(110), beside=_PEERS),
            Row("Idle agent with a chat, wake-ups", "wakeups after", "a second", limit(1), beside=_PEERS),
        ],
        most_rounds=1,
    ),
]
