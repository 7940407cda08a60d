import subprocess
from pathlib import Path

import pytest

from tests.support.brokers import Broker
from tests.support.ports import free_port
from tests.support.waiting import eventually

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.gz"))
assert ARCHIVES


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_homes_and_broker_data_of_a_released_version_open_whole(archive, tmp_path, new_device):
    subprocess.run(["tar", "-xzf", archive, "-C", tmp_path], check=True)
    desk, laptop = new_device("desk"), new_device("laptop")

    # The sender could make good an emptied Redis, so look into Redis itself before anything has run.
    (tmp_path / "copy").mkdir()
    subprocess.run(["cp", "-R", desk.home.broker, tmp_path / "copy" / "data"], check=True)
    with Broker(tmp_path / "copy", secret=None) as broker:
        (account,) = broker.get("/v1/status").json()["accounts"]
    assert sum(device["queued"] for device in account["devices"]) == 1

    laptop_id = next(Path(laptop.home.keys).iterdir()).name
    assert desk.json("up", "--listen", f"127.0.0.1:{free_port()}")["link"] == "online"
    me, other = desk.json("devices")["devices"]
    assert (me["name"], other["id"], other["policy"]["messages"]) == ("desk", laptop_id, "hold")
    assert {(chat["title"], chat["pinned"]) for chat in desk.json("chats")["chats"]} == {
        ("renamed", True),
        ("echo", False),
    }
    assert [grant["left"] for grant in desk.json("grants")["grants"]] == [7]
    assert desk.json("private")["folders"] == ["/usr"]
    assert "Message Sent" in [row["name"] for row in desk.json("activity")["activity"]]

    laptop.start()
    laptop.run("move", stdin=desk.json("invite")["invite"])
    assert desk.json("read", "echo@laptop")["turns"] == [{"prompt": "answered é", "reply": "ANSWERED é"}]
    echo = laptop.listen("echo")
    eventually(
        lambda: [message["state"] for message in desk.json("messages")["messages"]] == ["delivered"] * 3
    )
    assert echo.texts == ["in the inbox", "in the mailbox"]
