"""What a friend's task can reach, in each harness."""

import sys

import pytest

from tests.harnesses import own_server
from tests.harnesses.codex_chats import unload_after, wait_unloaded
from tests.rig import Say, Tool, pinned, settings, wait_until

TOOLS = {own_server.TOOL, "list_chats"}


def put_to_sleep(computer, chat):
    """So that the next message loads the chat again."""
    if chat["harness"] == "claude":
        computer.machine.run("claude", "stop", chat["open_with"].split()[-1])
    elif chat["harness"] == "codex":
        wait_unloaded(computer.machine, chat)
    else:
        computer.run("down")
        computer.start()


@pytest.mark.parametrize("harness", pinned.PINNED)
def test_a_task_has_neither_our_tools_nor_the_persons_mcp_servers(model, desk, laptop, harness):
    """Promise 6."""
    settings.add_mcp_server(laptop.machine.home, "diary", [sys.executable, own_server.__file__])
    unload_after(laptop.machine, 1)
    desk.befriend(laptop)
    laptop.connect(harness)
    terms = {"folder": str(laptop.folder), "access": "full"}

    def look():
        """Claude Code offers the tools of a server that was slow to start only after a search."""
        searches = [Tool("ToolSearch", {"query": tool}) for tool in TOOLS if harness == "claude"]
        return model.script(*searches, Say("Done."))

    def offered(script):
        tools = model.wait_done(script).tools
        return {tool for tool in TOOLS if any(name.endswith(tool) for name in tools)}

    def offered_next(chat):
        """A chat's first turn may come before its servers are up."""
        laptop.wait_status(chat, "idle")
        laptop.send(chat, script := look())
        return offered(script)

    own = laptop.call("start", plan={"text": "Begin.", **terms})["chat"]
    wait_until(lambda: offered_next(own) == TOOLS)

    desk.call("send_task", friend=laptop.name, text=(task := look()))
    laptop.call("approve", id=laptop.wait_approval()["id"], terms=terms)
    assert not offered(task)
    chat = laptop.wait_chat(own)
    assert not offered_next(chat)
    put_to_sleep(laptop, laptop.wait_status(chat, "idle"))
    assert not offered_next(chat)
