"""The main job through the real commands: pair two devices, ask a chat on the other, and read it."""

import pytest

from tests.support.ports import free_port
from tests.support.waiting import eventually


def test_two_devices_pair_and_a_question_is_answered(new_device):
    """Promise 3."""
    desk, laptop = new_device("desk"), new_device("laptop")
    hosting = desk.json("up", "--name", "desk", "--listen", f"127.0.0.1:{free_port()}")
    assert hosting["link"] == "online" and hosting["recovery_code"].startswith("peerhail-recovery-")

    joined = laptop.json("join", "--name", "laptop", stdin=desk.run("invite").stdout)
    assert joined["account"] == hosting["account"] and joined["link"] == "online"
    assert "pid" in hosting["broker"] and "pid" not in joined["broker"]

    echo = laptop.listen("echo", "--exec", "cat")
    assert desk.run("send", "echo@laptop", "hi", "--wait").stdout == "hi\n"
    assert desk.json("read", "echo@laptop")["turns"] == [{"prompt": "hi", "reply": "hi"}]
    assert "  | hi" in desk.run("read", "ECHO").stdout
    (sent,) = desk.json("messages")["messages"]
    assert (sent["to"], sent["state"]) == ("echo@laptop", "delivered")
    assert echo.events[1] == {"event": "message", "id": sent["id"], "text": "hi", "from": "person@desk"}
    assert "echo@laptop" in desk.run("chats").stdout
    assert desk.json("ping", "laptop")["round_trip_ms"] > 0

    again = desk.json("up")
    assert "recovery_code" not in again
    assert (again["pid"], again["broker"], again["account"]) == (
        hosting["pid"],
        hosting["broker"],
        hosting["account"],
    )


def test_another_device_cannot_be_stopped_started_forked_or_updated(pair):
    """Promise 5."""
    desk, laptop = pair
    laptop.listen("echo")
    eventually(lambda: desk.call("chats")["chats"])
    before = laptop.call("chats")
    for words in (
        ("stop", "echo@laptop"),
        ("stop", "echo"),
        ("start", "hello", "--device", "laptop"),
        ("fork", "echo@laptop"),
        ("update", "echo@laptop", "--title", "mine"),
        ("update", "echo", "--archive"),
    ):
        done = desk.run(*words, "--json", check=False)
        assert done.returncode == 3 and '"code": "local_only"' in done.stdout, words
    assert laptop.call("chats") == before


@pytest.mark.parametrize("restarted", ["sender", "receiver"])
def test_a_reply_arrives_although_an_agent_is_killed_during_the_turn(pair, restarted):
    """Promises 1 and 2."""
    desk, laptop = pair
    slow = laptop.listen("slow", "--exec", "cat; until [ -e go ]; do sleep 0.05; done")
    asking = desk.spawn("send", "slow@laptop", "still there?", "--wait")
    eventually(lambda: [one for one in desk.call("messages")["messages"] if one["state"] == "delivered"])
    assert desk.json("wait", "slow@laptop", "--timeout", "0", check=False)["timed_out"]

    device = desk if restarted == "sender" else laptop
    device.kill()
    (laptop.folder / "go").touch()
    device.run("up")

    assert asking.finish() == 0
    assert asking.events[0]["reply"] == "still there?"
    assert slow.texts == ["still there?"]
    assert desk.json("read", "slow@laptop")["turns"] == [{"prompt": "still there?", "reply": "still there?"}]


def test_chats_on_one_device_work_together_while_the_broker_is_away(pair):
    """Promise 7."""
    desk, laptop = pair
    laptop.listen("echo", "--exec", "cat")
    desk.run("down")
    assert laptop.json("send", "echo", "hi", "--wait")["reply"] == "hi"
