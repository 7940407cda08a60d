"""Finding, reading, stopping and updating real Codex chats."""

import json

import pytest

from device_agent.errors import PeerhailError
from tests.harnesses.codex_chats import (
    FULL_ACCESS,
    approve,
    daemon,
    kill_terminal,
    loaded,
    open_chat,
    unload_after,
    wait_running,
)
from tests.rig import Edit, Gate, Mcp, Say, Shell, SubAgent, Think, Tool, Write, wait_until
from tests.support.devices import runs


def stop_daemon(machine):
    machine.run("codex", "app-server", "daemon", "stop")


def test_a_chat_that_was_open_before_connect_is_listed_with_its_status_and_access(model, desk):
    terminal = desk.machine.codex("-s", "read-only")
    terminal.submit(model.script(gate := Gate(), Say("Done.")))
    gate.wait_reached()
    desk.connect("codex")
    chat = desk.wait_chat(status="busy", access="read-only", project="project", branch="main")
    gate.release()
    assert desk.call("wait", addresses=[chat["address"]])["chats"][0]["reply"] == "Done."
    desk.wait_chat(id=chat["id"], status="idle", title="Scripted chat")
    with daemon(desk.machine) as call:
        call("thread/settings/update", threadId=chat["id"], permissions=":workspace", approvalPolicy="never")
    desk.wait_chat(id=chat["id"], access="workspace-write")
    terminal.submit(script := model.script(Mcp("list_chats")))
    assert "Chats Listed" in model.wait_done(script).results[-1]


def test_a_read_has_replies_and_files_and_no_output_diff_or_reasoning(model, desk):
    desk.connect("codex")
    terminal, chat = open_chat(desk)
    notes = desk.machine.project / "notes.txt"
    script = model.script(
        Think("planted-thought"),
        Write(notes, "planted-line\n"),
        Edit(notes, "planted-line", "planted-edit"),
        Shell("echo planted-output"),
        Say("The notes are written."),
    )
    terminal.submit(f"Write notes. {script}")
    assert "planted-output" in model.wait_done(script).results[-1]
    terminal.wait_for("The notes are written.")
    desk.wait_status(chat, "idle")

    def check():
        reading = desk.call("read", address=chat["address"])
        assert reading["turns"] == [{"prompt": f"Write notes. {script}", "reply": "The notes are written."}]
        assert reading["files"] == [str(notes)]
        assert "planted" not in json.dumps(reading)

    check()
    terminal.close()
    stop_daemon(desk.machine)
    desk.kill()
    desk.start()
    assert desk.wait_chat(id=chat["id"])["status"] == "closed"
    check()
    assert desk.machine.run("codex", "app-server", "daemon", "version", check=False).returncode


def test_a_chat_from_before_codex_indexed_them_is_read_too(model, desk):
    desk.machine.run("codex", "app-server", "daemon", "start")
    desk.connect("codex")
    with daemon(desk.machine) as call:
        call("thread/start", cwd=str(desk.machine.project), historyMode="legacy")
        chat = desk.wait_chat(status="idle")
        script = model.script(Write("old.txt", "planted\n"), Say("Written."))
        assert desk.call("await_reply", id=desk.send(chat, script))["reply"] == "Written."
    reading = desk.call("read", address=chat["address"])
    assert reading["turns"][0]["reply"] == "Written." and reading["files"][0].endswith("old.txt")


def test_stop_ends_the_turn_and_its_command(model, desk):
    desk.connect("codex")
    theirs, target = open_chat(desk)
    theirs.submit(model.script(Shell("sleep 613"), Shell("touch too-late")))
    wait_running("sleep 613")
    ours, _ = open_chat(desk)
    ours.submit(script := model.script(Mcp("stop_chat", {"chat": target["address"]})))
    approve(ours)
    assert "was stopped" in model.wait_done(script).results[-1]
    assert desk.wait_chat(id=target["id"])["status"] == "idle"
    wait_until(lambda: not runs("sleep 613"))
    assert not desk.call("stop", address=target["address"])["stopped"]
    assert not (desk.machine.project / "too-late").exists()


@pytest.mark.parametrize("chat_is", ["busy", "idle"])
def test_stop_ends_the_sub_agents_with_their_commands(model, desk, chat_is):
    desk.connect("codex")
    terminal, chat = open_chat(desk)
    below = model.script(Shell("sleep 612"), gate := Gate(), Shell("touch too-late"))
    terminal.submit(script := model.script(SubAgent(below), *[Gate()] * (chat_is == "busy")))
    wait_running("sleep 612")
    wait_until(lambda: len(model.requests_of(script)) == 2)
    desk.wait_status(chat, chat_is)
    assert desk.call("stop", address=chat["address"])["stopped"]
    gate.release()
    wait_until(lambda: not runs("sleep 612"))
    with daemon(desk.machine) as call:

        def states():
            threads = (
                call("thread/read", threadId=id)["thread"] for id in call("thread/loaded/list")["data"]
            )
            return [thread["status"]["type"] for thread in threads if not thread["ephemeral"]]

        wait_until(lambda: states() == ["idle", "idle"], states)
    assert not (desk.machine.project / "too-late").exists()
    assert all(request.script for request in model.requests), "a stopped sub-agent woke the chat"


def test_title_and_archive_change_in_codex_itself(model, desk):
    desk.connect("codex")
    terminal, chat = open_chat(desk)
    desk.call("await_reply", id=desk.send(chat, "good morning"))
    desk.wait_chat(title="Scripted chat")
    terminal.close()
    desk.call("update", address=chat["id"], title="Café notes", archived=True)
    assert desk.chats() == []
    with daemon(desk.machine) as call:
        assert [one["name"] for one in call("thread/list", archived=True)["data"]] == ["Café notes"]
        desk.call("update", address=chat["id"], archived=False)
        assert [one["name"] for one in call("thread/list")["data"]] == ["Café notes"]
        desk.wait_chat(title="Café notes", status="closed")
        call("thread/delete", threadId=chat["id"])
    wait_until(lambda: desk.chats() == [])


def test_the_agent_joins_the_daemon_again_when_it_restarts(model, desk):
    desk.connect("codex")
    terminal, chat = open_chat(desk)
    desk.call("await_reply", id=desk.send(chat, "good morning"))
    terminal.close()
    desk.machine.run("codex", "app-server", "daemon", "restart")
    message = desk.send(chat, "after the restart")
    desk.machine.codex("resume", chat["id"])
    desk.wait_message(message, "delivered")
    # We were the daemon's first client, and it still takes the person's traffic for the terminal's.
    assert model.wait_for("after the restart").headers["originator"] == "codex-tui"


def test_a_chat_off_the_daemon_is_listed_with_what_it_can_really_do(model, desk):
    desk.connect("codex")
    listener = desk.listen("build")
    terminal = desk.machine.codex("--no-daemon")
    terminal.submit("good morning")
    chat = desk.wait_chat(harness="codex", status="unknown", access="full")
    assert chat["can"] == ["fork", "start"]
    terminal.wait_for("Noted.")
    assert desk.call("read", address=chat["address"])["turns"][0]["prompt"] == "good morning"
    for method, params in (("send", {"text": "hello"}), ("stop", {})):
        with pytest.raises(PeerhailError) as refusal:
            desk.call(method, address=chat["address"], **params)
        assert refusal.value.code == "unsupported"
    terminal.submit(model.script(Mcp("send_message", {"chat": "build", "text": "from outside"})))
    approve(terminal)
    wait_until(lambda: listener.texts == ["from outside"])
    kill_terminal(terminal)
    desk.wait_status(chat, "closed")


def test_a_turn_outlives_its_terminal_and_a_terminal_can_come_back_to_it(model, desk):
    desk.connect("codex")
    terminal, chat = open_chat(desk)
    terminal.submit(model.script(gate := Gate(), Say("First done.")))
    gate.wait_reached()
    kill_terminal(terminal)
    terminal = desk.machine.codex("resume", chat["id"])
    assert desk.wait_chat(id=chat["id"])["status"] == "busy"
    gate.release()
    terminal.wait_for("First done.")
    desk.wait_status(chat, "idle")
    message = desk.send(chat, model.script(Say("Second done.")))
    assert desk.call("await_reply", id=message)["reply"] == "Second done."


def test_a_chat_that_is_left_for_a_new_one_closes_at_once_and_one_never_prompted_is_forgotten(model, desk):
    unload_after(desk.machine, 600)
    desk.connect("codex")
    terminal, old = open_chat(desk)
    desk.call("await_reply", id=desk.send(old, "good morning"))
    terminal.wait_for("Noted.")
    terminal.submit("/new")
    terminal.choose("Use current Git worktree")
    new = desk.wait_chat(old, status="idle")
    assert desk.wait_chat(id=old["id"])["status"] == "closed" and old["id"] in loaded(desk.machine)
    message = desk.send(old, "news for the old")
    assert desk.call("await_reply", id=message, timeout=1)["state"] == "received"
    terminal.submit(f"/resume {old['id']}")
    terminal.wait_for("news for the old")
    desk.wait_message(message, "delivered")
    terminal.close()
    stop_daemon(desk.machine)
    wait_until(lambda: not desk.chats(id=new["id"]))
    desk.wait_status(old, "closed")


def check_mail_waits(model, desk, chat):
    message = desk.send(chat, "news for the one that was left")
    desk.wait_status(chat, "closed")
    assert desk.call("await_reply", id=message, timeout=2)["state"] == "received"
    assert not any("news for" in request.text for request in model.requests)
    return message


def test_mail_waits_for_a_chat_whose_terminal_went_back_to_one_at_work(model, desk):
    unload_after(desk.machine, 600)
    desk.connect("codex")
    terminal, left = open_chat(desk)
    desk.call("await_reply", id=desk.send(left, "good morning"))
    other, busy = open_chat(desk)
    other.submit(script := model.script(gate := Gate(), Say("Done.")))
    gate.wait_reached()
    terminal.submit(f"/resume {busy['id']}")
    terminal.wait_for(script)
    gate.release()
    terminal.wait_for("Done.")
    message = check_mail_waits(model, desk, left)
    desk.machine.terminal("codex", "resume", left["id"]).wait_for("news for the one that was left")
    desk.wait_message(message, "delivered")
    assert model.wait_for("news for").count("news for") == 1


def test_a_chat_of_another_client_takes_mail_only_while_that_has_it_open(model, desk):
    unload_after(desk.machine, 600)
    desk.connect("codex")
    _, known = open_chat(desk)
    with daemon(desk.machine) as call:
        call("thread/start", cwd=str(desk.machine.project))
        chat = desk.wait_chat(known, status="idle")
        assert desk.call("await_reply", id=desk.send(chat, "good morning"))["reply"] == "Noted."
        call("thread/unsubscribe", threadId=chat["id"])
        message = check_mail_waits(model, desk, chat)
        call("thread/resume", threadId=chat["id"])
        assert desk.call("await_reply", id=message)["reply"] == "Noted."


def test_a_chat_stays_open_when_it_makes_another_with_a_tool_of_codex(model, desk):
    desk.connect("codex")
    terminal, chat = open_chat(desk, FULL_ACCESS)
    terminal.submit(
        model.script(Tool("create_thread", {"prompt": "hello"}, "mcp__codex_tui"), gate := Gate())
    )
    desk.wait_chat(chat)
    gate.release()
    desk.wait_status(chat, "idle")
