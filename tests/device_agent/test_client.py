"""`Client` and `Listener`, against a real agent."""

import subprocess
import sys
import typing
from concurrent.futures import ThreadPoolExecutor

import msgspec
import psutil
import pytest

import device_agent
from device_agent import Client, PeerhailError, patience, results
from device_agent.account import devices
from device_agent.client import pool
from device_agent.config import Role
from device_agent.control import orchestra, starts
from device_agent.friends import tasks
from device_agent.harnesses.base import Check
from device_agent.messages import sending
from device_agent.model import ChatView, Reading
from device_agent.rules import activity, caller, grants, limits
from scripts import write_client
from tests.support.waiting import eventually


@pytest.fixture
def client(solo):
    with Client(solo.home.path) as client:
        yield client


def test_the_package_exports_three_names_and_imports_only_the_standard_library():
    assert device_agent.__all__ == ["Client", "Listener", "PeerhailError"]
    assert not hasattr(device_agent, "Agent")
    program = "import sys; old = {*sys.modules}; from device_agent import *; print(*{*sys.modules} - old)"
    added = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    packages = {name.partition(".")[0] for name in added.split()}
    assert packages - sys.stdlib_module_names == {"device_agent"} and "typing" not in packages


@pytest.mark.parametrize(
    ("declared", "record", "apart"),
    [
        (results.Chat, ChatView, ()),
        (results.Reading, Reading, ()),
        (results.Report, sending.Report, ()),
        (results.Plan, starts.Plan, ("text",)),
        (results.Device, devices.DeviceView, ()),
        (results.Approval, caller.Approval, ()),
        (results.Grant, grants.Grant, ()),
        (results.Activity, activity.Row, ()),
        (results.Proposal, orchestra.Proposal, ()),
        (results.Role, Role, ()),
        (results.Task, tasks.TaskView, ()),
        (results.Check, Check, ()),
    ],
)
def test_a_results_type_has_the_fields_of_the_agents_record(declared, record, apart):
    fields = {field.encode_name for field in msgspec.structs.fields(record)}
    assert typing.get_type_hints(declared).keys() ^ fields == set(apart)


def test_the_clients_types_and_plain_calls_are_those_of_the_actions():
    for path, text in write_client.files():
        assert path.read_text() == text, "Run `make client`."


def test_the_client_knows_the_agents_limits_and_the_shape_of_its_status(client):
    assert pool.PATIENT_CALL_S > patience.WAIT_S == limits.APPROVAL_S
    status = client.status()
    assert msgspec.convert(status, results.Status) == status


def test_threads_share_a_client_and_its_connections(solo, client):
    solo.listen("echo", "--exec", "cat")
    texts = [str(number) for number in range(60)]
    files_before = psutil.Process().num_fds()
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda text: client.send("echo", text, wait=True)["reply"], texts)) == texts
    assert 0 < psutil.Process().num_fds() - files_before <= 6


def test_a_client_outlasts_its_agent(solo, client):
    first = client.status()["pid"]
    solo.kill()
    solo.start()
    assert client.status()["pid"] != first
    assert client.down()
    with pytest.raises(PeerhailError, match="peerhail up") as failure:
        client.chats()
    assert failure.value.code == "agent_unreachable"


def test_a_text_too_big_for_the_socket_is_too_long_and_no_outage(client):
    with pytest.raises(PeerhailError) as failure:
        client.send("anyone", "x" * (9 << 20))
    assert failure.value.code == "too_long" and client.chats()["chats"] == []


def leave_mail(solo, *texts):
    solo.listen("box").kill()
    eventually(lambda: solo.call("chats")["chats"][0]["status"] == "closed")
    return [solo.call("send", address="box", text=text) for text in texts]


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_turn_that_spans_a_crash_keeps_its_own_prompt_and_reply(solo, client, confirmed):
    """Promises 2 and 3."""
    sent = leave_mail(solo, "one", "two")
    with client.listen("box", answers=True) as chat:
        assert next(iter(chat))["text"] == "one"
        chat.reply("first")
        assert [message["text"] for message in chat.take(5)] == ["two"]
        if confirmed:
            chat.confirm()
        solo.kill()
        subprocess.run(
            [sys.executable, "-c", "from device_agent import Client; Client().start_agent()"],
            env=solo.env,
            check=True,
        )
        if not confirmed:
            chat.confirm()
        chat.reply("second")
    # Until the agent has seen the listener go, this process is still that chat.
    eventually(lambda: [one["status"] for one in client.chats()["chats"]] == ["closed"])
    assert [client.reply_to(one, timeout=30)["reply"] for one in sent] == ["first", "second"]
    assert client.read("box")["turns"] == [
        {"prompt": "one", "reply": "first"},
        {"prompt": "two", "reply": "second"},
    ]


def test_mail_that_is_given_back_comes_again_and_a_reply_needs_a_turn(solo, client):
    leave_mail(solo, "one")
    with client.listen("box") as chat:
        first = chat.take()
        chat.give_back()
        assert chat.take() == first
        chat.confirm()
        with pytest.raises(PeerhailError, match="answers=True"):
            chat.reply("nobody waits")
    with pytest.raises(PeerhailError, match="closed"):
        chat.take()
