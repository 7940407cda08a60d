"""The commands that start a chat on someone else's word: a friend's task, and a chat's proposal."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.device_agent.harnesses.acp import odd_agent
from tests.support.mcp_chats import mcp_chat
from tests.support.waiting import eventually


@pytest.fixture
def desk(bare_device):
    device = bare_device("desk", "redis-server", "valkey-server")
    device.home.create()
    command = json.dumps([sys.executable, odd_agent.__file__])
    Path(device.home.config).write_text(f'[acp.odd]\ncommand = {command}\nread_only_mode = "look"\n')
    assert device.json("connect", "Odd")["harness"] == "odd"
    return device


def request(device, *answered):
    return eventually(
        lambda: [one for one in device.call("approvals")["approvals"] if one["id"] not in answered]
    )[0]["id"]


def test_a_friends_task_runs_where_it_is_approved_and_its_result_returns(desk, new_device):
    desk.host()
    friend = new_device("friend")
    signup = [sys.executable, "-P", "-m", "broker", "signup", "--data", desk.home.broker]
    friend.run("join", stdin=subprocess.check_output(signup, env=desk.env, text=True, timeout=60))
    friend.run("friends", "add", "Zoë", stdin=desk.json("friends", "invite", "Friend")["invite"])
    friend.run("friends", "send", "ZOE\u0308", "Which schema?")

    task = request(desk)
    assert "  | Which schema?" in desk.run("approvals").stdout
    (project := desk.folder / "project").mkdir()
    desk.run("approve", task.upper(), "--project", "project", "--harness", "ODD")
    result = request(desk, task)
    assert "Which schema?" in (project / "history").read_text()
    assert not friend.json("friends", "tasks")["tasks"][0]["result"]
    desk.run("approve", result)
    eventually(lambda: "Result:\n  | look" in friend.run("friends", "tasks").stdout)


async def test_a_proposal_starts_once_with_the_persons_own_brief(desk):
    async with mcp_chat(desk, "planner") as planner:
        await planner.call("propose_orchestra", brief="Speed up the import.")
    assert "  | Speed up the import." in desk.run("orchestra").stdout
    (proposal,) = desk.json("orchestra")["proposals"]

    chat = desk.json("orchestra", "start", proposal["id"], "--brief", "-", stdin="Only measure it.")["chat"]
    assert chat["orchestra"] and chat["harness"] == "odd"
    desk.run("wait", chat["address"])
    assert "Only measure it." in (desk.folder / "history").read_text()
    assert desk.run("orchestra", "start", proposal["id"], check=False).returncode == 3
