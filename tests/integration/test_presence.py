"""Presence, as `devices`, `chats` and the status endpoint show it."""

import signal

import httpx
import psutil

from tests.support.devices import is_gone
from tests.support.ports import free_port
from tests.support.waiting import eventually


def seen(device, name):
    return next(one for one in device.json("devices")["devices"] if one["name"] == name)


def endpoint(admin, token=None):
    headers = {"Authorization": f"Bearer {token or admin['token']}"}
    return httpx.get(admin["url"], headers=headers, trust_env=False, timeout=30)


def both_show(desk, admin, presence):
    eventually(lambda: seen(desk, "laptop")["presence"] == presence)
    assert {one["name"]: one["presence"] for one in endpoint(admin).json()["devices"]} == {
        "desk": "online",
        "laptop": presence,
    }


def paired(new_device, grace):
    desk, laptop = new_device("desk"), new_device("laptop")
    desk.env["PEERHAIL_BROKER_RECONNECT_GRACE"] = grace
    desk.host()
    laptop.join(desk)
    return desk, laptop, desk.json("admin-token")


def test_a_crash_shows_as_reconnecting_and_a_goodbye_as_offline_without_any_grace(new_device):
    desk, laptop, admin = paired(new_device, "1h")
    laptop.listen("echo")
    eventually(lambda: desk.call("chats")["chats"])
    both_show(desk, admin, "online")

    laptop.kill()
    both_show(desk, admin, "reconnecting")
    assert [chat["status"] for chat in desk.json("chats")["chats"]] == ["unknown"]

    laptop.run("up")
    both_show(desk, admin, "online")

    laptop.run("down")
    both_show(desk, admin, "offline")
    assert desk.json("send", "echo@laptop", "later")["state"] in ("queued", "relayed")
    refused = desk.run("read", "echo@laptop", "--json", check=False)
    assert refused.returncode == 5 and '"device_offline"' in refused.stdout


def test_a_crashed_device_is_offline_after_the_grace_and_online_when_it_returns(new_device):
    desk, laptop, admin = paired(new_device, "1s")
    laptop.kill()
    both_show(desk, admin, "offline")
    laptop.run("up")
    both_show(desk, admin, "online")


def test_the_status_endpoint_takes_only_the_latest_token(pair):
    desk, _ = pair
    old, admin = desk.json("admin-token"), desk.json("admin-token")
    assert endpoint(admin).status_code == 200
    assert endpoint(admin, "wrong").status_code == endpoint(old).status_code == 401
    desk.run("admin-token", "--revoke")
    assert endpoint(admin).status_code == 401


def test_a_device_whose_own_link_is_down_marks_what_it_knows_as_stale(pair):
    desk, laptop = pair
    desk.run("down")
    eventually(lambda: seen(laptop, "desk")["stale"])
    shown = laptop.run("devices")
    assert "(stale)" in shown.stdout and "link is down" in shown.stderr
    assert laptop.json("status")["link"] != "online"


def test_down_stops_the_broker_of_an_agent_that_was_killed(new_device):
    desk = new_device("desk")
    broker = psutil.Process(desk.host()["broker"]["pid"])
    desk.kill()
    assert not is_gone(broker)
    assert desk.json("down") == {"stopped": True}
    eventually(lambda: all(map(is_gone, desk.processes())))
    assert desk.json("down") == {"stopped": False}


def test_up_in_the_foreground_sets_up_and_stops_everything_on_a_signal(new_device):
    desk = new_device("desk")
    running = desk.spawn("up", "--foreground", "--listen", f"127.0.0.1:{free_port()}")
    (status,) = eventually(lambda: running.events)
    assert (status["pid"], status["link"]) == (running.process.pid, "online") and status["recovery_code"]
    running.process.send_signal(signal.SIGTERM)
    assert running.finish() == 0
    eventually(lambda: all(map(is_gone, desk.processes())))
