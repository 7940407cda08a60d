"""What the real harnesses said, and nothing else, is the reply."""

import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.device_agent.console.pages import ConsolePage
from tests.harnesses.claude import Claude
from tests.harnesses.codex_chats import config_file, held_command, open_chat
from tests.rig import Gate, Mcp, Say, Shell, Tool, wait_until
from tests.support.browser import browser, new_page  # noqa: F401

# ruff: noqa: F811


@pytest.fixture(params=["claude", "codex"])
def chat(request, desk):
    """Its terminal, and its record."""
    desk.connect(request.param)
    if request.param == "codex":
        return open_chat(desk)
    opened = Claude(desk)
    return opened.terminal, opened.view


def turns(desk, id, count=20):
    return [(turn["prompt"], turn["reply"]) for turn in desk.json("read", id, "--turns", str(count))["turns"]]


def test_the_reply_is_all_that_was_said_after_the_message(model, desk, chat):
    terminal, view = chat
    code = "Promise<User> and #include <system_error>"
    script = model.script(Say(f"No, do not deploy {code}."), Shell("true"), Say("All good."))
    whole = f"No, do not deploy {code}.\n\nAll good."
    assert desk.run("send", view["id"], f"{script} {code}", "--wait").stdout == f"{whole}\n"
    assert f"> {script} {code}" in model.wait_done(script).text
    assert turns(desk, view["id"])[-1][1] == whole

    # In mid-turn, and through a restart of the agent.
    first, started, release = held_command(desk.machine)
    gate = Gate()
    terminal.submit(
        model.script(Say("Before it."), Shell(first), Say("One."), Shell("true"), gate, Say("Two."))
    )
    wait_until(started.exists)
    id = desk.send(view, "And this?")
    release(), gate.wait_reached(), desk.wait_message(id, "delivered")
    desk.kill(), desk.start()
    gate.release()
    assert desk.run("messages", id, "--wait").stdout == "One.\n\nTwo.\n"
    (waited,) = desk.json("wait", view["id"])["chats"]
    assert waited["reply"] == "Before it.\n\nOne.\n\nTwo."


def test_an_interrupted_turn_is_no_success(model, desk, chat):
    terminal, view = chat
    command, started, _ = held_command(desk.machine)
    waiting = desk.spawn("send", view["id"], model.script(Say("So far, so good."), Shell(command)), "--wait")
    wait_until(started.exists)
    terminal.press("Escape")
    assert waiting.finish() == 1
    assert (waiting.events[0]["code"], waiting.events[0]["reply"]) == ("cut_short", "So far, so good.")
    (waited,) = desk.json("wait", view["id"])["chats"]
    assert waited["code"] == "earlier" and "was cut short" in waited["reason"]


def test_a_turn_whose_model_fails_is_no_success(model, desk, chat):
    def last_step(request):
        model.refusing = True
        return Shell("true")

    script = model.script(Say("So far."), last_step)
    report = desk.json("send", chat[1]["id"], script, "--wait", check=False)
    assert (report["error"]["code"], report["reply"]) == ("cut_short", "So far.")
    assert "the model failed" in report["reason"]


def test_a_claude_chat_that_is_killed_and_resumed(model, desk):
    desk.connect("claude")
    chat = Claude(desk)
    script = model.script(Say("So far."), Shell("sleep 600"))
    waiting = desk.spawn("send", chat.id, script, "--wait")
    wait_until(lambda: [reply for _, reply in turns(desk, chat.id)] == ["So far."])
    chat.kill()
    assert (waiting.finish(), waiting.events[0]["code"]) == (1, "cut_short")
    Claude(desk, "--resume", chat.id).run(model, Say("Back."))
    assert [reply for _, reply in turns(desk, chat.id)] == ["So far.", "Back."]


def test_a_title_reaches_the_running_chat_after_clear(model, desk):
    desk.connect("claude")
    chat = Claude(desk)
    chat.run(model, Say("Hello."))
    chat.terminal.submit("/rename reviewer"), chat.wait(title="reviewer")
    chat.terminal.submit("/clear"), chat.wait("closed")
    desk.wait_chat(title="reviewer", status="idle")
    assert desk.run("send", "reviewer", model.script(Say("Ready.")), "--wait").stdout == "Ready.\n"


def test_a_claude_chat_works_on_when_peerhail_is_installed_anew(model, desk):
    machine, venv = desk.machine, desk.machine.root / "venv"
    machine.run(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = Path(sys.prefix).glob("lib/python*/site-packages")
    (next(venv.glob("lib/python*/site-packages")) / "outer.pth").write_text(
        f"import site; site.addsitedir({str(packages)!r})"
    )
    desk.run("down")
    machine.run(venv / "bin/python", "-m", "device_agent", "up", "--no-create")
    desk.connect("claude")
    chat = Claude(desk)
    chat.run(model, Say("With hooks."))
    shutil.rmtree(venv)
    assert (
        desk.json("send", chat.id, model.script(Say("With no hooks.")), "--wait")["reply"] == "With no hooks."
    )
    assert "which is gone" in desk.run("doctor", check=False).stdout
    desk.run("down"), desk.run("up", "--no-create")
    chat.wait("idle")
    assert "Chats Listed" in chat.call(model, "list_chats")
    assert all(
        check["ok"] for check in desk.json("doctor", check=False)["checks"] if check["subject"] != "link"
    )


def test_a_turn_that_passes_unseen_and_with_no_hooks_still_gives_its_reply(model, desk):
    desk.connect("claude")
    chat = Claude(desk)
    chat.run(model, Say("With hooks."))
    Path(desk.home.launcher).write_text("exit 127\n")
    agent = psutil.Process(desk.call("status")["pid"])
    (pipe,) = [one for one in desk.machine.processes() if "claude_code.pipe" in str(one.cmdline())]
    pipe.suspend()
    message = chat.send(model.script(Say("With no hooks.")))
    agent.suspend()
    try:
        pipe.resume()
        chat.terminal.wait_for("With no hooks.")
        entry = next((desk.machine.home / ".claude/sessions").glob("*.json"))
        wait_until(lambda: '"idle"' in entry.read_text(), "the end of the turn")
    finally:
        agent.resume()
    assert desk.call("await_reply", id=message, timeout=30)["reply"] == "With no hooks."


def test_a_started_chat_at_a_permission_dialog_is_told_of(model, desk, new_page):
    desk.connect("claude")
    starter = Claude(desk)
    work = model.script(Tool("WebFetch", {"url": "http://127.0.0.1:9/", "prompt": "Look"}))
    starter.terminal.submit(model.script(Mcp("start_chat", {"text": work})))
    desk.approve_next()
    told = model.wait_for("needs input from the person")
    asked = desk.wait_approval()
    assert asked["action"] == "input" and asked["text"].startswith("claude attach ")
    assert asked["text"] in told.text and asked["text"] in desk.run("approvals").stdout
    card = ConsolePage(new_page, desk).card("Needs input")
    expect(card.locator("blockquote")).to_have_text(asked["text"])
    expect(card.get_by_role("button")).to_have_count(0)
    desk.run("stop", asked["chat_id"])
    expect(card).to_have_count(0)
    wait_until(lambda: not desk.call("approvals")["approvals"])


def test_codexs_own_commands_are_no_turns(model, desk):
    desk.connect("codex")
    terminal, chat = open_chat(desk)
    for count, line in enumerate(
        (script := model.script(Say("Hello.")), "!echo one", "/compact", "!echo two"), 1
    ):
        terminal.submit(line)
        desk.wait_chat(id=chat["id"], status="idle", turns_ended=count)
    assert turns(desk, chat["id"], 2) == [(script, "Hello.")]


@pytest.mark.parametrize("named", [True, False])
def test_a_codex_chat_stays_open_in_its_second_terminal(model, desk, named):
    desk.connect("codex")
    first, chat = open_chat(desk)
    first.submit(model.script(Say("Hello there.")))
    first.wait_for("Hello there.")
    second = desk.machine.codex("resume", chat["id"] if named else "--last")
    second.wait_for("Hello there.")
    first.close()
    wait_until(lambda: not Path(f"/proc/{first.pid}/fd/0").exists())
    assert desk.run("send", chat["id"], model.script(Say("Still here.")), "--wait", "--timeout", "30").stdout
    assert desk.wait_chat(id=chat["id"])["status"] == "idle"
    second.wait_for("Still here.")
    if named:
        second.close()
        desk.wait_status(chat, "closed")


def test_codexs_config_keeps_its_line_ends_and_a_read_only_one_gets_lines_to_add(desk):
    config, store = config_file(desk.machine), desk.machine.root / "store"
    config.write_bytes(before := config.read_bytes().replace(b"\n", b"\r\n"))
    desk.run("connect", "codex")
    assert config.read_bytes().count(b"\n") == config.read_bytes().count(b"\r\n") > before.count(b"\n")
    desk.run("disconnect", "codex")
    assert config.read_bytes() == before

    def mount(*options):
        subprocess.run(["mount", *options, store], check=True)

    store.mkdir(), mount("-t", "tmpfs", "store")
    (store / "config.toml").write_bytes(before), mount("-o", "remount,ro")
    config.unlink(), config.symlink_to(store / "config.toml")
    lines = desk.json("connect", "codex", check=False)["error"]["message"].partition("\n")[2]
    mount("-o", "remount,rw"), config.write_bytes(before + lines.encode()), mount("-o", "remount,ro")
    assert desk.json("connect", "codex")["changes"] == []
    assert "by hand" in desk.run("disconnect", "codex").stdout
    subprocess.run(["umount", store], check=True)
