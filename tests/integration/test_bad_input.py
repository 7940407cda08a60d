"""Bad input gets an error that names its cause, and nothing is lost. `Device.run` rules out tracebacks."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.devices import PEERHAIL
from tests.support.ports import free_port
from tests.support.waiting import eventually


def failure(device, *words, stdin=""):
    """The exit code, the error's code and its message. Without --json, the same message goes to stderr."""
    done, plain = (device.run(*words, *form, stdin=stdin, check=False) for form in (["--json"], []))
    error = json.loads(done.stdout)["error"]
    assert (plain.returncode, plain.stdout) == (done.returncode, "") and error["message"] in plain.stderr
    return done.returncode, error["code"], error["message"]


def test_a_mistyped_invite_changes_nothing_and_a_used_one_is_refused(new_device):
    desk, laptop, late = map(new_device, ("desk", "laptop", "late"))
    desk.host()
    invite = desk.json("invite")["invite"]

    typo = invite[:60] + ("a" if invite[60] != "a" else "b") + invite[61:]
    for paste, cause in ((typo, "mistyped"), (invite[:-9], "cut short"), ("", "nothing"), ("hi", "not an")):
        exit_code, code, message = failure(laptop, "join", stdin=paste)
        assert (exit_code, code) == (1, "bad_code") and cause in message
    assert "stdin" in failure(laptop, "join", invite)[2]
    assert not Path(laptop.home.path).exists()

    mangled = f'\ufeff  "{invite[:70]}\r\n{invite[70:].upper()}"\r\n\r\n'
    assert laptop.json("join", "--name", "laptop", stdin=mangled)["link"] == "online"

    assert "used" in failure(late, "join", "--name", "late", stdin=invite)[2]
    assert late.json("status")["account"] is None
    assert [one["name"] for one in desk.json("devices")["devices"]] == ["desk", "laptop"]


def test_a_taken_port_is_named_and_another_then_works(new_device):
    desk = new_device("desk")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        foreground = desk.run("up", "--foreground", "--listen", listen, check=False)
        assert foreground.returncode == 1 and "already in use" in foreground.stderr
        exit_code, _, message = failure(desk, "up", "--listen", listen)
        assert exit_code == 1 and listen in message and "already in use" in message and "--listen" in message
        working = desk.json("up", "--listen", f"127.0.0.1:{free_port()}")

        assert desk.run("up", "--listen", listen, check=False).returncode == 1
    eventually(lambda: desk.call("status")["link"] == "online")
    assert desk.json("up")["broker"]["url"] == working["broker"]["url"]


def test_4000_characters_arrive_whole_and_4001_are_refused(solo):
    chat = solo.listen("sink")
    exit_code, code, message = failure(solo, "send", "sink", "-", stdin="😀" * 4001)
    assert (exit_code, code) == (3, "too_long") and "4,001" in message and "4,000" in message
    assert failure(solo, "send", "sink", "-", stdin="x" * 3_000_000)[:2] == (3, "too_long")
    assert failure(solo, "send", "sink", "x", "--wait", "--timeout", "16m")[:2] == (3, "too_long")
    assert solo.json("messages")["messages"] == []
    solo.run("send", "sink", "😀" * 4000)
    assert eventually(lambda: chat.texts) == ["😀" * 4000]


def test_an_unknown_or_ambiguous_address_is_refused_with_the_candidates(pair):
    desk, _ = pair
    chats = [device.listen("builder") for device in pair]
    eventually(lambda: desk.run("send", "builder@laptop", "first", check=False).returncode == 0)

    for address in ("build", "builder@nowhere"):
        assert failure(desk, "send", address, "hi")[:2] == (3, "not_found")
    assert "builder" in failure(desk, "send", "buildr", "hi")[2]
    exit_code, code, message = failure(desk, "send", "builder", "hi")
    assert (exit_code, code) == (3, "ambiguous")
    assert all(chat.events[0]["chat"]["id"] in message for chat in chats)
    assert [one["text"] for one in desk.json("messages")["messages"]] == ["first"]


def test_a_bad_config_value_is_named_and_mail_outlasts_it(solo):
    solo.listen("later").kill()
    eventually(lambda: solo.call("chats")["chats"][0]["status"] == "closed")
    solo.run("send", "later", "kept")
    config = Path(solo.home.config)
    config.write_text('[thread_tools]\nenabled = "maybe"\n')
    assert failure(solo, "chats")[1] == "bad_config"
    solo.run("down")

    exit_code, code, message = failure(solo, "up", "--no-create")
    assert (exit_code, code) == (1, "bad_config") and "thread_tools.enabled" in message
    checks = solo.json("doctor", check=False)["checks"]
    assert [check["subject"] for check in checks if not check["ok"]] == ["agent", "config"]

    config.unlink()
    solo.run("up", "--no-create")
    assert "kept" in solo.run("listen", "later", "--count", "1").stdout


def test_a_second_agent_on_one_home_is_refused_and_the_first_goes_on(solo):
    first = solo.json("status")["pid"]
    exit_code, code, message = failure(solo, "up", "--foreground", "--no-create")
    assert (exit_code, code) == (1, "already_running") and str(first) in message
    assert solo.json("status")["pid"] == first


@pytest.mark.parametrize("words", [("chats",), ("send", "a", "b"), ("status",), ("listen", "a")])
def test_with_no_agent_a_command_says_how_to_start_one(new_device, words):
    exit_code, code, message = failure(new_device("off"), *words)
    assert (exit_code, code) == (5, "agent_unreachable") and "peerhail up" in message


def test_a_home_that_is_a_file_is_named(new_device):
    device = new_device("odd")
    Path(device.home.path).touch()
    assert failure(device, "up", "--no-create")[1] == "bad_home"
    assert device.json("down") == {"stopped": False}


def test_stdin_is_read_as_people_save_it_or_refused_as_not_text(solo):
    chat = solo.listen("sink")

    def send(*words, data=b""):
        command = [PEERHAIL, "send", "sink", *words]
        return subprocess.run(command, input=data, env=solo.env, capture_output=True, timeout=90)

    for done in (send("-", data="é".encode("utf-16")), send("-", data=b"caf\xe9"), send(b"caf\xe9")):
        assert done.returncode == 2 and b"UTF-8" in done.stderr
    assert send("-", data="one\r\ncafé".encode("utf-8-sig")).returncode == 0
    assert eventually(lambda: chat.texts) == ["one\ncafé"]
