"""Who is calling. Doubt never resolves to the person."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from device_agent.harnesses.origin import MARKS
from tests.support.devices import PEERHAIL, Device
from tests.support.ports import free_port
from tests.support.waiting import eventually


def marked(device, mark):
    return Device(device.folder, device.name, device.env | {mark: "1"})


def code(device, *words):
    return device.json(*words, check=False).get("error", {}).get("code")


def test_a_process_with_any_programs_mark_is_not_the_person(solo):
    sink = solo.listen("sink")
    for mark in MARKS:
        error = marked(solo, mark).json("send", "sink", "hello", check=False)["error"]
        assert error["code"] == "person_only" and mark in error["message"]
    stranger = marked(solo, "OPENCODE")
    for words in (["read", "sink"], ["chats"], ["messages"], ["approvals"], ["approve", "0"], ["console"]):
        assert code(stranger, *words) == "person_only"
    assert not sink.texts


def test_it_can_still_set_peerhail_up_and_become_a_chat(new_device):
    stranger = marked(desk := new_device("desk"), "GEMINI_CLI")
    up = "up", "--name", "desk", "--listen", f"127.0.0.1:{free_port()}"
    assert (
        stranger.json(*up)["account"] == stranger.json(*up)["account"] == stranger.json("status")["account"]
    )
    assert stranger.json("doctor")["checks"]
    assert code(stranger, "connect", "claude") == "not_found"  # not installed
    assert (
        code(stranger, "up", "--name", "other")
        == code(stranger, "up", "--listen", "[::1]:1")
        == "person_only"
    )
    listener = stranger.listen("named")
    desk.run("send", "named", "hello")  # the agent has the mark too, and the person is still the person
    eventually(lambda: listener.texts == ["hello"])
    listener.kill()


def test_it_cannot_take_over_the_persons_private_script(solo):
    solo.listen("diary").kill()
    solo.run("update", "diary", "--private")
    eventually(lambda: solo.call("chats")["chats"][0]["status"] == "closed")
    assert code(marked(solo, "OPENCODE"), "listen", "diary") == "in_use"


def under(program, device, folder, *words):
    """Runs a command with no variables of its own, below a process that has this name."""
    shell = shutil.copy("/bin/sh", folder / program)
    script = f'env -i PEERHAIL_HOME="$PEERHAIL_HOME" {PEERHAIL} "$@" --json; true'
    done = subprocess.run(
        [shell, "-c", script, program, *words], env=device.env, capture_output=True, timeout=90
    )
    return json.loads(done.stdout).get("error", {}).get("code")


@pytest.mark.parametrize(("program", "refusal"), [("opencode", "person_only"), ("cron", None)])
def test_an_emptied_environment_does_not_hide_the_program_above(solo, tmp_path, program, refusal):
    assert under(program, solo, tmp_path, "approvals") == refusal


def test_an_unknown_program_inside_a_chat_is_not_that_chat(solo, tmp_path):
    inner = shutil.copy("/bin/sh", tmp_path / "gemini")
    solo.listen("outer", "--exec", f"peerhail chats --json; {inner} -c 'peerhail chats --json; true'")
    own, nested = map(json.loads, solo.json("send", "outer", "go", "--wait")["reply"].splitlines())
    assert own["chats"] == [] and "inside Gemini CLI" in nested["error"]["message"]


def test_what_a_script_chat_leaves_behind_is_not_the_person(solo):
    later = "while [ ! -e go ]; do sleep 0.05; done; peerhail approvals --json > draft; mv draft answer"
    solo.listen("leaves", "--exec", f"setsid -f sh -c '{later}' >/dev/null 2>&1")
    solo.run("send", "leaves", "go", "--wait")
    (solo.folder / "go").touch()
    eventually((solo.folder / "answer").exists)
    assert json.loads((solo.folder / "answer").read_text())["error"]["code"] == "person_only"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_caller_that_is_gone_before_it_is_looked_at_is_not_the_person(solo):
    with socket.socket(socket.AF_UNIX) as line:
        if not (child := os.fork()):
            os._exit(line.connect_ex(solo.home.socket))
        assert os.waitpid(child, 0)[1] == 0
        line.sendall(b'{"id": 1, "method": "approvals"}\n')
        assert json.loads(line.recv(9999))["error"]["data"]["code"] == "person_only"
