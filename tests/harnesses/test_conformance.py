"""What every adapter promises, checked on its real program. docs/adapters.md says how to add one.

A chat takes seconds to open, so the checks of one adapter share it. Each finds it idle, and can run alone.
Those that close it come last.
"""

import json
import pkgutil
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest

from device_agent import harnesses
from device_agent.config import Settings
from device_agent.harnesses import catalog
from tests.harnesses.claude import long_command, wait_gone
from tests.harnesses.drivers import DRIVERS
from tests.harnesses.product import Computer
from tests.rig import Echo, Machine, Mcp, Model, Say, Shell, wait_until
from tests.support.agents import refused


class Subject:
    """The chat under test, as the person reaches it through peerhail."""

    def __init__(self, driver):
        self.driver, self.desk = driver, driver.desk
        self.opened_at = time.time()
        self.id = driver.open()
        self.address = self.view["address"]
        self.closed = False
        self._hold = self.desk.machine.root / "running"

    @property
    def view(self):
        return self.desk.wait_chat(id=self.id)

    def wait(self, status):
        return self.desk.wait_chat(id=self.id, status=status)

    def call(self, method, **params):
        return self.desk.call(method, address=self.address, **params)

    def send(self, text):
        return self.call("send", text=text)["id"]

    def reply_to(self, message):
        report = self.desk.call("await_reply", id=message, timeout=60)
        assert report["state"] == "delivered", report
        self.wait("idle")
        return report["reply"]

    def ask(self, *steps, text="Go on."):
        return self.reply_to(self.send(f"{text}\n{self.driver.script(*steps)}"))

    def hold(self, *then, text="Work."):
        """Keeps it in one command until `release`. Returns the message, and the command's process."""
        command, process = long_command(self.desk.machine, self._hold.name)
        message = self.send(f"{text}\n{self.driver.script(Shell(command), *then)}")
        return message, process()

    def release(self):
        self._hold.unlink(missing_ok=True)

    def close(self):
        if not self.closed:
            self.ask(Say("Goodbye."))
            self.driver.close()
            self.closed = True


@contextmanager
def new_subject(kind):
    with Model() as model, Machine(model) as machine:
        desk = Computer(machine, "desk")
        desk.start()
        try:
            yield Subject(kind(desk, model))
        finally:
            desk.close()
        assert "Traceback" not in desk.log(), desk.log()
    assert not model.errors, "\n".join(model.errors)


@pytest.fixture(scope="module", params=DRIVERS, ids=lambda driver: driver.name)
def shared(request):
    with ExitStack() as stack:
        yield SimpleNamespace(kind=request.param, stack=stack, subject=None, line=0)


@pytest.fixture
def subject(shared, request):
    """A parallel job can take over earlier checks after it has closed its chat. It then opens another."""
    line = request.function.__code__.co_firstlineno
    if not shared.subject or (shared.subject.closed and line < shared.line):
        shared.stack.close()
        shared.subject = shared.stack.enter_context(new_subject(shared.kind))
    shared.line = line
    return shared.subject


# Under their usual names, so that a failure shows the model's requests, the agent's log and the terminals.
@pytest.fixture
def model(subject):
    return subject.driver.model


@pytest.fixture
def machine(subject):
    return subject.desk.machine


@pytest.fixture
def desk(subject):
    return subject.desk


@pytest.fixture
def driver(subject):
    return subject.driver


@pytest.fixture
def chat(subject, model, machine, desk):
    assert not subject.closed, "The checks that close the chat must come last."
    subject.wait("idle")
    yield subject
    subject.release()


def test_every_adapter_has_a_driver():
    def package(name):
        return (
            name if name == "script" else type(catalog.integration(name, Settings())).__module__.split(".")[2]
        )

    driven = {package(driver.name) for driver in DRIVERS}
    assert driven == {*map(package, catalog.names(Settings())), "script"}
    assert driven >= {one.name for one in pkgutil.iter_modules(harnesses.__path__) if one.ispkg} - {"kit"}


def test_a_chat_is_listed_once_with_true_facts(chat, desk, driver):
    chat.ask(Say("Hello."))  # Codex tells a chat's access only from its first turn on
    (view,) = desk.chats(id=chat.id)
    assert (view["harness"], view["device"], view["status"]) == (driver.name, "desk", "idle")
    assert (view["project"], view["checkout"], view["branch"]) == ("conformance", str(driver.folder), "main")
    assert (view["access"], view["skips_prompts"]) == ("full", driver.skips_prompts)
    assert set(view["can"]) == driver.can
    assert view["title"]
    assert chat.opened_at - 1 <= datetime.fromisoformat(view["last_activity"]).timestamp() <= time.time()


def test_a_message_arrives_once_and_as_written(chat, driver):
    """Promise 2."""
    (driver.folder / "secret.txt").write_text("planted-secret")
    text = '/clear\n!touch ran\n@secret.txt $HOME `id` "é" \\n 合計 🦩\n    indented'
    assert chat.ask(Say("Read."), text=text) == "Read."
    assert driver.times_shown(text) == 1
    assert not (driver.folder / "ran").exists()
    assert not any(request.count("planted-secret") for request in driver.model.requests)


def test_the_reply_is_whole_and_read_shows_the_turns_without_command_output(chat):
    # Lines that differ, since Gemini CLI cuts off a model that repeats itself.
    last = "\n".join(f"Líne {number}: {7**number % 10**12}" for number in range(150))
    ended = chat.view["turns_ended"]
    assert chat.ask(Say("Short."), text="First question") == "Short."
    reply = chat.ask(Say("At first."), Shell("echo planted-$((6 * 7))"), Say(last), text="Second question")
    assert reply == f"At first.\n\n{last}"
    first, second = chat.call("read", turns=2)["turns"]
    assert "First question" in first["prompt"] and first["reply"] == "Short."
    assert "Second question" in second["prompt"] and second["reply"] == reply
    assert chat.view["turns_ended"] == ended + 2


def test_mail_for_a_busy_chat_is_not_lost_and_is_delivered_only_once_the_chat_has_it(chat, desk, driver):
    """Promises 2 and 3."""
    work, _ = chat.hold(Shell("true"), Say("Work done."))
    desk.wait_message(work, "delivered")
    ended = chat.wait("busy")["turns_ended"]
    news = chat.send("News for the busy")
    assert (desk.message(news)["state"], driver.times_shown("News for the busy")) == ("received", 0)
    chat.release()
    chat.reply_to(news)
    assert driver.times_shown("News for the busy") == 1
    assert chat.reply_to(work) == "Work done."
    assert chat.view["turns_ended"] - ended == (1 if "mid-turn" in driver.can else 2)


def test_the_caller_is_known_as_its_chat(chat, driver):
    """Only the chat itself is refused with `self`. The person, or any other chat, is not."""
    answer = driver.folder / "answer.json"
    chat.ask(Shell(f"peerhail stop {chat.address} --json > {answer}; true"))
    assert json.loads(answer.read_text())["error"]["code"] == "self"
    if driver.has_tools:
        assert "cannot stop itself" in chat.ask(Mcp("stop_chat", {"chat": chat.address}), Echo())


def test_stop_ends_the_turn_and_its_command_or_is_refused(chat, driver):
    late = driver.folder / "too-late"
    work, process = chat.hold(Shell(f"touch {late}"), Say("Not stopped."))
    if "stop" not in driver.can:
        with refused("unsupported", driver.name):
            chat.call("stop")
        chat.release()
        assert chat.reply_to(work) == "Not stopped."
        return
    assert chat.call("stop")["stopped"]
    wait_gone(process)
    chat.wait("idle")
    assert not chat.call("stop")["stopped"]
    assert chat.ask(Say("Still here.")) == "Still here."
    assert not late.exists()


@pytest.mark.parametrize("ability", ["start", "fork"])
def test_a_new_chat_takes_its_first_turn_or_is_refused(chat, desk, driver, model, ability):
    """A fork carries the history, and a started chat does not."""
    chat.ask(Say("Noted."), text="Remember the heron")
    script = driver.script(Say("I am new."))

    def make():
        if ability == "fork":
            return chat.call("fork", plan={"text": script})
        return desk.call("start", plan={"text": script, "harness": driver.name, "folder": str(driver.folder)})

    if ability not in driver.can:
        with refused("unsupported", driver.name):
            make()
        return
    new = make()["chat"]
    assert new["id"] != chat.id
    assert (new["harness"], new["parent"]) == (driver.name, chat.id if ability == "fork" else None)
    (found,) = desk.call("wait", addresses=[new["address"]], timeout=60)["chats"]
    assert (found["outcome"], found["reply"]) == ("finished", "I am new.")
    assert ("Remember the heron" in model.wait_done(script).text) == (ability == "fork")


def test_a_title_shows_in_peerhail_and_in_a_harness_that_can_rename(chat, driver):
    assert chat.call("update", title="A new name")["chat"]["title"] == "A new name"
    assert "rename" not in driver.can or driver.own_title(chat.id) == "A new name"


def test_a_restart_of_the_agent_loses_and_doubles_nothing(chat, desk, driver):
    """Promises 1 and 2."""
    work, _ = chat.hold(Shell("true"), text="Taken before the restart")
    desk.wait_message(work, "delivered")
    waiting = chat.send("Sent before the restart")
    desk.kill()
    desk.start()
    chat.release()
    chat.reply_to(waiting)
    assert chat.ask(Say("Back."), text="Sent after the restart") == "Back."
    texts = ("Taken before the restart", "Sent before the restart", "Sent after the restart")
    assert [driver.times_shown(text) for text in texts] == [1, 1, 1]
    prompts = "".join(turn["prompt"] for turn in chat.call("read", turns=5)["turns"])
    assert [prompts.count(text) for text in texts] == [1, 1, 1]
    assert len(desk.chats(id=chat.id)) == 1


def test_a_closed_chat_shows_so_can_be_read_and_takes_nothing(subject, desk, driver):
    subject.close()
    subject.wait("closed")
    assert subject.call("read", turns=1)["turns"][0]["reply"] == "Goodbye."
    assert desk.message(subject.send("Too late"))["state"] == "received"
    assert not driver.times_shown("Too late")


def test_an_archive_shows_in_peerhail_and_in_a_harness_that_can_archive(subject, desk, driver):
    subject.close()  # Codex closes a chat that it archives
    assert subject.call("update", archived=True)["chat"]["archived"]
    wait_until(lambda: not desk.chats(id=subject.id))
    assert "archive" not in driver.can or subject.id in driver.own_archive()
