"""An agent from the config, run by a real device agent. tests/harnesses drives the real programs."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from device_agent.errors import PeerhailError
from tests.support.waiting import eventually

ODD_AGENT = str(Path(__file__).with_name("odd_agent.py"))


def connect(device, *flags, more=""):
    command = json.dumps([sys.executable, ODD_AGENT, *flags])
    Path(device.home.config).write_text(f"[acp.odd]\ncommand = {command}\n{more}")
    (device.folder / "project").mkdir()
    device.call("connect", harness="odd", environ=device.env)


def start(device, text="Begin.", **plan):
    plan = {"text": text, "title": "Odd", "folder": str(device.folder / "project"), **plan}
    return device.call("start", plan=plan)["chat"]


def finish(device):
    return device.call("wait", addresses=["Odd"], timeout=30)["chats"][0]


def ask(device, text):
    return device.call("await_reply", id=device.call("send", address="Odd", text=text)["id"], timeout=30)


def running(device):
    return [
        one for one in device.processes() if one.info["cwd"] == str((device.folder / "project").resolve())
    ]


def refusal(device, **plan):
    with pytest.raises(PeerhailError) as caught:
        start(device, **plan)
    assert not device.call("chats")["chats"] and not running(device)
    return caught.value


def test_mode_model_and_effort_come_back_with_a_chat_after_the_agent_restarts(solo):
    connect(solo, "--loads", more='read_only_mode = "look"')
    assert start(solo, model="large", effort="high", access="read-only")["access"] == "read-only"
    assert finish(solo)["reply"] == "look large high"
    solo.kill()
    solo.start()
    assert ask(solo, "Again.")["reply"] == "look large high"


def test_a_chat_is_never_started_wider_than_its_bound(solo):
    """Promise 6."""
    connect(solo)
    error = refusal(solo, access="workspace-write")
    assert error.code == "access_ceiling" and "it would run with: full" in error.message


def test_a_model_that_is_not_offered_is_refused_with_those_that_are(solo):
    connect(solo)
    error = refusal(solo, model="huge")
    assert error.code == "unsupported" and "small, large" in error.message


@pytest.mark.parametrize(
    ("flag", "cause"), [("--broken", "No licence was found"), ("--logged-out", "log in")]
)
def test_a_program_that_cannot_start_names_the_cause(solo, flag, cause):
    connect(solo, flag)
    assert cause in refusal(solo).message


def test_access_follows_a_change_of_mode(solo):
    connect(solo)
    assert not start(solo)["skips_prompts"]
    ask(solo, "widen")
    assert finish(solo)["skips_prompts"]


def test_a_permission_that_can_only_be_given_for_good_is_not_given(solo):
    connect(solo)
    start(solo, "Ask for good.")
    assert finish(solo)["reply"] == "cancelled"


def test_a_program_that_ignores_stop_is_ended_with_its_command_and_loaded_again(solo):
    connect(solo, "--loads")
    start(solo, "hang")
    eventually(lambda: any(one.name() == "sleep" for one in running(solo)))
    assert solo.call("stop", address="Odd")["stopped"]
    assert not running(solo)
    assert ask(solo, "Again.")["reply"] == "normal small low"


def test_a_prompt_that_fails_is_delivered_only_if_the_history_holds_it(solo):
    """Promise 3."""
    connect(solo, "--loads")
    start(solo)
    kept = ask(solo, "fail")
    assert kept["state"] == "delivered" and "The model is down" in kept["reply"]
    dropped = ask(solo, "reject")
    assert dropped["state"] == "refused" and "Out of quota" in dropped["reason"]
    assert ask(solo, "Again.")["state"] == "delivered"
    assert (solo.folder / "project/history").read_text().count("> fail") == 1
    assert "reject" not in str(solo.call("read", address="Odd", turns=9)["turns"])


def test_a_chat_that_cannot_be_loaded_closes_with_its_program_and_claims_no_delivery(solo):
    """Promise 3."""
    connect(solo)
    start(solo)
    finish(solo)
    sent = solo.call("send", address="Odd", text="vanish")
    chat = eventually(lambda: (found := finish(solo))["status"] == "closed" and found)
    assert chat["can"] == []
    assert solo.call("messages", id=sent["id"])["messages"][0]["state"] == "received"
    assert solo.call("read", address="Odd")["turns"][0]["reply"] == "normal small low"


def test_a_sleeping_chat_whose_folder_is_gone_is_closed_and_its_mail_waits(solo):
    connect(solo, "--loads", more="idle_s = 0.05")
    start(solo)
    finish(solo)
    eventually(lambda: not running(solo))
    shutil.rmtree(solo.folder / "project")
    assert solo.call("send", address="Odd", text="Anyone?")["state"] == "received"
    assert finish(solo)["status"] == "closed"


def test_a_chat_is_forgotten_once_it_cannot_run_again_and_has_been_quiet_for_a_month(solo):
    connect(solo, "--loads")
    for title in ("Odd", "Old", "Old and gone", "Gone"):
        (folder := solo.folder / title).mkdir()
        chat = start(solo, title=title, folder=str(folder))
        solo.call("wait", addresses=[chat["address"]], timeout=30)
    solo.run("down")
    for title in ("Old and gone", "Gone"):
        shutil.rmtree(solo.folder / title)
    with closing(sqlite3.connect(solo.home.database)) as database, database:
        for key, data in database.execute(
            "SELECT key, data FROM records WHERE kind = 'harness: acp odd'"
        ).fetchall():
            if (record := json.loads(data))["title"].startswith("Old"):
                record["last_activity"] -= 31 * 86400
                update = "UPDATE records SET data = ? WHERE kind = 'harness: acp odd' AND key = ?"
                database.execute(update, (json.dumps(record).encode(), key))
    solo.start()
    assert {chat["title"] for chat in solo.call("chats")["chats"]} == {"Odd", "Old", "Gone"}
    with closing(sqlite3.connect(solo.home.database)) as database:
        eventually(lambda: database.execute("SELECT count(DISTINCT chat) FROM turns").fetchall() == [(3,)])


def test_stopping_the_agent_ends_the_turn_and_says_that_it_was_cut_short(solo):
    connect(solo, "--loads")
    start(solo, "hang")
    eventually(lambda: any(one.name() == "sleep" for one in running(solo)))
    solo.run("down")
    assert not running(solo)
    solo.start()
    reply = finish(solo)["reply"]
    assert reply.startswith("Working.") and reply.count("cut short") == 1


def test_connect_and_doctor_name_a_program_that_is_missing(solo):
    program = solo.folder / "bin/odd"
    Path(solo.home.config).write_text('[acp.odd]\ncommand = ["odd"]\n')
    environ = solo.env | {"PATH": str(program.parent)}
    with pytest.raises(PeerhailError, match="`odd` is not on your PATH"):
        solo.call("connect", harness="odd", environ=environ)
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho odd 3.1.4\n")
    program.chmod(0o755)
    solo.call("connect", harness="odd", environ=environ)

    def check():
        return next(one for one in solo.call("doctor", environ=solo.env)["checks"] if one["subject"] == "odd")

    assert check()["ok"] and "3.1.4" in check()["finding"]
    program.unlink()
    assert (check()["ok"], check()["fix"]) == (False, "peerhail connect odd")


def test_the_sdk_is_not_imported_until_a_chat_runs():
    code = "import sys; from device_agent.harnesses.acp import adapter, setup; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "device_agent.harnesses.acp.program" in loaded.split() and "acp" not in loaded.split()
