"""An account's life through the real commands: rename, leave, revoke, recover, move, and opening it up."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.brokers import Broker
from tests.support.devices import is_gone
from tests.support.ports import free_port
from tests.support.waiting import eventually


def names(device):
    return [one["name"] for one in device.call("devices")["devices"]]


def answers(asker, other):
    other.listen("echo", "--exec", "cat")
    eventually(lambda: asker.run("ping", other.name, check=False).returncode == 0)
    return asker.json("send", f"echo@{other.name}", "hi", "--wait")["reply"] == "hi"


@pytest.fixture
def server(tmp_path):
    with Broker(tmp_path / "server") as broker:
        yield broker


def test_a_renamed_device_is_addressed_by_its_new_name_and_a_taken_name_is_refused(pair):
    desk, laptop = pair
    taken = laptop.run("devices", "rename", "DESK", check=False)
    assert taken.returncode == 3 and "name_taken" in taken.stderr and names(laptop) == ["laptop", "desk"]
    laptop.name = laptop.json("devices", "rename", "travel")["device"]["name"]
    eventually(lambda: names(desk) == ["desk", "travel"])
    assert answers(desk, laptop)


def test_a_device_that_leaves_keeps_its_chats_and_can_join_again(pair):
    desk, laptop = pair
    chat = laptop.listen("notes")
    assert laptop.json("leave")["account"] is None
    eventually(lambda: names(desk) == ["desk"])
    assert laptop.json("send", "notes", "alone")["state"] in ("received", "delivered")

    laptop.run("join", "--name", "laptop", stdin=desk.run("invite").stdout)
    eventually(lambda: desk.run("send", "notes@laptop", "back", check=False).returncode == 0)
    eventually(lambda: chat.texts == ["alone", "back"])


def test_a_revoked_device_is_cut_off_and_those_that_it_added_are_listed(pair, new_device):
    desk, laptop = pair
    new_device("phone").join(laptop)
    eventually(lambda: "phone" in names(desk))
    unasked = desk.run("devices", "revoke", "laptop", check=False)
    assert unasked.returncode == 2 and "--yes" in unasked.stderr and "laptop" in names(desk)

    revocation = desk.json("devices", "revoke", "laptop", "--yes")
    assert revocation["announced"] and [one["name"] for one in revocation["added"]] == ["phone"]
    assert names(desk) == ["desk", "phone"]
    eventually(lambda: laptop.call("status")["removed"])
    assert laptop.json("up")["account"] is None


def test_recovery_resets_the_account_to_the_new_device(server, new_device):
    lost, fresh = new_device("lost"), new_device("fresh")
    created = lost.json("join", "--name", "lost", stdin=server.signup_code().text())
    assert fresh.run("recover", stdin=created["recovery_code"][:-3], check=False).returncode == 1
    assert not Path(fresh.home.path).exists()

    recovered = fresh.json("recover", "--name", "fresh", stdin=created["recovery_code"])
    assert (recovered["account"], recovered["link"]) == (created["account"], "online")
    assert names(fresh) == ["fresh"]
    eventually(lambda: lost.call("status")["removed"])


def test_recovery_needs_no_device_and_nothing_in_redis(server, new_device):
    lost, fresh = new_device("lost"), new_device("fresh")
    created = lost.json("join", "--name", "lost", stdin=server.signup_code().text())
    lost.run("down")
    server.stop()
    (stored,) = server.data.rglob("appendonlydir")
    shutil.rmtree(stored)
    server.start()
    recovered = fresh.json("recover", "--name", "fresh", stdin=created["recovery_code"])
    assert (recovered["account"], recovered["link"]) == (created["account"], "online")


def test_recovery_works_when_the_device_that_hosted_the_broker_is_gone(server, new_device):
    lost, fresh, third = map(new_device, ("lost", "fresh", "third"))
    created = lost.host()
    lost.run("down")
    hosted = fresh.json("recover", "--name", "fresh", stdin=created["recovery_code"])
    assert (hosted["account"], hosted["link"]) == (created["account"], "online") and hosted["broker"]["pid"]

    codes = f"{server.signup_code().text()}\n{created['recovery_code']}"
    moved = third.json("recover", "--signup", "--name", "third", stdin=codes)
    assert (moved["account"], moved["broker"]) == (created["account"], {"url": server.url})


def test_an_account_moves_to_another_broker_with_its_waiting_mail(pair, server):
    """Promise 1."""
    desk, laptop = pair
    chat = laptop.listen("notes")
    eventually(lambda: desk.call("chats")["chats"])
    laptop.run("down")
    desk.run("send", "notes@laptop", "from before the move")

    assert desk.json("move", stdin=server.signup_code().text())["broker"] == {"url": server.url}
    laptop.run("up")
    assert laptop.json("move", stdin=desk.run("invite").stdout)["link"] == "online"
    assert eventually(lambda: chat.texts) == ["from before the move"]
    assert answers(desk, laptop)


# Starts the agent in a network namespace that has only a loopback interface, with one more address on it.
# The commands still reach it, by its Unix socket.
IN_A_NETWORK = """
import fcntl, socket, struct, sys
from device_agent import Client
with socket.socket() as handle:
    fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up
    address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("192.0.2.7"))
    fcntl.ioctl(handle, 0x8916, address)  # SIOCSIFADDR
for home in sys.argv[1:]:
    Client(home).start_agent()
"""


def test_a_hosted_broker_opens_to_other_machines_with_tls_by_the_command_that_invite_prints(new_device):
    desk, early, laptop = devices = [new_device(name) for name in ("desk", "early", "laptop")]
    unshare = ["unshare", "--map-current-user", "--keep-caps", "--net"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs permission to make a network namespace")
    start = [*unshare, sys.executable, "-P", "-c", IN_A_NETWORK, *(device.home.path for device in devices)]
    subprocess.run(start, env=desk.env, check=True, timeout=120)
    # An agent believes no caller that it cannot examine, as one outside its user namespace.
    inside = f"nsenter --target {desk.call('status')['pid']} --user --preserve-credentials"
    (program := desk.folder / "inside").write_text(f'#!/bin/sh\nexec {inside} {desk.program} "$@"\n')
    program.chmod(0o755)
    for device in devices:
        device.program = program

    before = desk.json("up", "--name", "desk")
    assert before["broker"]["url"] == "http://127.0.0.1:7420"
    invite = desk.run("invite")
    early.run("join", "--name", "early", stdin=invite.stdout)
    command = invite.stderr.splitlines()[-1].split()
    assert command == ["peerhail", "up", "--listen", "0.0.0.0:7420"]

    url = "https://192.0.2.7:7420"
    after = desk.json(*command[1:], "--public-url", url)
    assert (after["account"], after["link"], after["broker"]["url"]) == (before["account"], "online", url)
    invite = desk.run("invite")
    assert "--listen" not in invite.stderr
    assert laptop.json("join", "--name", "laptop", stdin=invite.stdout)["broker"] == {"url": url}
    assert answers(desk, laptop)
    assert early.json("move", stdin=desk.run("invite").stdout)["link"] == "online"


def test_a_device_that_joins_another_account_stops_the_broker_that_served_only_itself(new_device):
    desk, laptop = new_device("desk"), new_device("laptop")
    desk.host()
    laptop.run("up", "--name", "laptop", "--listen", f"127.0.0.1:{free_port()}")
    joined = laptop.json("join", stdin=desk.run("invite").stdout)
    assert joined["broker"] == {"url": desk.call("status")["broker"]["url"]}
    eventually(lambda: [one.pid for one in laptop.processes() if not is_gone(one)] == [joined["pid"]])


def test_a_friends_task_waits_for_approval_and_a_denial_reaches_its_sender(server, new_device):
    home, away = new_device("home"), new_device("away")
    for device in (home, away):
        device.run("join", "--name", device.name, stdin=server.signup_code().text())
    away.run("friends", "add", "host", stdin=home.run("friends", "invite", "guest").stdout)
    assert [one["name"] for one in home.json("friends", "list")["friends"]] == ["guest"]

    away.run("friends", "send", "host", "-", stdin="run the tests")
    (request,) = eventually(lambda: home.json("approvals")["approvals"])
    assert "  | run the tests" in home.run("approvals").stdout
    home.run("deny", request["id"])
    eventually(lambda: "declined" in away.run("friends", "tasks").stdout)

    assert "colleague" in away.run("friends", "rename", "host", "colleague").stdout
    away.run("friends", "remove", "colleague")
    eventually(lambda: not home.json("friends")["friends"])
