"""Messages into real Claude Code chats, judged by what the model was shown."""

import re

import pytest

from tests.harnesses.claude import Claude, long_command, prompt_hook, settings
from tests.rig import Gate, Say, Shell, Tool, wait_until


@pytest.fixture(autouse=True)
def connected(desk):
    desk.connect("claude")


def times_posted(chat):
    """Claude Code shows what waits in its queue."""
    return chat.terminal.screen().count("Message from @peerhail")


def test_an_idle_chat_wakes_and_its_reply_comes_back(model, desk):
    """Promise 3."""
    chat = Claude(desk)
    chat.terminal.type("half a draft")
    text = f"/clear and see @README.md {model.script(Say('Forty-two.'))}"
    sent = desk.json("send", chat.address, text, "--wait")
    assert (sent["state"], sent["reply"]) == ("delivered", "Forty-two.")
    shown = model.requests[-1]
    assert shown.count("From the person, through peerhail") == shown.count(text) == 1
    assert "# project" not in shown.text
    assert "half a draft" in chat.terminal.wait_for(text)


def test_a_chat_in_one_long_command_takes_its_mail_once_in_the_same_turn(model, desk):
    """Promises 2 and 3."""
    chat = Claude(desk)
    command, process = long_command(desk.machine)
    chat.terminal.submit(script := model.script(Shell(command), Shell("true"), Say("Finished.")))
    process()
    first = chat.send("first news")
    wait_until(lambda: times_posted(chat))
    assert desk.call("await_reply", id=first, timeout=4)["state"] == "received"
    second = chat.send("second news")
    (desk.machine.root / "running").unlink()
    shown = model.wait_for("first news")
    assert (shown.script, shown.turn) == (script, 1)
    assert desk.call("await_reply", id=first)["reply"] == "Finished."
    desk.wait_message(second, "delivered")
    last = model.wait_for("second news")
    assert (last.count("first news"), last.count("second news")) == (1, 1)
    assert "kept a message out" not in chat.terminal.screen()


def test_an_interrupt_neither_loses_nor_doubles_a_message(model, desk):
    """Promises 1 and 2."""
    chat = Claude(desk)
    command, process = long_command(desk.machine)
    chat.terminal.submit(model.script(Shell(command)))
    process()
    gate = Gate()
    sent = chat.send(f"news {model.script(gate)}")
    chat.terminal.press("Escape")  # with the message waiting
    gate.wait_reached()
    desk.wait_message(sent, "delivered")
    chat.terminal.press("Escape")  # with the message taken
    chat.wait("idle")
    gate.release()
    assert chat.run(model, Say("Done.")).count("> news") == 1


def test_a_message_that_another_hook_blocks_is_not_delivered(model, desk):
    """Promise 3: Claude Code shows its text, but the model never gets it."""
    chat = Claude(desk, *prompt_hook("! grep -q forbidden || exit 2"))
    assert "hook" in desk.wait_message(chat.send("forbidden words"), "refused")["reason"]
    desk.wait_message(chat.send("other words"), "delivered")
    assert model.wait_for("other words").count("forbidden words") == 0


def test_the_persons_inbound_setting_is_reported_and_obeyed(model, desk):
    holding = Claude(desk, *settings(crossSessionInbound="hold"))
    refusing = Claude(desk, *settings(crossSessionInbound="refuse"))
    held, refused = holding.send("for the first"), refusing.send("for the second")
    assert "crossSessionInbound" in desk.wait_message(refused, "refused")["reason"]
    assert "crossSessionInbound" in desk.wait_message(held, "held")["reason"]
    assert not model.requests


def test_a_chat_that_was_killed_gets_its_mail_when_it_resumes(model, desk):
    """Promise 1."""
    chat = Claude(desk)
    chat.run(model, Say("Before."))
    command, process = long_command(desk.machine)
    chat.terminal.submit(model.script(Shell(command)))
    process()
    posted = chat.send("posted before the end")
    chat.kill()  # its command lives on
    chat.wait("closed")
    waiting = chat.send("sent after the end")
    assert desk.message(waiting)["state"] == "received"
    assert desk.call("read", address=chat.address)["turns"][0]["reply"] == "Before."
    desk.machine.claude("--resume", chat.id)
    desk.wait_message(posted, "delivered")
    desk.wait_message(waiting, "delivered")
    shown = model.wait_for("sent after the end")
    assert (shown.count("posted before the end"), shown.count("sent after the end")) == (1, 1)


def test_an_agent_that_dies_after_the_gate_sends_no_second_copy(model, desk):
    """Promise 2."""
    slow = desk.machine.root / "slow"
    chat = Claude(
        desk, *prompt_hook(f"! grep -q news || {{ touch {slow}; while [ -e {slow} ]; do sleep 0.1; done; }}")
    )
    sent = chat.send("the news")
    wait_until(slow.exists)
    wait_until(
        lambda: (
            not [
                one for one in desk.machine.processes() if "claude_code.hook" in str(one.as_dict(["cmdline"]))
            ]
        )
    )
    desk.kill()
    desk.start()
    assert desk.message(sent)["state"] == "received"
    slow.unlink()
    desk.wait_message(sent, "delivered")
    chat.wait("idle")
    assert chat.run(model, Say("Done.")).count("the news") == 1


def test_with_the_agent_down_the_persons_prompts_pass_and_ours_wait(model, desk):
    """Promises 1 and 2."""
    chat = Claude(desk)
    gate = Gate()
    chat.terminal.submit(script := model.script(gate, Shell("true"), Say("Finished.")))
    gate.wait_reached()
    sent = chat.send("the news")
    wait_until(lambda: times_posted(chat))
    desk.kill()
    gate.release()
    assert model.wait_done(script).count("the news") == 0
    chat.terminal.wait_for("Finished.")
    chat.terminal.submit('Look: <peerhail-message id="00" parcel="00"> of my own')
    model.wait_for("of my own")
    desk.start()
    desk.wait_message(sent, "delivered")
    chat.wait("idle")
    assert chat.run(model, Say("Done.")).count("the news") == 1


def test_a_copy_from_before_a_restart_is_kept_out(model, desk):
    """Promise 2."""
    chat = Claude(desk)
    gate = Gate()
    chat.terminal.submit(model.script(gate, Shell("true"), Shell("true")))
    gate.wait_reached()
    sent = chat.send("the news")
    wait_until(lambda: times_posted(chat) == 1)
    desk.kill()
    desk.start()
    wait_until(lambda: times_posted(chat) == 2)
    gate.release()
    desk.wait_message(sent, "delivered")
    chat.wait("idle")
    assert chat.run(model, Say("Done.")).count("the news") == 1


def test_a_permission_dialog_stays_unanswered_when_a_message_comes(model, desk):
    chat = Claude(desk, *settings(permissions={"ask": ["Bash"]}))
    chat.terminal.submit(model.script(Shell("touch allowed"), Say("Finished.")))
    chat.wait("needs-input")
    sent = chat.send("1\nyes\n")
    assert desk.call("await_reply", id=sent, timeout=1)["state"] == "received"
    chat.terminal.wait_for(re.compile(r"1\. Yes"))
    assert not (desk.machine.project / "allowed").exists()
    chat.terminal.choose("1. Yes")
    assert desk.call("await_reply", id=sent)["reply"] == "Finished."


def test_the_built_in_way_to_answer_points_to_ours(model, desk):
    chat = Claude(desk)
    answer = Tool("SendMessage", {"to": "peerhail", "summary": "An answer", "message": "Yes."})
    assert (
        "send_message"
        in chat.run(model, Tool("ToolSearch", {"query": "select:SendMessage"}), answer).results[-1]
    )
