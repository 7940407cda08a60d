"""`peerhail listen`."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from device_agent import Client
from tests.support.devices import PEERHAIL, is_gone
from tests.support.waiting import eventually


def status(device):
    return device.call("chats")["chats"][0]["status"]


def states(device):
    return [one["state"] for one in device.call("messages")["messages"]]


def leave_mail(device, name, texts):
    device.listen(name).kill()
    eventually(lambda: status(device) == "closed")
    for text in texts:
        device.call("send", address=name, text=text)


def test_count_takes_no_more_than_asked_and_the_rest_waits_for_the_next_run(solo):
    leave_mail(solo, "box", "abcde")
    first = solo.spawn("listen", "box", "--count", "2")
    assert first.finish() == 0 and first.texts == ["a", "b"]
    assert states(solo) == ["delivered"] * 2 + ["received"] * 3
    second = solo.spawn("listen", "BOX", "--count", "3", "--exec", "cat")
    assert second.finish() == 0 and second.texts == ["c", "d", "e"]
    assert second.events[0]["chat"]["id"] == first.events[0]["chat"]["id"]


def test_a_message_that_could_not_be_printed_waits_and_the_listener_ends_quietly(solo):
    """Promise 3."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [PEERHAIL, "listen", "box", "--json"], env=solo.env, cwd=solo.folder, **pipes
    ) as run:
        run.stdout.readline()
        run.stdout.close()
        assert solo.json("send", "box", "unread")["state"] == "received"
        assert (run.wait(60), run.stderr.read()) == (141, b"")
    assert solo.run("listen", "box", "--count", "1").stdout == "person@solo: unread\n"


def test_a_failing_command_is_shown_as_failing(solo):
    solo.listen("broken", "--exec", "echo so far; exit 7")
    reply = solo.json("send", "broken", "go", "--wait")["reply"]
    assert reply == "so far\n[The command failed with exit status 7.]"


def test_a_huge_reply_keeps_both_ends_and_says_what_is_left_out(solo):
    solo.listen("loud", "--exec", r"echo first; yes | head -c 20000000; printf 'last\377'")
    reply = solo.json("send", "loud", "go", "--wait")["reply"]
    assert reply.startswith("first\n") and reply.endswith("last\ufffd") and "left out]" in reply
    assert len(reply) < 33_000


def test_no_part_of_a_secret_is_left_where_a_huge_reply_is_cut(solo):
    token, key = (
        "ghp_" + "Q" * 36,
        "-----BEGIN PRIVATE KEY-----\n" + "QQQQ\n" * 50 + "-----END PRIVATE KEY-----",
    )
    (solo.folder / "log").write_text(f"{'.' * 15_980}{token}{'.' * 900_000}{key}{'.' * 15_900}")
    solo.listen("loud", "--exec", "cat log")
    reply = solo.json("send", "loud", "go", "--wait")["reply"]
    assert "Q" not in reply and reply.count("[secret masked]") == 2


def test_a_timeout_with_no_wait_is_refused_before_anything_is_sent(solo):
    solo.listen("box")
    for words in (["send", "box", "hi"], ["messages"]):
        done = solo.run(*words, "--timeout", "5", check=False)
        assert done.returncode == 2 and "needs --wait" in done.stderr
    assert states(solo) == []


def test_a_wait_outlasts_a_crash_of_the_agent_but_does_not_wait_for_one_that_never_ran(solo, new_device):
    assert new_device("idle").run("wait", "slow", check=False).returncode == 5
    solo.listen("slow", "--exec", "cat; until [ -e go ]; do sleep 0.05; done")
    solo.run("send", "slow", "hi")
    asked = threading.Event()

    class Watched(Client):
        def _ask(self, idle, method, params):
            connection = super()._ask(idle, method, params)
            if method == "wait":
                asked.set()
            return connection

    with Watched(solo.home.path) as client, ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait, "slow", timeout=90)
        assert asked.wait(60)
        solo.kill()
        solo.start()
        (solo.folder / "go").touch()
        assert [(one["outcome"], one["reply"]) for one in waiting.result()["chats"]] == [("finished", "hi")]


def test_the_command_gets_the_text_as_data_and_knows_its_sender(solo):
    solo.listen("echo", "--exec", 'cat; printf " $PEERHAIL_FROM $PEERHAIL_MESSAGE_ID"')
    report = solo.json("send", "echo", "$(touch hit); `touch hit`", "--wait")
    assert report["reply"] == f"$(touch hit); `touch hit` person@solo {report['id']}"
    assert not (solo.folder / "hit").exists()


def test_a_terminated_listener_takes_its_command_with_it(solo):
    chat = solo.listen("slow", "--exec", "sleep 600; true")
    solo.run("send", "slow", "go")
    (sleeper,) = eventually(lambda: [one for one in solo.processes() if one.info["name"] == "sleep"])
    chat.process.send_signal(signal.SIGTERM)
    assert chat.finish() == 143
    eventually(lambda: is_gone(sleeper))


def test_a_listener_waits_for_a_stopped_agent_and_is_busy_again_when_that_returns(solo):
    chat = solo.listen("slow", "--exec", "cat; until [ -e go ]; do sleep 0.05; done")
    sent = solo.json("send", "slow", "hi")
    solo.run("down")
    assert solo.json("down") == {"stopped": False}
    solo.run("up", "--no-create")
    eventually(lambda: status(solo) == "busy")
    (solo.folder / "go").touch()
    assert solo.run("messages", sent["id"], "--wait").stdout == "hi\n"
    assert chat.texts == ["hi"]


def test_no_message_or_reply_is_lost_or_doubled_when_the_agent_is_killed_again_and_again(solo):
    """Promises 1 and 2."""
    texts = [f"number {number}" for number in range(120)]
    leave_mail(solo, "echo", texts)
    chat = solo.listen("echo", "--exec", "cat")
    for done in (5, 40, 80):
        eventually(lambda: len(chat.texts) >= done)  # noqa: B023
        solo.kill()
        solo.start()
    with Client(solo.home.path) as client:
        assert [client.reply_to(sent, timeout=60)["reply"] for sent in client.messages()] == texts
        assert all(turn["prompt"] == turn["reply"] for turn in client.read("echo", turns=20)["turns"])
    assert chat.texts == texts and set(states(solo)) == {"delivered"}
