"""connect, disconnect and doctor against the real Codex."""

import shutil
import tomllib
from pathlib import Path

import pytest

from tests.harnesses.codex_chats import config_file, open_chat
from tests.harnesses.product import Computer
from tests.rig import Mcp, Say

OWN_SETTINGS = '\n# Mine, and it stays.\n[mcp_servers.own]\ncommand = "true"  # café\nenabled = false\n'


def checks(desk):
    return [one for one in desk.call("doctor", environ=desk.env)["checks"] if one["subject"] == "codex"]


@pytest.mark.parametrize("with_daemon", [False, True])
def test_connect_can_be_repeated_and_disconnect_restores_the_settings(desk, with_daemon):
    config = config_file(desk.machine)
    config.write_text(before := config.read_text() + OWN_SETTINGS)
    if with_daemon:
        desk.machine.run("codex", "app-server", "daemon", "start")
    planned = desk.json("connect", "codex", "--dry-run")["changes"]
    assert planned and config.read_text() == before
    assert desk.json("connect", "codex")["changes"] == planned
    connected = config.read_text()
    assert OWN_SETTINGS in connected and "peerhail" in tomllib.loads(connected)["mcp_servers"]
    assert desk.json("connect", "codex")["changes"] == [] and config.read_text() == connected
    assert all(check["ok"] for check in checks(desk)), checks(desk)
    assert desk.json("disconnect", "codex")["changes"]
    assert config.read_text() == before
    assert desk.json("disconnect", "codex")["changes"] == []


def test_a_codex_that_had_no_settings_is_left_with_none(desk):
    shutil.rmtree(desk.env["CODEX_HOME"])
    desk.connect("codex")
    assert config_file(desk.machine).exists()
    desk.call("disconnect", harness="codex")
    assert not config_file(desk.machine).exists()


def test_paths_with_spaces_and_accents_work_and_a_chat_starts_the_agent(model, machine):
    odd = machine.home / "Zoë's stuff"
    odd.mkdir()
    Path(machine.env["CODEX_HOME"]).rename(odd / "côdex")
    (machine.home / ".codex").symlink_to(odd / "côdex")  # where the rig writes its settings
    machine.env |= {"CODEX_HOME": str(odd / "côdex"), "PEERHAIL_HOME": str(odd / "pèer hail")}
    desk = Computer(machine, "desk")
    desk.start()
    desk.connect("codex")
    desk.kill()
    terminal = machine.codex(cwd=machine.new_project("mön projet"))
    terminal.submit(script := model.script(Mcp("list_chats")))
    assert "Chats Listed" in model.wait_done(script).results[-1]
    chat = desk.wait_chat(project="mön projet")
    assert desk.call("await_reply", id=desk.send(chat, "héllo"))["reply"] == "Noted."


def test_codex_works_while_the_agent_is_down(model, desk):
    desk.connect("codex")
    terminal, chat = open_chat(desk)
    desk.call("await_reply", id=desk.send(chat, "good morning"))
    desk.run("down")
    terminal.submit(model.script(Say("Still here.")))
    terminal.wait_for("Still here.")
    other = desk.machine.codex()
    other.submit(model.script(Say("Here too.")))
    assert "failed" not in other.wait_for("Here too.")


def test_doctor_names_an_untested_version_and_lost_settings(desk):
    newer = desk.machine.home / "bin/codex"
    newer.parent.mkdir()
    real = shutil.which("codex", path=desk.env["PATH"])
    newer.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo codex-cli 9.9.9 || exec {real} "$@"\n')
    newer.chmod(0o755)
    before = config_file(desk.machine).read_text()
    desk.call("connect", harness="codex", environ=desk.env | {"PATH": f"{newer.parent}:{desk.env['PATH']}"})
    config_file(desk.machine).write_text(before)
    version, settings = (check for check in checks(desk) if not check["ok"])
    assert "9.9.9" in version["finding"] and settings["fix"] == "peerhail connect codex"
