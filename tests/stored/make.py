"""`python -m tests.stored.make NAME` writes NAME.tar.gz beside this file."""

import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.devices import Device
from tests.support.waiting import eventually

# The archive is made in the year 2100, so that its mail and its grant never expire, on a host with no name.
FAR_FUTURE = """
import socket, time
socket.gethostname = lambda: "host"
_time, _ahead = time.time, 4102444800 - 1798761600
time.time = lambda: _time() + _ahead
"""
LEFT_OUT = (".log", ".lock", ".sock", ".pid", "endpoint.json")


def fill(desk, laptop):
    desk.host()
    laptop.join(desk)
    for device in (desk, laptop):
        device.cwd = "/"  # so that no path of this machine is stored
    echo = laptop.listen("echo", "--exec", "tr a-z A-Z")
    desk.run("send", "echo@laptop", "answered é", "--wait")
    echo.kill()
    desk.listen("asker").kill()
    eventually(lambda: laptop.json("chats", "--device", "laptop")["chats"][0]["status"] == "closed")
    desk.run("send", "echo@laptop", "in the inbox")
    desk.run("update", "asker", "--title", "renamed", "--pin")
    desk.run("allow", "renamed", "echo@laptop", "--count", "7")
    desk.run("private", "add", "/usr")
    desk.run("devices", "policy", "laptop", "--messages", "hold")
    Path(desk.home.config).write_text("[delegation]\nenabled = false\n")
    laptop.run("down")
    desk.run("send", "echo@laptop", "in the mailbox")
    desk.run("down")


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(LEFT_OUT) else member


def main(name):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "sitecustomize.py").write_text(FAR_FUTURE)
        devices = [Device(root / one, one) for one in ("desk", "laptop")]
        try:
            for device in devices:
                device.env["PYTHONPATH"] = scratch
            fill(*devices)
        finally:
            for device in devices:
                device.close()
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.gz"), "x:gz") as archive:
            for device in devices:
                with closing(sqlite3.connect(device.home.database)) as database:
                    database.execute("VACUUM")
                archive.add(device.home.path, f"{device.name}/.peerhail", filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
