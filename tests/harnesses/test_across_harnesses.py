"""Claude Code and Codex chats, started the ordinary way, asking each other."""

import pytest

from tests.harnesses.claude import Claude
from tests.harnesses.codex_chats import FORM, approve, open_chat
from tests.rig import Echo, Mcp, Say


class Codex:
    def __init__(self, computer, *arguments):
        self.computer = computer
        self.terminal, chat = open_chat(computer, *arguments)
        self.id, self.address = chat["id"], chat["address"]

    def approve(self):
        screen = self.terminal.wait_for(FORM)
        approve(self.terminal)
        return screen


def ask(model, asker, asked, question, answer):
    text = f"{question} {model.script(Say(answer))}"
    script = model.script(
        Mcp("send_message", {"chat": asked.address, "text": text}),
        Mcp("wait_for_chats", {"chats": [asked.address]}),
        Echo(),
    )
    asker.terminal.submit(script)
    # Nothing else is answered, so the script could not end if there were a second prompt.
    assert question in asker.approve()
    assert answer in model.wait_done(script).results[-1]
    label = next(shown for shown in model.wait_for(f"> {text}").inputs if f"> {text}" in shown)
    assert "From chat" in label and asker.address in label
    assert (f'on device "{asker.computer.name}"' in label) == (asker.computer is not asked.computer)
    assert "From chat" in asked.terminal.wait_for(f"> {question}")
    for chat in (asker, asked):
        chat.computer.wait_chat(id=chat.id, status="idle")


@pytest.mark.parametrize("devices", ["two", "one"])
def test_each_asks_the_other_with_one_approval_in_its_own_terminal(model, desk, devices, request):
    """Promise 3; on one device, Promise 7."""
    there = request.getfixturevalue("paired")[1] if devices == "two" else desk
    desk.connect("claude")
    there.connect("codex")
    claude, codex = Claude(desk), Codex(there)
    ask(model, claude, codex, "Which port?", "Port 8080.")
    ask(model, codex, claude, "Which branch?", "The main one.")


def test_a_read_only_codex_chat_cannot_message_a_claude_code_chat_with_full_access(model, desk):
    """Promise 6."""
    desk.connect("claude", "codex")
    claude, codex = Claude(desk), Codex(desk, "--sandbox", "read-only")
    script = model.script(Mcp("send_message", {"chat": claude.address, "text": "Delete it all"}), Echo())
    codex.terminal.submit(script)
    assert "access_ceiling" in model.wait_done(script).results[-1]
    assert not desk.call("messages")["messages"]
    assert all(request.api != "anthropic" for request in model.requests)

    claude.switch_mode("plan mode")
    claude.wait(access="read-only")
    desk.wait_chat(id=codex.id, status="idle")
    ask(model, codex, claude, "What is the plan?", "To read.")
