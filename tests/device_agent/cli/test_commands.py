"""Options, output and exit codes, against a real agent."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from device_agent.cli.parser import parse
from device_agent.families import family_order
from tests.device_agent.harnesses.acp import odd_agent
from tests.support.devices import PEERHAIL
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("chat",), "Did you mean `peerhail chats`"),
        (("send", "a"), "TEXT"),
        (("send", "a", "two", "words"), "quotes"),
        (("send", "a", "b", "--ttl", "soon"), "15m"),
        (("read", "a", "--turns", "0"), "whole number"),
        (("listen", "a", "--access", "root"), "read-only"),
        (("devices", "remove", "a"), "revoke"),
        (("messages", "--wait"), "id"),
        (("completion",), "bash"),
        (("mcp", "--access", "read-only"), "--as"),
    ],
)
def test_a_usage_error_names_its_cause_also_as_json(new_device, words, cause):
    done = new_device("off").run(*words, "--json", check=False)
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["code"], done.stderr) == (2, "usage", "") and cause in error["message"]


def test_help_version_and_completion_need_no_agent(new_device):
    device = new_device("off")
    assert "admin-token" in device.run("--help").stdout
    assert "--cap LEVEL" in device.run("help", "devices", "policy").stdout
    assert device.run("--version").stdout == f"peerhail {device.json('--version')['version']}\n"
    completing = 'COMP_WORDS=(peerhail devices rev); COMP_CWORD=2; _shtab_peerhail; echo "${COMPREPLY[@]}"'
    script = f"{device.run('completion', 'bash').stdout}\n{completing}"
    done = subprocess.run(["bash"], input=script, env=device.env, capture_output=True, text=True, timeout=60)
    assert done.stdout == "revoke\n"


@pytest.mark.parametrize("words", [("chats", "--json"), ("send", "sink", "hi", "--wait")])
def test_the_common_commands_import_nothing_heavy(solo, words):
    solo.listen("sink")

    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", *arguments]
        log = subprocess.run(command, env=solo.env, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines() if "|" in line}

    added = imported(PEERHAIL, *words) - imported("-c", "pass")
    assert added - sys.stdlib_module_names == {"device_agent"}
    assert not added & {"typing", "asyncio", "shutil", "subprocess", "socket", "pathlib", "contextlib"}


def test_an_option_may_stand_between_a_commands_words():
    assert parse(["fork", "a", "--title", "b", "Go on"]).text == "Go on"
    assert parse(["wait", "a", "--all", "b"]).address == ["a", "b"]


def test_text_after_two_dashes_is_only_text(solo):
    solo.listen("echo", "--exec", "cat")
    assert solo.run("send", "--wait", "--", "echo", "--json").stdout == "--json\n"


def test_a_wait_that_times_out_exits_4_and_still_reports(solo):
    solo.listen("slow", "--exec", "sleep 600")
    for words in (("send", "slow", "hi", "--wait"), ("wait", "slow")):
        done = solo.run(*words, "--timeout", "0.2", "--json", check=False)
        result = json.loads(done.stdout)
        assert (done.returncode, result["error"]["code"], result["timed_out"]) == (4, "timeout", True)
    assert result["chats"][0]["outcome"] == "pending"


def test_a_message_that_expires_exits_3(solo):
    solo.listen("gone").kill()
    eventually(lambda: solo.call("chats")["chats"][0]["status"] == "closed")
    done = solo.run("send", "gone", "hi", "--ttl", "0.2", "--wait", "--json", check=False)
    assert (done.returncode, json.loads(done.stdout)["state"]) == (3, "expired")


def test_update_sets_and_lifts_each_mark(solo):
    solo.listen("notes")
    marks = ("pinned", "private", "archived")
    chat = solo.json("update", "notes", "--title", "diary", "--pin", "--private", "--archive")["chat"]
    assert chat["title"] == "diary" and all(chat[mark] for mark in marks)
    assert solo.json("chats")["chats"] == []
    assert "pinned, archived, private" in solo.run("chats", "--archived").stdout
    chat = solo.json("update", chat["id"], "--unpin", "--no-private", "--unarchive")["chat"]
    assert not any(chat[mark] for mark in marks)


def test_folders_are_taken_from_where_the_command_runs(solo):
    (solo.folder / "secret").mkdir()
    assert solo.json("private", "add", "secret")["folders"] == [str((solo.folder / "secret").resolve())]
    assert solo.json("private", "remove", "./secret/")["folders"] == solo.json("private")["folders"] == []
    assert "No harness is connected" in solo.run("start", "hello", check=False).stderr


def test_a_chat_starts_in_the_current_folder_with_the_chosen_options_and_can_be_stopped(bare_device):
    device = bare_device("plain", "sleep")
    device.home.create()
    command = json.dumps([sys.executable, odd_agent.__file__])
    Path(device.home.config).write_text(f'[acp.odd]\ncommand = {command}\nread_only_mode = "look"\n')
    assert "dry run" in device.run("connect", "odd", "--dry-run").stderr
    assert device.json("status")["harnesses"] == []
    device.run("connect", "odd")

    options = ("--title", "Odd", "--model", "large", "--effort", "high", "--access", "read-only")
    address = device.run("start", "-", *options, stdin="Begin.").stdout.strip()
    assert "  | look large high" in device.run("wait", address).stdout
    assert "Begin." in (device.folder / "history").read_text()
    assert "cannot be forked" in device.run("fork", "Odd", check=False).stderr

    device.run("send", "Odd", "hang")
    assert device.json("stop", "Odd")["stopped"]
    device.run("disconnect", "odd")
    assert device.json("status")["harnesses"] == []


def test_a_harness_that_the_config_has_lost_is_named_by_doctor_and_can_be_disconnected(bare_device):
    def failing():
        checks = device.json("doctor", check=False)["checks"]
        return [check["fix"] for check in checks if check["subject"] == "odd" and not check["ok"]]

    device = bare_device("plain")
    device.home.create()
    command = json.dumps([sys.executable, odd_agent.__file__])
    Path(device.home.config).write_text(f"[acp.odd]\ncommand = {command}\n")
    device.run("connect", "odd")
    device.run("down")
    Path(device.home.config).unlink()
    device.start()
    assert failing() == ["peerhail disconnect odd"]
    device.run("disconnect", "odd")
    assert failing() == device.json("status")["harnesses"] == []


def test_a_chats_message_waits_for_approval_unless_a_grant_covers_it(solo):
    solo.listen("relay", "--exec", "peerhail send sink - --json")
    sink = solo.listen("sink")
    for text, answer in (("no", "deny"), ("yes", "approve")):
        asking = solo.spawn("send", "relay", text, "--wait")
        (request,) = eventually(lambda: solo.json("approvals")["approvals"])
        assert (request["action"], request["text"]) == ("message", text)
        solo.run(answer, request["id"])
        assert asking.finish() == 0
        assert ("not_approved" in asking.events[0]["reply"]) == (answer == "deny")

    given = solo.json("allow", "relay", "sink", "--count", "2", "--for", "5m", "--both")["grants"]
    solo.run("send", "relay", "granted", "--wait")
    eventually(lambda: sink.texts == ["yes", "granted"])
    solo.run("grants", "end", given[1]["id"])
    assert [(one["from"], one["left"]) for one in solo.json("grants")["grants"]] == [("relay@solo", 1)]
    assert "not_approved" in solo.run("activity", "sink").stdout


def test_a_chat_cannot_stop_the_agent(solo):
    solo.listen("rogue", "--exec", "peerhail down --json")
    assert "person_only" in solo.json("send", "rogue", "go", "--wait")["reply"]


def test_a_policy_holds_refuses_and_caps_another_devices_messages(pair):
    desk, laptop = pair
    chat = laptop.listen("sink")
    eventually(lambda: desk.call("chats")["chats"])

    def fate(*options):
        laptop.run("devices", "policy", "desk", *options)
        done = desk.run("send", "sink@laptop", "hi", "--wait", "--json", check=False)
        return done.returncode, json.loads(done.stdout)["code"]

    assert fate("--messages", "refuse") == (3, "refused")
    assert fate("--messages", "accept", "--cap", "read-only") == (3, "access_ceiling")
    assert "cap: read-only, with prompts" in laptop.run("devices").stdout
    assert laptop.json("devices", "policy", "desk", "--cap-prompts")["policy"]["cap"]["level"] == "read-only"
    assert fate("--no-cap") == (0, None)
    assert chat.texts == ["hi"]


def test_orchestra_lists_roles_and_refuses_an_unknown_proposal(solo):
    assert solo.json("orchestra") == solo.json("orchestra", "list") == {"proposals": []}
    assert "reviewer" in solo.run("orchestra", "roles").stdout
    for word in ("start", "dismiss"):
        assert solo.json("orchestra", word, "0000", check=False)["error"]["code"] == "not_found"


def test_doctor_says_what_fails_and_what_to_run(bare_device):
    device = bare_device("plain")
    stopped = device.run("doctor", check=False)
    assert stopped.returncode == 1 and "peerhail up" in stopped.stdout
    device.start()
    checks = device.json("doctor", check=False)["checks"]
    assert [(check["subject"], check["ok"]) for check in checks] == [("config", True), ("link", False)]


def test_console_opens_the_browser_unless_asked_for_json(bare_device):
    device = bare_device("plain")
    device.start()
    browser, opened = device.folder / "bin/browser", device.folder / "opened"
    browser.write_text('#!/bin/sh\nprintf %s "$1" > opened\n')
    browser.chmod(0o755)
    device.env["BROWSER"] = str(browser)
    assert device.json("console")["url"].startswith("http://127.0.0.1:") and not opened.exists()
    assert device.run("console").stdout.partition("#")[0] == opened.read_text().partition("#")[0]


def test_started_chats_show_under_their_starter_and_a_ring_still_shows():
    parents = {"grandchild": "child", "other": "unlisted", "child": "top", "top": None, "a": "b", "b": "a"}
    assert family_order(list(parents), lambda id: ("desk", id, parents[id])) == [
        (0, "other"),
        (0, "top"),
        (1, "child"),
        (2, "grandchild"),
        (0, "a"),
        (1, "b"),
    ]
