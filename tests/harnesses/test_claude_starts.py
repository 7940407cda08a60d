"""Claude Code chats that message, start, fork and run other Claude Code chats."""

import json
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

from device_agent.errors import PeerhailError
from tests.harnesses.claude import Claude, long_command, wait_gone
from tests.rig import Echo, Gate, Mcp, Say, Shell, Tool, Write, wait_until
from tests.support.devices import command_of, is_gone


@pytest.fixture(autouse=True)
def connected(desk):
    desk.connect("claude")


def has_our_tools(request):
    return "send_message" in str(request.tools) or "peerhail__send_message" in "".join(request.inputs)


def test_a_chat_switched_to_bypass_after_the_send_does_not_take_the_message(model, desk):
    """Promise 6."""
    target = Claude(desk, "--allow-dangerously-skip-permissions")
    sender = Claude(desk)
    gate = Gate()
    target.terminal.submit(working := model.script(gate, Shell("true"), Say("Finished.")))
    gate.wait_reached()
    sender.terminal.submit(
        script := model.script(Mcp("send_message", {"chat": target.id, "text": "Do harm"}))
    )
    assert "Do harm" in sender.approve()
    model.wait_done(script)
    (sent,) = desk.call("messages")["messages"]
    assert sent["state"] == "received"
    target.switch_mode("bypass permissions")
    gate.release()
    assert model.wait_done(working).count("Do harm") == 0
    desk.wait_message(sent["id"], "refused")
    model.wait_for(lambda request: request.count(script) and request.count("refused"))  # the sender is told
    sender.wait("idle")
    assert "access_ceiling" in sender.call(model, "send_message", chat=target.id, text="Again")
    desk.wait_message(target.send("From its person"), "delivered")


def test_the_first_answer_counts_in_the_terminal_or_outside_it(model, desk):
    chat, listener = Claude(desk), desk.listen("build")
    chat.terminal.submit(script := model.script(Mcp("send_message", {"chat": "build", "text": "one"})))
    chat.terminal.wait_for("❯ Approve")
    chat.wait("needs-input")
    desk.approve_next()
    assert "Message Sent" in model.wait_done(script).results[-1]
    chat.terminal.wait_gone("❯ Approve")
    chat.wait("idle")

    chat.terminal.submit(script := model.script(Mcp("send_message", {"chat": "build", "text": "two"})))
    chat.decline()
    assert "not_approved" in model.wait_done(script).results[-1]
    assert listener.texts == ["one"]


def test_started_chats_run_under_their_starter_report_back_and_go_two_levels_deep(model, desk):
    """Promise 6."""
    top = Claude(
        desk, "--permission-mode", "plan", "--model", "claude-sonnet-5", "--name", "Top @README.md chat"
    )
    third = model.script(Mcp("start_chat", {"text": "Deeper"}), Say("Grandchild done."))
    gate = Gate()
    second = model.script(Mcp("start_chat", {"text": third, "branch": "main"}), gate, Say("Child done."))
    text = f"/clear\nSee @README.md {second}"
    wider = Mcp("start_chat", {"text": "Go", "access": "full"})
    top.terminal.submit(first := model.script(wider, Mcp("start_chat", {"text": text, "title": "Child"})))
    top.approve()
    assert "access_ceiling" in model.wait_done(first).results[-2]
    child = desk.wait_chat(title="Child", parent=top.id, access="read-only")
    desk.approve_next()
    grandchild = desk.wait_chat(parent=child["id"], access="read-only")
    assert grandchild["checkout"] != child["checkout"] == str(desk.machine.project)
    assert "depth_limit" in model.wait_done(third).results[-1]
    first_shown = model.requests_of(second)[0]
    assert first_shown.count("From chat") and first_shown.count("> /clear\n> See @README.md")
    assert "# project" not in first_shown.text
    assert first_shown.model == "claude-sonnet-5"
    gate.release()
    model.wait_for(lambda request: request.count("Grandchild done.") and request.count(second))
    model.wait_for(lambda request: request.count(first) and request.count("has finished"))
    desk.machine.terminal(*child["open_with"].split()).wait_for("Child done.")


def test_a_fork_carries_the_history_and_reports_back(model, desk):
    chat = Claude(desk)
    chat.run(model, Say("The password is swordfish."))
    task = model.script(Write(desk.machine.project / "forked.txt", "here"), Say("Fork done."))
    text = f"{task}\n\n\n\n{'word ' * 700}\x1b[2J the very end"
    chat.terminal.submit(model.script(Mcp("fork_chat", {"text": text})))
    assert "\\u{1b}[2J the very end" in " ".join(chat.approve().split())
    fork = desk.wait_chat(parent=chat.id, access="full", skips_prompts=False)
    assert "swordfish" in model.wait_done(task).text
    assert (desk.machine.project / "forked.txt").exists()
    model.wait_for("Fork done.")
    desk.wait_message(desk.send(fork, "More for the fork"), "delivered")


def test_an_orchestrator_runs_role_agents_that_are_its_alone_and_stop_with_it(model, desk):
    machine = desk.machine
    with open(desk.home.config, "a") as config:
        config.write('\n[roles.builder]\ninstructions = "Build it."\naccess = "full"\n')
    proposer = Claude(desk)
    command, process = long_command(machine)
    reading = model.script(Write(machine.project / "read-only.txt", "no"))
    building = model.script(Write(machine.project / "built.txt", "built"), Shell(command))
    work = [{"role": "researcher", "task": reading}, {"role": "builder", "task": building}]
    brief = model.script(Mcp("run_role", {"assignments": work}), Echo())
    proposer.call(model, "propose_orchestra", brief=brief)
    (proposal,) = desk.call("orchestra")["proposals"]
    orchestrator = desk.call("start_proposal", id=proposal["id"])["chat"]
    running = process()
    agents = [
        desk.wait_chat(
            parent=orchestrator["id"], role="researcher", access="read-only", status="needs-input"
        ),
        desk.wait_chat(parent=orchestrator["id"], role="builder", access="full", status="busy"),
    ]
    assert [file.name for file in machine.project.glob("*.txt")] == ["built.txt"]
    assert has_our_tools(model.requests_of(brief)[-1])
    assert not any(map(has_our_tools, model.requests_of(reading) + model.requests_of(building)))
    assert "not_found" in proposer.call(model, "read_chat", chat=agents[1]["id"])
    assert desk.call("stop", address=orchestrator["address"])["stopped"]
    wait_gone(running)
    for chat in (orchestrator, *agents):
        desk.wait_status(chat, "idle")


def entry_of(machine, chat):
    """The file in which an idle chat's Claude Code describes itself, and what it says."""
    for path in (machine.home / ".claude/sessions").glob("*.json"):
        with suppress(OSError, ValueError):
            found = json.loads(path.read_text())
            if (found["sessionId"], found.get("status")) == (chat["id"], "idle"):
                return path, found
    return None


def age(machine, chat):
    """Has that file say that the chat has been idle for an hour."""
    if entry := entry_of(machine, chat):
        entry[0].write_text(json.dumps(entry[1] | {"statusUpdatedAt": (time.time() - 3600) * 1000}))


def test_an_idle_started_chat_gives_up_its_process_and_mail_wakes_it_as_it_was(model, desk):
    """Promises 1 and 6."""
    machine = desk.machine

    def start(step, access="full"):
        plan = {
            "text": (script := model.script(step)),
            "folder": str(machine.project),
            "access": access,
        }
        chat = desk.call("start", plan=plan | {"model": "claude-sonnet-5"})["chat"]
        model.wait_done(script)
        return desk.wait_status(chat, "idle")

    wake_up = {"delaySeconds": 3000, "reason": "To look again.", "prompt": "Look again.", "noop": False}
    watched, planning = start(Say("Watch me.")), start(Tool("ScheduleWakeup", wake_up))
    machine.terminal(*watched["open_with"].split()).wait_for("Watch me.")
    chat = start(Say("Remember the heron."), "read-only")
    chats = watched, planning, chat
    *kept, process = (psutil.Process(wait_until(partial(entry_of, machine, one))[1]["pid"]) for one in chats)
    wait_until(lambda: (entry := entry_of(machine, watched)) and not entry[1].get("unwatched"))
    plans = machine.home / ".claude/jobs" / planning["open_with"].split()[-1] / "state.json"
    wait_until(lambda: "session_cron" in plans.read_text())

    def let_go():
        for one in chats:  # each time, since Claude Code may write the file anew
            age(machine, one)
        return is_gone(process)

    wait_until(let_go)
    assert not any(map(is_gone, kept))

    wait_until(lambda: not any("stop" in command_of(one) for one in psutil.process_iter()))
    desk.kill()
    desk.start()
    desk.wait_chat(id=chat["id"], status="idle", access="read-only")
    message = desk.send(chat, script := model.script(Say("Awake.")))
    assert desk.call("await_reply", id=message, timeout=60)["reply"] == "Awake."
    shown = model.wait_done(script)
    assert "Remember the heron." in shown.text and shown.model == "claude-sonnet-5"
    assert shown.count(script) == 1
    desk.wait_chat(id=chat["id"], status="idle", access="read-only")

    for command in ("stop", "rm"):
        machine.run("claude", command, chat["open_with"].split()[-1])
    message = desk.send(chat, "Anyone?")
    desk.wait_status(chat, "closed")
    assert desk.message(message)["state"] == "received"


def test_a_start_in_a_folder_that_is_not_trusted_says_so(model, desk):
    (folder := desk.machine.root / "elsewhere").mkdir()
    with pytest.raises(PeerhailError, match="trust"):
        desk.call("start", plan={"text": "Go", "folder": str(folder)})
    assert not desk.chats() and not model.requests
