"""peerhail on the rig's machines.

The fixtures are `desk` (on `machine`) and `laptop` (on `other_machine`):

    def test_a_chat(model, desk):                # a running agent, with no account
        desk.connect("claude")
        terminal = desk.machine.claude()
        chat = desk.wait_chat(harness="claude", status="idle")
        desk.wait_message(desk.send(chat, "hello"), "delivered")

`paired` gives both in one account, with the broker on the desk.
"""

import pytest

from tests.rig import wait_until
from tests.support.devices import Device


class Computer(Device):
    """A device whose agent and commands have the same environment as the machine's harnesses."""

    def __init__(self, machine, name):
        super().__init__(machine.project, name, machine.env)
        self.machine = machine

    def connect(self, *harnesses):
        for harness in harnesses:
            self.call("connect", harness=harness, environ=self.env)

    def befriend(self, other):
        """Hosts a broker, on which `other` gets an account of its own. Each is known by its device's name."""
        self.host()
        other.call(
            "join", code=self.machine.run("peerhail-broker", "signup", "--data", self.home.broker).stdout
        )
        other.call("add_friend", name=self.name, invite=self.call("invite_friend", name=other.name)["invite"])
        wait_until(lambda: self.call("friends")["friends"])

    def chats(self, **fields):
        """The chats, on any device, that have these values in the person's list."""
        listed = self.call("chats")["chats"]
        return [chat for chat in listed if all(chat[name] == value for name, value in fields.items())]

    def wait_chat(self, *others, **fields):
        """The newest chat with these values that is none of `others`, once there is one."""
        known = {chat["id"] for chat in others}
        return wait_until(
            lambda: next((chat for chat in self.chats(**fields) if chat["id"] not in known), None),
            lambda: f"No chat with {fields} among {self.chats()}",
        )

    def wait_status(self, chat, status):
        return self.wait_chat(id=chat["id"], status=status)

    def send(self, chat, text):
        """As the person. Returns the message's id."""
        return self.call("send", address=chat["address"], text=text)["id"]

    def message(self, id):
        return self.call("messages", id=id)["messages"][0]

    def wait_message(self, id, state):
        wait_until(lambda: self.message(id)["state"] == state, lambda: f"Not {state}: {self.message(id)}")
        return self.message(id)

    def wait_approval(self):
        return wait_until(lambda: self.call("approvals")["approvals"], "No approval was asked for.")[0]

    def approve_next(self):
        """Answers the next request from outside the chat, as `peerhail approve` does."""
        approval = self.wait_approval()
        self.call("approve", id=approval["id"])
        return approval


def _running(machine, name):
    computer = Computer(machine, name)
    computer.start()
    yield computer
    for stream in computer._streams:
        stream.kill()
    assert "Traceback" not in computer.log(), computer.log()


@pytest.fixture
def desk(machine):
    yield from _running(machine, "desk")


@pytest.fixture
def laptop(other_machine):
    yield from _running(other_machine, "laptop")


@pytest.fixture
def paired(desk, laptop):
    desk.host()
    laptop.join(desk)
    return desk, laptop
