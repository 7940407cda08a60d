"""Proxies, sleeping laptops and dying replicas."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from device_agent.errors import PeerhailError
from tests.ledger.proxy import Proxy
from tests.support.brokers import Broker
from tests.support.ports import free_port
from tests.support.redis import RedisServer
from tests.support.waiting import eventually


class ConnectProxy(Proxy):
    """Takes HTTP CONNECT for any name, and leads it to the one port that the test gave it."""

    def __init__(self):
        super().__init__()
        self.asked = []

    def _carry(self, near):
        self.asked.append(near.recv(4096).split()[:2])
        near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        super()._carry(near)


def test_a_broker_that_only_a_proxy_can_reach(tmp_path, new_device):
    name = f"broker.invalid:{free_port()}"
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=broker.invalid", "-addext", "subjectAltName=DNS:broker.invalid"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-out", certificate, "-keyout", key]
    subprocess.run([*make, *subject], check=True, capture_output=True)
    settings = {"public_url": f"https://{name}", "tls_cert": certificate, "tls_key": key}
    with Broker(tmp_path / "broker", **settings) as broker, ConnectProxy() as proxy:
        proxy.ports = [broker.port]
        desk = new_device("desk")
        desk.env["SSL_CERT_FILE"] = str(certificate)
        desk.env["HTTPS_PROXY"] = proxy.url.replace("://", "://user:hunter2@")
        assert desk.json("join", stdin=broker.signup_code().text())["link"] == "online"
        assert proxy.asked[0] == [b"CONNECT", name.encode()]
        report = desk.run("doctor").stdout
        assert (
            f"proxy {proxy.url.removeprefix('http://')}" in " ".join(report.split())
            and "hunter2" not in report
        )


def test_a_laptop_that_sleeps_past_the_grace_comes_back_and_catches_up(new_device):
    desk, laptop = new_device("desk"), new_device("laptop")
    desk.env |= {"PEERHAIL_BROKER_HEARTBEAT": "0.5", "PEERHAIL_BROKER_RECONNECT_GRACE": "1"}
    desk.host()
    pid = laptop.join(desk)["pid"]
    inbox = laptop.listen("inbox")
    assert desk.call("send", address="inbox", text="awake")["state"] == "delivered"
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: desk.presence(laptop) == "offline")
    assert [chat["status"] for chat in desk.call("chats")["chats"]] == ["unknown"]
    assert desk.call("send", address="inbox", text="asleep")["state"] == "relayed"
    os.kill(pid, signal.SIGCONT)
    eventually(lambda: inbox.texts == ["awake", "asleep"] and desk.presence(laptop) == "online")


def test_calls_in_flight_when_their_replica_dies_fail_or_are_asked_again(tmp_path, new_device):
    with RedisServer(tmp_path / "redis") as redis, Proxy() as proxy, ThreadPoolExecutor() as pool:
        settings = {"redis_url": redis.url, "public_url": proxy.url}
        with Broker(tmp_path / "one", **settings) as one, Broker(tmp_path / "two", **settings) as two:
            proxy.ports = [one.port]
            desk, laptop = new_device("desk"), new_device("laptop")
            desk.start()
            desk.call("join", code=one.signup_code().text())
            pid = laptop.join(desk)["pid"]
            laptop.listen("slow", "--exec", "sh -c 'while [ ! -e go ]; do sleep 0.05; done; cat'")
            sent = desk.call("send", address="slow@laptop", text="hi")
            waiting = pool.submit(desk.call, "await_reply", id=sent["id"])
            eventually(
                lambda: "Waited for Reply" in [row["name"] for row in laptop.call("activity")["activity"]]
            )
            os.kill(pid, signal.SIGSTOP)
            reading = pool.submit(desk.call, "read", address="slow@laptop")
            proxy.ports = [two.port]
            one.kill()
            with pytest.raises(PeerhailError, match=r"link is down|reconnecting|did not answer") as caught:
                reading.result()
            assert caught.value.code == "device_offline"
            os.kill(pid, signal.SIGCONT)
            (laptop.folder / "go").touch()
            assert waiting.result()["reply"] == "hi"


def test_a_long_home_with_spaces_and_accents_hosts_a_broker(new_device):
    desk, laptop = new_device("desk"), new_device("laptop")
    far_down = desk.folder / ("dossier très long " * 8).strip()
    odd = new_device("odd", {**desk.env, "PEERHAIL_HOME": str(far_down)})
    odd.host()
    laptop.join(odd)
    odd.listen("echo", "--exec", "cat")
    assert laptop.json("send", "echo@odd", "ça va", "--wait")["reply"] == "ça va"
    odd.run("down")
