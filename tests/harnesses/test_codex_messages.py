"""Messages into and out of real Codex chats."""

import sqlite3
from contextlib import closing

import pytest

from tests.harnesses.codex_chats import (
    FORM,
    FULL_ACCESS,
    approve,
    daemon,
    held_command,
    kill_terminal,
    open_chat,
    unload_after,
    wait_unloaded,
)
from tests.rig import Echo, Gate, Mcp, Say, Shell, SubAgent, Tool, wait_until
from tests.support.devices import PEERHAIL


@pytest.fixture(autouse=True)
def connected(desk):
    desk.connect("codex")


def asking(model, chat, text):
    address = chat["address"]
    return model.script(
        Mcp("send_message", {"chat": address, "text": text}),
        Mcp("wait_for_chats", {"chats": [address]}),
        Echo(),
    )


def busy_in_a_command(model, desk, *arguments):
    terminal, chat = open_chat(desk, *arguments)
    command, started, release = held_command(desk.machine)
    script = model.script(Shell(command), Shell("true"), Say("All done."))
    terminal.submit(script)
    wait_until(started.exists)
    return terminal, chat, script, release


def wait_handed(desk, message):
    """Codex shows nothing of input that it keeps for the turn's next step, so ask the agent's disk."""

    def handed():
        with closing(sqlite3.connect(desk.home.database)) as database:
            rows = database.execute("SELECT data FROM records WHERE kind = 'harness: codex handed'")
            return message in str(rows.fetchall())

    wait_until(handed, "The message was not handed over.")
    assert desk.message(message)["state"] == "received"
    # The record comes just before the hand-over. A read goes after it, on the same connection to Codex.
    desk.call("read", address=desk.chats()[0]["address"])


def test_a_chat_asks_one_on_another_device_after_one_approval_in_its_own_terminal(model, paired):
    desk, laptop = paired
    laptop.connect("codex")
    theirs, target = open_chat(laptop)
    ours, _ = open_chat(desk)
    question = f"Which port? {model.script(Say('It is 8421.'))}"
    script = asking(model, target, question)
    ours.submit(script)
    assert question in ours.wait_for(FORM)
    assert not any("From chat" in request.text for request in model.requests)
    approve(ours)
    assert "It is 8421." in model.wait_done(script).results[-1]
    screen = theirs.wait_for("It is 8421.")
    assert "From chat" in screen and 'on device "desk"' in screen
    assert not FORM.search(screen)


def test_a_catalogue_model_has_the_tools_directly_and_asks_on_one_device(model, desk):
    _, target = open_chat(desk)
    ours, _ = open_chat(desk, "-m", "gpt-6.3-astra")
    script = asking(model, target, model.script(Say("It is 8421.")))
    ours.submit(script)
    approve(ours)
    done = model.wait_done(script)
    assert done.model == "gpt-6.3-astra" and "mcp__peerhail.wait_for_chats" in done.tools
    assert "It is 8421." in done.results[-1]


def test_the_person_can_say_no_in_the_terminal(model, desk):
    listener = desk.listen("build")
    ours, _ = open_chat(desk)
    script = model.script(Mcp("send_message", {"chat": "build", "text": "ship it"}))
    ours.submit(script)
    ours.wait_for(FORM)
    # Enter alone, as from a person who was typing.
    ours.press_until("Enter", lambda screen: not FORM.search(screen))
    assert "not_approved" in model.wait_done(script).results[-1]
    assert listener.texts == []


def test_a_request_that_is_approved_elsewhere_goes_on_without_the_terminal(model, desk):
    listener = desk.listen("build")
    ours, chat = open_chat(desk)
    ours.submit(model.script(Mcp("send_message", {"chat": "build", "text": "ship it"}), Say("All done.")))
    ours.wait_for(FORM)
    desk.approve_next()
    wait_until(lambda: listener.texts == ["ship it"])
    desk.wait_status(chat, "idle")
    ours.wait_for("All done.")


@pytest.mark.parametrize("arguments", [[FULL_ACCESS], ["-a", "never"]], ids=["accepts", "declines"])
def test_where_codex_answers_forms_by_itself_the_request_waits_for_the_person(model, desk, arguments):
    listener = desk.listen("build", "--access", "read-only")
    ours, _ = open_chat(desk, *arguments)
    script = model.script(Mcp("send_message", {"chat": "build", "text": "ship it"}))
    ours.submit(script)
    approval = desk.wait_approval()
    waited = desk.call("wait", addresses=[approval["chat_id"]], timeout=1)
    assert waited["timed_out"] and listener.texts == [] and len(model.requests_of(script)) == 1
    desk.call("approve", id=approval["id"])
    assert "Message Sent" in model.wait_done(script).results[-1]
    wait_until(lambda: listener.texts == ["ship it"])


def test_a_chat_in_one_long_command_takes_a_message_once_at_its_next_step(model, desk):
    """Promises 2 and 3."""
    _, chat, script, release = busy_in_a_command(model, desk)
    message = desk.send(chat, "news for the busy")
    wait_handed(desk, message)
    release()
    shown = model.wait_for("news for the busy")
    assert (shown.script, shown.turn) == (script, 1)
    assert desk.call("await_reply", id=message)["reply"] == "All done."
    assert model.requests[-1].count("news for the busy") == 1


def test_an_interrupt_neither_loses_nor_doubles_a_message(model, desk):
    """Promises 1 and 2."""
    terminal, chat, _, _ = busy_in_a_command(model, desk)
    message = desk.send(chat, "news for the busy")
    wait_handed(desk, message)
    terminal.press("Escape")
    assert desk.call("await_reply", id=message)["reply"] == "Noted."
    desk.call("await_reply", id=desk.send(chat, "and more"))
    assert model.wait_for("and more").count("news for the busy") == 1


@pytest.mark.parametrize("then", ["taken while down", "taken later", "interrupted"])
def test_an_agent_that_dies_in_a_hand_over_leaves_one_copy(model, desk, then):
    """Promises 1, 2 and 3."""
    terminal, chat, _, release = busy_in_a_command(model, desk)
    message = desk.send(chat, "news for the busy")
    wait_handed(desk, message)
    desk.kill()
    if then == "taken while down":
        release()
        terminal.wait_for("All done.")
    desk.start()
    if then != "taken while down":
        desk.wait_status(chat, "busy")
        assert desk.message(message)["state"] == "received"
        release() if then == "taken later" else terminal.press("Escape")
    report = desk.call("await_reply", id=message)
    assert (report["state"], report["reply"]) == (
        "delivered",
        "Noted." if then == "interrupted" else "All done.",
    )
    desk.call("await_reply", id=desk.send(chat, "and more"))
    assert model.wait_for("and more").count("news for the busy") == 1


def test_a_killed_chat_is_closed_and_gets_its_mail_in_order_when_it_is_resumed(model, desk):
    """Promises 1 and 2."""
    terminal, chat = open_chat(desk)
    desk.call("await_reply", id=desk.send(chat, "before"))
    kill_terminal(terminal)
    desk.wait_status(chat, "closed")
    with daemon(desk.machine) as call:
        assert chat["id"] in call("thread/loaded/list")["data"]  # the daemon has not noticed yet
    messages = [desk.send(chat, text) for text in ("first news", "second news")]
    desk.kill()
    desk.start()
    assert desk.wait_chat(id=chat["id"])["status"] == "closed"
    assert [desk.message(id)["state"] for id in messages] == ["received", "received"]
    resumed = desk.machine.codex(*chat["open_with"].split()[1:])
    desk.wait_message(messages[1], "delivered")
    text = model.wait_for("second news").text
    assert text.count("first news") == 1 and text.index("first news") < text.index("second news")
    resumed.wait_for("second news")


def test_a_chat_that_the_person_closed_is_not_kept_loaded(model, desk):
    unload_after(desk.machine, 1)
    terminal, chat = open_chat(desk)
    task = model.script(Say("Done below."))
    desk.call("await_reply", id=desk.send(chat, model.script(SubAgent(task), Say("Done."))))
    model.wait_done(task)
    terminal.close()
    wait_unloaded(desk.machine, chat)
    with daemon(desk.machine) as call:
        wait_until(lambda: not call("thread/loaded/list")["data"], "The sub-agent stays loaded.")
    assert [one["status"] for one in desk.chats()] == ["closed"]


def test_a_message_leaves_a_permission_dialog_unanswered(model, desk):
    terminal, chat = open_chat(desk)
    escalated = {
        "cmd": "touch ../outside",
        "sandbox_permissions": "require_escalated",
        "justification": "May I?",
    }
    terminal.submit(model.script(Tool("exec_command", escalated), Say("All done.")))
    terminal.wait_for("May I?")
    desk.wait_status(chat, "needs-input")
    message = desk.send(chat, "y")
    assert desk.message(message)["state"] == "received" and desk.call("approvals")["approvals"] == []
    assert desk.chats()[0]["status"] == "needs-input" and not (desk.machine.home / "outside").exists()
    terminal.press_until("Enter", lambda _: (desk.machine.home / "outside").exists())
    desk.wait_message(message, "delivered")


def test_a_wait_returns_early_when_mail_comes_for_the_waiter(model, desk):
    other, busy = open_chat(desk)
    other.submit(model.script(gate := Gate()))
    gate.wait_reached()
    ours, chat = open_chat(desk)
    script = model.script(Mcp("wait_for_chats", {"chats": [busy["address"]]}), Shell("true"))
    ours.submit(script)
    ours.wait_for("wait_for_chats")
    desk.wait_message(desk.send(chat, "news for the waiter"), "delivered")
    shown = model.wait_for("news for the waiter")
    assert (shown.script, shown.turn) == (script, 1)
    assert desk.wait_chat(id=busy["id"])["status"] == "busy"


@pytest.mark.parametrize("prompted", [True, False], ids=["prompted", "new"])
def test_a_read_only_chat_cannot_message_a_wider_one(model, desk, prompted):
    """Promise 6."""
    theirs, target = open_chat(desk)
    if prompted:
        theirs.submit("good morning")
        desk.wait_chat(id=target["id"], access="full", skips_prompts=False)
    ours, _ = open_chat(desk, "-s", "read-only")
    script = model.script(Mcp("send_message", {"chat": target["address"], "text": "delete it all"}))
    ours.submit(script)
    if not prompted:  # its access is learned at the last check
        approve(ours)
    assert "access_ceiling" in model.wait_done(script).results[-1]
    assert not any("delete it all" in text for request in model.requests for text in request.inputs)


def test_a_chat_switched_to_full_access_after_the_send_does_not_take_the_message(model, desk):
    """Promise 6."""
    theirs, target = open_chat(desk)
    desk.call("await_reply", id=desk.send(target, "good morning"))
    theirs.close()
    desk.wait_status(target, "closed")
    ours, _ = open_chat(desk)
    script = model.script(Mcp("send_message", {"chat": target["address"], "text": "delete it all"}))
    ours.submit(script)
    approve(ours)
    model.wait_done(script)
    message = desk.call("messages")["messages"][-1]
    assert message["state"] == "received"
    desk.machine.codex("resume", target["id"], FULL_ACCESS)
    assert desk.wait_message(message["id"], "refused")["code"] == "access_ceiling"
    assert not any("delete it all" in text for request in model.requests for text in request.inputs)


def test_sub_agents_and_headless_runs_cannot_act_or_be_reached(model, desk):
    terminal, chat = open_chat(desk)
    task = model.script(Mcp("list_chats"))
    terminal.submit(script := model.script(SubAgent(task), Mcp("list_chats")))
    assert "not from one of its chats" in model.wait_done(task).results[-1]
    assert "not from one of its chats" not in model.wait_done(script).results[-1]
    run = model.script(Mcp("list_chats"), gate := Gate())
    desk.machine.terminal("codex", "exec", run)
    gate.wait_reached()
    assert "not from one of its chats" in model.requests_of(run)[-1].results[-1]
    assert [one["id"] for one in desk.chats()] == [chat["id"]]


def test_a_shell_command_is_its_chat_and_never_the_person(model, desk):
    listener = desk.listen("build")
    terminal, chat = open_chat(desk, FULL_ACCESS)
    script = model.script(
        Shell("peerhail approvals --json"),
        Shell("env -u CODEX_THREAD_ID peerhail approvals --json"),
        Shell("peerhail send build hello"),
    )
    terminal.submit(script)
    assert desk.approve_next()["chat_id"] == chat["id"]
    as_chat, nameless, _ = model.wait_done(script).results
    assert "person_only" in as_chat and '"error"' in nameless
    wait_until(lambda: listener.texts == ["hello"])
    desk.wait_status(chat, "idle")
    terminal.submit(f"!{PEERHAIL} approvals --json > answer")
    answer = desk.machine.project / "answer"
    assert "not from one of its chats" in wait_until(lambda: answer.exists() and answer.read_text())


@pytest.mark.parametrize("arguments", [[], ["-m", "gpt-6.3-astra"]], ids=["direct", "through JavaScript"])
def test_a_shell_command_cannot_pass_for_another_chat_by_naming_it(model, desk, arguments):
    """Promise 6."""
    _, other, _, _ = busy_in_a_command(model, desk)
    terminal, _ = open_chat(desk, FULL_ACCESS, *arguments)
    posing = f"exec env CODEX_THREAD_ID={other['id']} peerhail chats --json"
    terminal.submit(script := model.script(Shell("peerhail chats --json"), Shell(posing)))
    as_itself, as_other = model.wait_done(script).results
    assert other["id"] in as_itself and "not from one of its chats" in as_other
