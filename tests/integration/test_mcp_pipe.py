"""The pipe through the agent's starts, stops and crashes."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from mcp_types import ToolListChangedNotification

from device_agent.errors import PeerhailError
from tests.support.devices import Stream, command_of
from tests.support.mcp_chats import HANDSHAKE, REVISIONS, approval, grant, listed, mcp_chat, pipe_arguments
from tests.support.waiting import eventually, soon


class RawClient:
    """For what the official client cannot be made to do."""

    def __init__(self, process):
        self.process = process
        self.stream = Stream(process)

    def write(self, text):
        self.process.stdin.write(text + "\n")
        self.process.stdin.flush()

    def send(self, method, id=None, **params):
        self.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **({"id": id} if id else {})})
        )

    def response(self, id):
        return eventually(lambda: next((one for one in self.stream.events if one.get("id", 0) == id), None))

    def call(self, id, tool, **arguments):
        self.send("tools/call", id, name=tool, arguments=arguments)

    def text(self, id):
        return self.response(id)["result"]["content"][0]["text"]


@contextmanager
def raw_client(device, name, handshake=True):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen(pipe_arguments(device, name), env=device.env, cwd=device.folder, **options)
    client = RawClient(process)
    with process.stdin:
        if handshake:
            client.send("initialize", "hello", **HANDSHAKE)
            client.response("hello")
            client.send("notifications/initialized")
        yield client
    assert client.stream.finish() == 0


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def state_of(device, report):
    return device.call("messages", id=report["id"])["messages"][0]["state"]


def is_running(device):
    try:
        return bool(device.call("status"))
    except PeerhailError:
        return False


def test_the_pipe_imports_nothing_heavy():
    code = (
        "import sys; known = set(sys.modules); import device_agent.mcp.pipe; print(*set(sys.modules) - known)"
    )
    loaded = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True)
    packages = {module.partition(".")[0] for module in loaded.stdout.split()}
    assert packages - sys.stdlib_module_names == {"device_agent"}
    assert not packages & {"asyncio", "typing", "subprocess", "argparse", "threading", "socket"}


def test_it_starts_the_agent_and_ends_with_its_input(new_device):
    device = new_device("fresh")
    with raw_client(device, "me"):
        assert [chat["status"] for chat in device.call("chats")["chats"]] == ["idle"]
    eventually(lambda: device.call("chats")["chats"][0]["status"] == "closed")


def test_a_chat_that_opens_just_as_the_agent_stops_is_not_held_up(solo):
    with raw_client(solo, "me", handshake=False) as client:
        eventually(lambda: solo.call("chats")["chats"])
        with frozen(pid := solo.call("status")["pid"]):
            client.send("initialize", "hello", **HANDSHAKE)
            os.unlink(solo.home.socket)  # as `down` does
            os.kill(pid, signal.SIGKILL)
        assert "agent runs" not in client.response("hello")["result"]["instructions"]


def test_a_bad_line_gets_an_error_and_the_session_goes_on(solo):
    with raw_client(solo, "me") as client:
        for line in ("not json", "[1]", '{"id": [], "method": "ping"}', '"' + "x" * (5 << 20) + '"'):
            client.write(line)
        client.call(1, "send_message", chat="me", text="half a pair: \ud83d")
        client.write('{"id": 2, "method": 7}')
        client.call(3, "list_chats")
        assert "error" in client.response(1) and "error" in client.response(2)
        assert client.text(3).startswith("Chats Listed")
        assert [one["error"]["code"] for one in client.stream.events if one["id"] is None] == [-32700] * 4


@pytest.mark.parametrize("mode", REVISIONS)
async def test_a_wait_goes_on_through_a_crash_of_the_agent(solo, mode):
    async with mcp_chat(solo, "me", mode=mode) as chat:
        id = (await listed(solo, "me"))["id"]
        waiting = asyncio.create_task(chat.call("wait_for_chats"))
        await chat.call("list_chats")
        solo.kill()
        await soon(lambda: is_running(solo))
        assert (await listed(solo, "me"))["id"] == id
        assert solo.call("send", address="me", text="still there?")["state"] in ("received", "delivered")
        assert "> still there?" in await waiting


async def test_a_call_that_may_have_acted_is_not_repeated_and_says_so(solo):
    """Promise 2."""
    inbox = solo.listen("inbox")
    async with mcp_chat(solo, "me") as chat:
        sending = asyncio.create_task(chat.refused("send_message", chat="inbox", text="hello"))
        await approval(solo)
        solo.kill()
        assert "may or may not have acted" in await sending
        await chat.call("list_chats")
        assert not solo.call("approvals")["approvals"] and not inbox.texts


async def test_an_idle_chat_leaves_a_stopped_agent_alone_and_comes_back_with_it(solo):
    async with mcp_chat(solo, "me", mode="legacy") as chat:
        solo.run("down")
        await chat.client.session.send_ping()
        assert not (await chat.client.list_resources()).resources
        assert not is_running(solo)
        solo.start()
        await listed(solo, "me")
        solo.run("down")
        assert (await chat.call("list_chats")).startswith("Chats Listed") and is_running(solo)


@pytest.mark.parametrize("mode", REVISIONS)
async def test_with_an_agent_that_cannot_start_the_client_works_and_calls_say_why(new_device, mode):
    device = new_device("broken")
    device.home.create()
    config = Path(device.home.config)
    config.write_text("[thread_tools")
    told = []

    async def note(message):
        told.append(message)

    async with mcp_chat(device, "me", mode=mode, message_handler=note) as chat:
        assert not await chat.tools()
        assert "config.toml" in await chat.refused("list_chats")
        config.unlink()
        device.start()
        await soon(lambda: any(isinstance(one, ToolListChangedNotification) for one in told))
        assert "list_chats" in await chat.tools() and await chat.call("list_chats")


def test_mail_for_a_cancelled_wait_is_kept_for_the_next(solo):
    """Promises 1 and 3."""
    with raw_client(solo, "me") as client:
        client.call(1, "wait_for_chats")
        client.call(2, "list_chats")
        client.response(2)
        with frozen(client.process.pid):
            report = solo.call("send", address="me", text="hello")
            assert report["state"] == "received"
            client.send("notifications/cancelled", requestId=1)
        client.call(3, "list_chats")
        client.response(3)
        assert state_of(solo, report) == "received"
        client.call(4, "wait_for_chats")
        assert "> hello" in client.text(4)
        eventually(lambda: state_of(solo, report) == "delivered")
        assert 1 not in [one.get("id") for one in client.stream.events]


def test_mail_in_the_pipe_when_the_agent_dies_is_shown_once_and_counts_as_delivered(solo):
    """Promises 2 and 3."""
    with raw_client(solo, "me") as client:
        client.call(1, "wait_for_chats")
        client.call(2, "list_chats")
        client.response(2)
        with frozen(client.process.pid):
            report = solo.call("send", address="me", text="hello")
            solo.kill()
        assert "> hello" in client.text(1)
        client.call(3, "wait_for_chats", reply="hello to you", timeout=0.2)
        assert "the time ran out" in client.text(3)
        answered = solo.call("await_reply", id=report["id"], timeout=30)
        assert (answered["state"], answered["reply"]) == ("delivered", "hello to you")
        assert solo.call("read", address="me")["turns"] == [{"prompt": "hello", "reply": "hello to you"}]


async def test_a_wait_for_a_reply_misses_nothing_through_a_restart(solo):
    async with mcp_chat(solo, "asker") as asker, mcp_chat(solo, "expert") as expert:
        await grant(solo, "asker", "expert")
        mail = asyncio.create_task(expert.call("wait_for_chats"))
        await asker.call("send_message", chat="expert", text="question")
        await mail
        waiting = asyncio.create_task(asker.call("wait_for_chats", chats=["expert"]))
        await asker.call("list_chats")
        (expert_pipe,) = [one for one in solo.processes() if "expert" in command_of(one)]
        with frozen(expert_pipe.pid):  # so the asker is back first
            solo.kill()
            await soon(lambda: is_running(solo))
            await listed(solo, "asker")
            assert "unknown" in await asker.call("list_chats")
        await listed(solo, "expert")
        await expert.call("wait_for_chats", reply="the answer", timeout=0)
        assert "has finished.\nIts reply:\n> the answer" in await waiting


def test_a_late_answer_to_a_dead_agents_prompt_does_not_reach_the_next_agent(new_device):
    """Both agents are stand-ins, since each must ask under the same id at a chosen moment."""
    device = new_device("staged")
    device.home.create()
    prompt = b'{"jsonrpc": "2.0", "id": 1, "method": "elicitation/create", "params": {}}\n'

    def prompts():
        return [one["id"] for one in client.stream.events if one.get("method") == "elicitation/create"]

    with socket.socket(socket.AF_UNIX) as door:
        door.bind(device.home.socket)
        door.listen()
        with raw_client(device, "me", handshake=False) as client:
            with door.accept()[0] as first:
                first.sendall(prompt)
                (old,) = eventually(prompts)
            with door.accept()[0] as second, second.makefile() as heard:
                second.sendall(prompt)
                (new,) = eventually(lambda: prompts()[1:])
                client.write(json.dumps({"jsonrpc": "2.0", "id": old, "result": {"action": "accept"}}))
                client.write(json.dumps({"jsonrpc": "2.0", "id": new, "result": {"action": "decline"}}))
                _greeting, answer = json.loads(heard.readline()), json.loads(heard.readline())
    assert (answer["id"], answer["result"]) == (1, {"action": "decline"})
    assert client.stream.events[1]["params"] == {"requestId": old}
