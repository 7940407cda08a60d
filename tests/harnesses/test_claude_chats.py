"""Finding, reading and stopping real Claude Code chats, and knowing who calls."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.harnesses.claude import Claude, long_command, prompt_hook, settings, wait_gone
from tests.harnesses.product import Computer
from tests.rig import Echo, Edit, Gate, Mcp, Say, Shell, SubAgent, Think, Write, wait_until
from tests.support.devices import PEERHAIL


@pytest.fixture
def chat(desk):
    desk.connect("claude")
    return Claude(desk)


def test_a_chat_is_listed_as_it_is_and_read_without_output_diffs_or_reasoning(model, desk, chat):
    assert (chat.view["access"], chat.view["project"], chat.view["branch"]) == ("full", "project", "main")
    notes, gate = desk.machine.project / "notes.txt", Gate()
    script = model.script(
        gate,
        Think("planted-reasoning"),
        Write(notes, "planted-content\n"),
        Edit(notes, "planted-content", "planted-diff"),
        Edit(desk.machine.project / "missing.txt", "a", "b"),
        Shell("echo planted-$((6 * 7))"),
        Say("The notes are written."),
    )
    chat.terminal.submit(f"Write notes {script}")
    chat.wait("busy")
    gate.release()
    (found,) = desk.call("wait", addresses=[chat.address])["chats"]
    assert found["reply"] == "The notes are written."
    assert "planted-42" in model.wait_done(script).text
    chat.terminal.submit("! echo planted-$((7 * 7))")
    chat.terminal.wait_for("planted-49")
    chat.run(model, Say("Second reply."))

    def check_reading():
        reading = desk.call("read", address=chat.address, turns=5)
        assert reading["turns"][0] == {"prompt": f"Write notes {script}", "reply": "The notes are written."}
        assert reading["turns"][-1]["reply"] == "Second reply."
        assert reading["files"] == [str(notes)]
        assert "planted" not in json.dumps(reading)

    check_reading()
    chat.wait("idle", title="Scripted chat", uncommitted_files=["notes.txt"])
    chat.switch_mode("plan mode")
    chat.wait(access="read-only")

    chat.terminal.submit("/clear")
    chat.wait("closed", title="Scripted chat")
    check_reading()
    successor = desk.wait_chat(status="idle", access="read-only")
    desk.wait_message(desk.send(successor, "for the successor"), "delivered")
    assert model.wait_for("for the successor").count("Write notes") == 0


def test_stop_ends_the_turn_with_its_command_its_sub_agents_and_its_dialog(model, desk):
    desk.connect("claude")
    chat = Claude(desk, *settings(permissions={"ask": ["Bash(mkdir *)"]}))
    command, process = long_command(desk.machine)
    below, process_below = long_command(desk.machine, "below")
    steps = SubAgent(model.script(Shell(below))), Shell(command), Shell("touch too-late")
    chat.terminal.submit(model.script(*steps))
    running = process(), process_below()
    assert desk.call("stop", address=chat.address)["stopped"]
    for one in running:
        wait_gone(one)
    chat.terminal.wait_for("peerhail stopped this chat")  # the news of the sub-agent's end, dropped
    chat.wait("idle")
    assert not desk.call("stop", address=chat.address)["stopped"]

    chat.terminal.submit(model.script(Shell("mkdir asked"), steps[-1]))
    chat.wait("needs-input")
    assert desk.call("stop", address=chat.address)["stopped"]
    chat.wait("idle")
    assert chat.run(model, Say("Again.")).count("was stopped through peerhail")
    assert not (desk.machine.project / "too-late").exists()
    assert all(request.script for request in model.requests), "a stopped task woke the chat"


@pytest.mark.parametrize("dropped", [False, True])
def test_a_stop_while_a_hook_holds_the_prompt_ends_the_turn_if_one_follows(model, desk, dropped):
    desk.connect("claude")
    slow, process = long_command(desk.machine)
    chat = Claude(desk, *prompt_hook(f"{slow}; exit {2 if dropped else 0}"))
    chat.terminal.submit(model.script(Gate(), Say("Never.")))
    process()
    chat.wait("busy")
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(desk.call, "stop", address=chat.address)
        assert not wait([stopping], timeout=1).done
        (desk.machine.root / "running").unlink()
        assert stopping.result()["stopped"] is not dropped
    chat.wait("idle")


def test_headless_runs_cannot_be_reached_and_cannot_act(model, desk, chat):
    gate = Gate()
    script = model.script(gate, Mcp("list_chats"), Echo())
    id = "11111111-1111-4111-8111-111111111111"
    desk.machine.terminal("claude", "-p", script, "--session-id", id)
    gate.wait_reached()
    assert [one["id"] for one in desk.chats()] == [chat.id]
    assert desk.json("send", id, "hello", check=False)["error"]["code"] == "not_found"
    gate.release()
    assert "headless" in model.wait_done(script).results[-1]
    desk.kill()
    desk.start()
    assert [one["id"] for one in desk.chats()] == [chat.id]


def test_calls_are_the_chats_own_but_a_sub_agents_are_refused(model, desk, chat):
    desk.listen("builder")
    assert "builder" in chat.call(model, "list_chats")
    assert "Do you want" not in chat.terminal.screen()
    below = model.script(Mcp("list_chats"), Echo())
    chat.run(model, SubAgent(below))
    refusal = model.wait_done(below).results[-1]
    assert "sub-agent" in refusal and "builder" not in refusal

    # The command itself brings the agent back, so the agent has had no time to hear from the chat.
    desk.kill()
    start = "python -c 'from device_agent import home, rpc; rpc.connect_or_start(home.Home())'"
    chat.terminal.submit(script := model.script(Shell(f"{start}; {PEERHAIL} invite --json")))
    assert "person_only" in model.wait_done(script).results[-1]
    chat.wait("idle", access="full")

    # That agent has the chat's variables, which a chat that it starts must not get.
    task = model.script(Shell("env"))
    started = desk.call("start", plan={"text": task, "folder": str(desk.machine.project)})["chat"]
    variables = model.wait_done(task).results[-1]
    assert started["id"] in variables and chat.id not in variables


def test_a_wait_that_outlasts_the_harnesss_patience_and_the_agent_misses_nothing(model, desk):
    desk.connect("claude")
    asked = Claude(desk)
    desk.env["CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS"] = "1000"
    asking = Claude(desk)
    gate = Gate()
    asked.terminal.submit(model.script(gate, Say("The slow answer.")))
    gate.wait_reached()
    asking.terminal.submit(script := model.script(Mcp("wait_for_chats", {"chats": [asked.id]})))
    assert "background" in model.wait_done(script).results[-1]
    desk.kill()
    wait_until(lambda: desk.run("status", check=False).returncode == 0)  # the waiting chat brings it back
    gate.release()
    assert model.wait_for("The slow answer.").count(script)


def test_the_at_menu_gives_the_model_a_chats_address(model, desk, chat):
    address = desk.listen("Nightly builder").events[0]["chat"]["address"]

    def offered():
        chat.terminal.press("C-u")
        chat.terminal.type("Ask @nightly")
        try:
            return chat.terminal.wait_for('Chat "Nightly builder"', timeout=2)
        except AssertionError:
            return None

    wait_until(offered, chat.terminal.screen)
    chat.terminal.press("Tab")
    chat.terminal.wait_for(re.compile("❯.*peerhail://"))
    chat.terminal.submit(" about it")
    model.wait_for(address)


def test_odd_paths_work_the_chat_starts_the_agent_and_disconnect_leaves_nothing(model, machine):
    config = machine.home / "réglages d'ici $HOME"
    shutil.move(machine.env["CLAUDE_CONFIG_DIR"], config)
    (machine.home / ".claude").symlink_to(config)  # where the rig writes which folders are trusted
    machine.env |= {"CLAUDE_CONFIG_DIR": str(config), "PEERHAIL_HOME": str(machine.root / 'à moi; "x"')}
    project = machine.new_project("mon été 🌞")
    desk = Computer(machine, "desk")
    desk.start()
    before = (config / "settings.json").read_bytes()
    assert "bypass" in " ".join(desk.json("connect", "claude")["notes"])
    desk.run("down")
    terminal = machine.claude(cwd=project)
    wait_until(lambda: desk.run("status", check=False).returncode == 0)
    chat = desk.wait_chat(project="mon été 🌞", access="full")
    text = f"héllo {model.script(Mcp('list_chats'), Say('Voilà.'))}"
    assert desk.json("send", chat["address"], text, "--wait")["reply"] == "Voilà."
    assert "Chats Listed" in model.requests[-1].results[-1]
    checks = [
        check for check in desk.call("doctor", environ=desk.env)["checks"] if check["subject"] == "claude"
    ]
    assert checks and all(check["ok"] for check in checks), checks

    terminal.close()
    desk.wait_status(chat, "closed")
    desk.run("disconnect", "claude")
    assert not desk.chats()
    assert not list(config.rglob("*peerhail*"))
    assert (config / "settings.json").read_bytes() == before
