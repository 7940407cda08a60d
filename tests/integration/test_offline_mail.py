"""Promises 1, 2 and 3, for mail to a device that is off."""

import shutil

import pytest

from tests.support.brokers import Broker
from tests.support.waiting import eventually

TEXTS = [f"message {number}" for number in range(200)]


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker") as broker:
        yield broker


@pytest.fixture
def devices(broker, new_device):
    """The laptop has had a chat named inbox, and is off."""
    desk, laptop = new_device("desk"), new_device("laptop")
    desk.start()
    desk.call("join", code=broker.signup_code().text())
    laptop.join(desk)
    laptop.listen("inbox").kill()
    laptop.run("down")
    eventually(lambda: desk.presence(laptop) == "offline")
    return desk, laptop


def send_all(desk):
    return {desk.call("send", address="inbox@laptop", text=text)["state"] for text in TEXTS}


def crash(broker):
    """kill -9 of the broker and its Redis."""
    broker.__exit__()


def receipts_end_at_delivered(desk):
    eventually(lambda: [one["state"] for one in desk.json("messages")["messages"]] == ["delivered"] * 200)


def test_it_arrives_with_the_sender_off_after_the_broker_and_redis_were_killed(broker, devices):
    desk, laptop = devices
    assert send_all(desk) == {"relayed"}
    desk.run("down")
    crash(broker)
    broker.start()
    laptop.run("up")
    inbox = laptop.listen("inbox")
    eventually(lambda: len(inbox.texts) >= 200)
    desk.run("up")
    receipts_end_at_delivered(desk)
    assert inbox.texts == TEXTS


def test_after_a_wipe_of_redis_it_arrives_once_the_sender_is_back(broker, devices):
    desk, laptop = devices
    assert send_all(desk) == {"relayed"}
    desk.run("down")
    crash(broker)
    shutil.rmtree(broker.data / "redis")
    broker.start()
    assert laptop.json("up")["link"] == "online"
    inbox = laptop.listen("inbox")
    assert laptop.call("status")["waiting"]["incoming"] == 0 and inbox.texts == []
    desk.run("up")
    receipts_end_at_delivered(desk)
    assert inbox.texts == TEXTS


def test_nothing_is_lost_when_the_sender_is_killed_while_the_broker_is_down(broker, devices):
    desk, laptop = devices
    crash(broker)
    eventually(lambda: desk.call("status")["link"] == "reconnecting")
    assert send_all(desk) == {"queued"}
    desk.kill()
    desk.start()
    broker.start()
    laptop.start()
    inbox = laptop.listen("inbox")
    receipts_end_at_delivered(desk)
    assert inbox.texts == TEXTS


def test_local_work_goes_on_while_the_broker_is_away(broker, devices):
    """Promise 7."""
    desk, _ = devices
    crash(broker)
    desk.listen("echo", "--exec", "cat")
    assert desk.json("send", "echo", "hi", "--wait")["reply"] == "hi"
    assert eventually(lambda: desk.json("devices")["devices"][1]["stale"])
