"""Codex chats that peerhail starts: for a chat, for the person and for a friend."""

from tests.harnesses.codex_chats import approve, open_chat, unload_after, wait_unloaded
from tests.rig import Mcp, Say, Shell, Tool, wait_until


def start(desk, text, **plan):
    return desk.call("start", plan={"text": text, "folder": str(desk.machine.project), **plan})["chat"]


def has_our_tools(request):
    return any("peerhail" in tool for tool in request.tools)


def escalated(command):
    arguments = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?"}
    return Tool("exec_command", arguments)


def test_started_chats_report_back_and_a_third_level_is_refused(model, desk):
    desk.connect("codex")
    terminal, top = open_chat(desk)
    third = model.script(Mcp("start_chat", {"text": "one more"}), Say("Packed."))
    second = model.script(
        Mcp("start_chat", {"text": third, "title": "Grandchild"}),
        lambda request: Shell("true") if "Packed." in request.text else Mcp("wait_for_chats"),
        Say("Deployed."),
    )
    terminal.submit(model.script(Mcp("start_chat", {"text": second, "title": "Child", "effort": "low"})))
    approve(terminal)
    child = desk.wait_chat(title="Child", parent=top["id"], status="busy", access="full", skips_prompts=False)
    wait_until(lambda: [one["chat_id"] for one in desk.call("approvals")["approvals"]] == [child["id"]])
    desk.approve_next()
    assert "depth_limit" in model.wait_done(third).results[-1]
    desk.wait_chat(title="Grandchild", parent=child["id"])
    assert model.requests_of(second)[0].body["reasoning"]["effort"] == "low"
    assert "Packed." in model.wait_done(second).text
    assert "From peerhail" in terminal.wait_for("Deployed.")


def test_a_fork_carries_the_history_and_is_no_wider_than_its_starter(model, desk):
    """Promise 6."""
    desk.connect("codex")
    terminal, top = open_chat(desk, "-s", "read-only")
    forked = model.script(Shell("touch written"), Say("I could not write."))
    script = model.script(
        Mcp("start_chat", {"text": "anything", "access": "full"}), Mcp("fork_chat", {"text": forked})
    )
    terminal.submit(f"The password is rosebud. {script}")
    approve(terminal)
    assert "access_ceiling" in model.wait_done(script).results[0]
    assert "rosebud" in model.wait_done(forked).text
    desk.wait_chat(parent=top["id"], access="read-only")
    assert not (desk.machine.project / "written").exists()
    terminal.wait_for("I could not write.")


def test_a_started_chat_needs_no_terminal_and_keeps_its_access_when_mail_loads_it_again(model, desk):
    unload_after(desk.machine, 1)
    desk.connect("codex")
    chat = start(desk, model.script(Say("Ready.")), access="read-only")
    assert desk.call("wait", addresses=[chat["address"]])["chats"][0]["reply"] == "Ready."
    wait_unloaded(desk.machine, chat)
    script = model.script(Shell("touch written"), Say("I tried."))
    assert desk.call("await_reply", id=desk.send(chat, script))["reply"] == "I tried."
    assert not (desk.machine.project / "written").exists()
    wait_unloaded(desk.machine, chat)
    desk.machine.codex(*chat["open_with"].split()[1:]).wait_for("I tried.")
    desk.wait_chat(id=chat["id"], access="read-only")


def test_a_started_chats_permission_requests_wait_for_the_person(model, desk):
    desk.connect("codex")
    script = model.script(*(escalated(f"touch ../{name}") for name in ("denied", "allowed", "opened")))
    chat = start(desk, script, access="full")

    def request(name):
        return wait_until(
            lambda: [one for one in desk.call("approvals")["approvals"] if name in one["text"]]
        )[0]

    assert request("denied")["action"] == "permission"
    desk.wait_status(chat, "needs-input")
    desk.call("deny", id=request("denied")["id"])
    request("allowed")
    desk.kill()
    desk.start()
    desk.call("approve", id=request("allowed")["id"])
    request("opened")
    terminal = desk.machine.terminal(*chat["open_with"].split())
    terminal.wait_for("May I?")
    terminal.press_until("Enter", lambda _: (desk.machine.home / "opened").exists())
    model.wait_done(script)
    wait_until(lambda: not desk.call("approvals")["approvals"])
    assert {path.name for path in desk.machine.home.glob("*ed")} == {"allowed", "opened"}


def test_a_friends_task_waits_runs_once_read_only_and_its_result_returns_after_review(model, desk, laptop):
    desk.befriend(laptop)
    laptop.connect("codex")
    laptop.run("down")

    script = model.script(Shell("touch written; cat README.md"), Say("It has one heading."))
    assert desk.call("send_task", friend="laptop", text=f"Review it. {script}")["state"] in (
        "queued",
        "relayed",
    )
    laptop.start()
    request = laptop.wait_approval()
    assert (request["action"], request["text"]) == ("run", f"Review it. {script}")
    assert model.requests == [] and laptop.chats() == []

    laptop.call("approve", id=request["id"], terms={"folder": str(laptop.machine.project)})
    review = laptop.wait_approval()
    assert (review["action"], review["text"]) == ("result", "It has one heading.")
    done = model.wait_done(script)
    assert "# project" in done.results[-1] and not (laptop.machine.project / "written").exists()
    assert not any(map(has_our_tools, model.requests))
    assert desk.call("tasks")["tasks"][0]["result"] is None

    laptop.kill()
    laptop.start()
    laptop.approve_next()
    assert wait_until(lambda: desk.call("tasks")["tasks"][0]["result"]) == "It has one heading."
    assert [chat["access"] for chat in laptop.chats()] == ["read-only"]
    assert len(model.requests) == 2 and done.count("Review it.") == 1


def test_the_person_forks_a_chat_that_is_off_the_daemon(model, desk):
    desk.connect("codex")
    terminal = desk.machine.codex("--no-daemon", "-s", "read-only")
    terminal.submit("The password is rosebud.")
    terminal.wait_for("Noted.")
    source = desk.wait_chat(status="unknown", access="read-only")
    fork = desk.call(
        "fork", address=source["address"], plan={"text": (script := model.script(Say("Forked.")))}
    )
    assert "rosebud" in model.wait_done(script).text
    assert (fork["chat"]["parent"], fork["chat"]["access"]) == (source["id"], "read-only")
