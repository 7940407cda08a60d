"""Who gets what from the console's port, asked without a browser."""

import http.client
import json
import re
import socket
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from device_agent.errors import PeerhailError
from device_agent.masking import MASK, mask
from device_agent.rpc import Connection
from tests.support.devices import is_gone
from tests.support.waiting import eventually


class Door:
    def __init__(self, device):
        url = urlsplit(device.call("console")["url"])
        self.host, self.port, self.key = url.netloc, url.port, url.fragment
        self.origin = f"http://{self.host}"

    def get(self, path, **headers):
        with closing(http.client.HTTPConnection(self.host, timeout=30)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read(), response.headers

    def dial(self, path="/socket", host=None, **changes):
        options = {"origin": self.origin, "subprotocols": ["peerhail", self.key], **changes}
        wire = socket.create_connection(("127.0.0.1", self.port))
        return connect(f"ws://{host or self.host}{path}", sock=wire, **options)


def ask(line, method, **params):
    line.send(json.dumps({"id": 1, "method": method, "params": params}))
    return next(frame for frame in map(json.loads, line) if "id" in frame)


def test_nothing_listens_until_the_console_is_asked_for_and_then_only_on_loopback(solo):
    agent = psutil.Process(solo.call("status")["pid"])
    assert agent.net_connections("inet") == []
    url = solo.call("console")["url"]
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/#peerhail-console-[0-9a-f]{48}", url)
    assert solo.call("console")["url"] == url
    assert [one.laddr for one in agent.net_connections("inet")] == [("127.0.0.1", urlsplit(url).port)]
    assert mask(url).endswith(f"#{MASK}")


def test_a_request_without_the_key_or_from_another_origin_gets_nothing(solo):
    door = Door(solo)
    with door.dial() as line:
        assert ask(line, "status")["result"]["device"]["name"] == "solo"
    for change in (
        {"subprotocols": None},
        {"subprotocols": ["peerhail"]},
        {"subprotocols": ["peerhail", door.key[:-1]]},
        {"subprotocols": ["peerhail", door.key + "0"]},
        {"subprotocols": None, "path": f"/socket?key={door.key}"},
        {"origin": None},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": f"rebound.invalid:{door.port}"},
        {"host": f"rebound.invalid:{door.port}", "origin": f"http://rebound.invalid:{door.port}"},
    ):
        with pytest.raises(InvalidStatus) as refusal, door.dial(**change):
            pass
        assert not refusal.value.response.body, change
    assert door.get("/", Host="rebound.invalid")[:2] == (403, b"")
    assert door.get("/", Origin="http://127.0.0.1:1")[:2] == (403, b"")
    assert door.get("/socket", Origin=door.origin, **{"Sec-WebSocket-Protocol": "é"})[:2] == (403, b"")
    assert door.get("/../door.py")[:2] == (404, b"")
    assert door.key not in solo.log()


def test_the_page_holds_no_data_and_cannot_be_framed(solo):
    door = Door(solo)
    status, body, headers = door.get("/")
    assert status == 200
    assert b"solo" not in body and door.key.encode() not in body
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_the_key_opens_only_the_consoles_methods(solo):
    with Door(solo).dial() as line:
        for method in ("invite", "allow", "down", "console", "revoke_device", "connect", "listen", "no such"):
            assert ask(line, method)["error"]["code"] == "unsupported"
        assert ask(line, "send", address=7)["error"]["code"] == "usage"
        line.send("not JSON")
        assert not any("result" in frame for frame in line)  # which ends when the connection has


def test_a_chat_is_not_given_the_key(solo):
    with closing(Connection(solo.home)) as chat:
        chat.call("listen", {"name": "script"})
        with pytest.raises(PeerhailError) as refusal:
            chat.call("console", {})
    assert refusal.value.code == "person_only"


def test_the_agent_still_stops_on_a_signal_and_its_key_ends_with_it(solo):
    old = Door(solo)
    agent = psutil.Process(solo.call("status")["pid"])
    with old.dial(), socket.create_connection(("127.0.0.1", old.port)):
        agent.terminate()
        eventually(lambda: is_gone(agent))
    solo.start()
    with pytest.raises(InvalidStatus), Door(solo).dial(subprotocols=["peerhail", old.key]):
        pass
