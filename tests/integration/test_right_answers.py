"""Replies, text and folders, through the real command."""

import os
import subprocess
from pathlib import Path

from tests.support.devices import PEERHAIL
from tests.support.git import repository
from tests.support.waiting import eventually


def test_a_listener_that_is_killed_in_mid_command_fails_the_wait(solo):
    listener = solo.listen("slow", "--exec", "sleep 600")
    wait = solo.spawn("send", "slow", "go", "--wait")
    eventually(lambda: solo.call("chats")["chats"][0]["status"] == "busy")
    listener.process.kill()
    assert wait.finish() == 1
    (report,) = wait.events
    assert (report["state"], report["error"]["code"]) == ("delivered", "cut_short")


def test_a_command_that_a_signal_ends_gives_what_it_had_said_and_fails(solo):
    solo.listen("dies", "--exec", "echo so far; kill -9 $$")
    done = solo.run("send", "dies", "go", "--wait", check=False)
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "so far") and "cut short" in done.stderr


def test_piped_output_is_utf_8_under_an_ascii_locale(solo):
    solo.listen("echo", "--exec", "cat")
    ascii_only = solo.env | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [PEERHAIL, "send", "echo", "-", "--wait"]
    done = subprocess.run(command, input="Zoë\n".encode(), env=ascii_only, capture_output=True, check=True)
    assert done.stdout.decode() == "Zoë\n"


def test_a_chat_in_a_folder_whose_name_is_not_utf_8_is_listed_and_can_be_private(solo):
    folder = repository(solo.folder / os.fsdecode(b"caf\xe9"))
    (folder / os.fsdecode(b"men\xfc")).touch()
    solo.cwd = folder
    solo.listen("odd")
    (chat,) = solo.json("chats", "--project", ".")["chats"]
    assert (chat["project"], chat["branch"], chat["uncommitted_files"]) == (
        "caf\ufffd",
        "trunk",
        ["men\ufffd"],
    )
    for word, private in (("add", True), ("remove", False)):
        solo.run("private", word, ".")
        assert solo.json("chats")["chats"][0]["private"] is private


def test_a_script_that_ran_in_a_private_folder_is_still_private_elsewhere(pair):
    desk, laptop = pair
    desk.cwd = repository(desk.folder / "secret")
    desk.run("private", "add", ".")
    first = desk.listen("tests", "--exec", "cat")
    desk.run("send", "tests", "for this desk", "--wait")
    first.kill()
    eventually(lambda: desk.call("chats")["chats"][0]["status"] == "closed")
    desk.cwd = desk.folder
    desk.listen("tests"), desk.listen("public")
    assert [chat["title"] for chat in laptop.json("chats")["chats"]] == ["public"]
    assert laptop.json("read", "tests@desk", check=False)["error"]["code"] == "not_found"


def test_doctor_finds_a_launcher_that_leads_nowhere_and_up_mends_it(solo):
    def failures():
        return [check["subject"] for check in solo.json("doctor", check=False)["checks"] if not check["ok"]]

    Path(solo.home.launcher).write_text('exec /gone/python "$@"\n')
    assert "agent" in failures()
    solo.run("up", "--no-create")
    assert "agent" not in failures()
