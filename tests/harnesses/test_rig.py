"""The rig itself: its isolation, and every kind of step in every real harness."""

import asyncio
import html
import json
import os
import re
import sys
from pathlib import Path

import acp
import psutil
import pytest

from tests.rig import (
    ACP_COMMANDS,
    Echo,
    Edit,
    Gate,
    Machine,
    Mcp,
    Say,
    Shell,
    SubAgent,
    Think,
    Write,
    wait_until,
)

TUIS = ["claude", "codex"]

MCP_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("peerhail")
@server.tool(meta={"anthropic/alwaysLoad": True})
def shout(text: str) -> str:
    "Say it louder."
    return text.upper()
server.run()
"""


class AgreeableClient:
    def __init__(self):
        self.said = ""

    async def request_permission(self, options, **_):
        once = next(option for option in options if option.kind == "allow_once")
        outcome = acp.schema.AllowedOutcome(outcome="selected", option_id=once.option_id)
        return acp.RequestPermissionResponse(outcome=outcome)

    async def session_update(self, update, **_):
        if update.session_update == "agent_message_chunk":
            self.said += update.content.text


def working_script(model, machine):
    """Thinks, writes a file, edits it, runs a command, and says "after 42"."""
    notes = machine.project / "notes.txt"
    return model.script(
        Think("Let me see."),
        Write(notes, "before\n"),
        Say("Now the edit."),
        Edit(notes, "before", "after"),
        Shell("echo $(cat notes.txt) $((6 * 7))"),
        Echo(),
    )


def test_the_sandbox_has_no_network_but_loopback():
    assert [name for name, stats in psutil.net_if_stats().items() if stats.isup] == ["lo"]
    assert Path("/proc/net/route").read_text().splitlines()[1:] == []


def test_the_sandbox_has_its_own_processes_home_and_variables():
    assert os.getppid() == 1
    assert Path.home() == Path("/tmp/home")
    assert {name for name in os.environ if not name.startswith("PYTEST")} == {"PATH", "HOME", "LANG", "TERM"}


def test_closing_a_machine_ends_its_daemons_and_no_others(model, other_machine):
    daemon = ("sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $!")
    spared = int(other_machine.run(*daemon).stdout)
    with Machine(model) as machine:
        ended = int(machine.run(*daemon).stdout)
    wait_until(lambda: not psutil.pid_exists(ended))  # Killed, and reaped too.
    assert psutil.pid_exists(spared)


@pytest.mark.parametrize("harness", TUIS)
def test_a_tui_follows_a_script(model, machine, harness):
    chat = getattr(machine, harness)()
    script = working_script(model, machine)
    chat.submit(script)
    assert "after 42" in model.wait_done(script).results[-1]
    chat.wait_for("after 42")
    assert {request.turn for request in model.requests} == {1}

    task = model.script(Say("Done below."))
    script = model.script(SubAgent(task))
    chat.submit(html.escape(json.dumps({"text": f"<b>{script}</b>"})))
    assert model.wait_done(script).turn == 2
    assert "after 42" not in model.wait_done(task).text


@pytest.mark.parametrize("harness", TUIS)
def test_a_gate_keeps_a_tui_busy_and_an_interrupt_ends_the_script(model, machine, harness):
    chat = getattr(machine, harness)()
    first, second = Gate(), Gate()
    script = model.script(first, Shell("true"), second, Shell("touch too-late"))
    chat.submit(script)
    first.wait_reached()
    chat.submit("news for the busy")
    chat.wait_for(re.compile("queued messages|to be submitted"))
    first.release()
    shown = model.wait_for("news for the busy")
    assert (shown.script, shown.turn, shown.count("news for the busy")) == (script, 1, 1)

    second.wait_reached()
    chat.press("Escape")
    chat.wait_for("nterrupted")
    second.release()
    chat.submit("something else")
    shown = model.wait_for("something else")
    assert (shown.script, shown.turn) == (None, 2)
    chat.wait_for("Noted.")
    assert not (machine.project / "too-late").exists()


@pytest.mark.parametrize("harness", TUIS)
def test_a_tui_calls_an_mcp_tool_once_the_person_agrees(model, machine, harness):
    machine.run(harness, "mcp", "add", "peerhail", "--", sys.executable, "-c", MCP_SERVER)
    chat = getattr(machine, harness)()
    script = model.script(Mcp("shout", {"text": "quiet"}), Echo())
    chat.submit(script)
    chat.choose({"claude": "1. Yes", "codex": "1. Allow"}[harness])
    assert "QUIET" in model.wait_done(script).results[-1]


@pytest.mark.parametrize("harness", ACP_COMMANDS)
async def test_an_acp_agent_follows_a_script(model, machine, harness):
    client = AgreeableClient()
    server = acp.schema.McpServerStdio(
        name="peerhail", command=sys.executable, args=["-c", MCP_SERVER], env=[]
    )
    started = acp.spawn_agent_process(client, *ACP_COMMANDS[harness], env=machine.env, cwd=machine.project)
    async with started as (agent, _), asyncio.timeout(120):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        chat = await agent.new_session(cwd=str(machine.project), mcp_servers=[server])
        task = model.script(Say("Done below."))
        delegation = [SubAgent(task)] if harness == "opencode" else []
        second = model.script(*delegation, Mcp("shout", {"text": "quiet"}), Echo())
        for script in (working_script(model, machine), second):
            end = await agent.prompt(
                session_id=chat.session_id, prompt=[acp.schema.TextContentBlock(type="text", text=script)]
            )
            assert end.stop_reason == "end_turn"
    assert "after 42" in client.said and "QUIET" in client.said
    assert model.wait_done(second).turn == 2
    if delegation:
        assert "after 42" not in model.wait_done(task).text
