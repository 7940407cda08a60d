"""The deployment as its users meet it: two devices, through Caddy, over verified TLS.

It runs as local processes. With PEERHAIL_TEST_STACK=containers, the same tests run under Docker.
"""

import json
import os
import signal
from urllib.parse import urlsplit

import psutil
import pytest

from tests.deploy.stacks import ContainerStack, LocalStack
from tests.deploy.tools import PRIVATE_HOST, Project, output
from tests.support.devices import Stream
from tests.support.waiting import eventually

IN_CONTAINERS = os.environ.get("PEERHAIL_TEST_STACK") == "containers"
REPLICAS = ("broker-1", "broker-2")

pytestmark = pytest.mark.timeout(1200 if IN_CONTAINERS else 300)

# Run on a device, since in containers only a device can reach Caddy by its name.
GET = """
import json, sys, urllib.error, urllib.request
url, token = json.load(sys.stdin)
try:
    answer = urllib.request.urlopen(urllib.request.Request(url, None, {"Authorization": f"Bearer {token}"}))
except urllib.error.HTTPError as error:
    answer = error
print(json.dumps([answer.status, answer.read().decode()]))
"""


class Deployment:
    def __init__(self, stack):
        self.stack = stack
        self.operator_token = stack.project.variables["PEERHAIL_BROKER_OPERATOR_TOKEN"]
        self.streams = []
        self._shout = None

    def pair(self):
        signup = output(self.stack.exec("broker-1", "peerhail-broker", "signup"))
        self.url = self.on("desk", "join", stdin=signup)["broker"]["url"]
        self.on("laptop", "join", stdin=self.on("desk", "invite")["invite"])
        self.admin = self.on("desk", "admin-token")

    def on(self, device, *arguments, stdin=""):
        return json.loads(output(self.stack.exec(device, "peerhail", *arguments, "--json", stdin=stdin)))

    def listen(self, device, name, *options):
        stream = Stream(self.stack.spawn(device, "peerhail", "listen", name, *options, "--json"))
        self.streams.append(stream)
        assert eventually(lambda: stream.events)[0]["event"] == "ready"
        return stream

    def ask(self, text):
        if not self._shout or self._shout.process.poll() is not None:  # It ends with its container.
            self._shout = self.listen("laptop", "shout", "--exec", "tr a-z A-Z")
        return self.on("desk", "send", "shout@laptop", text, "--wait", "--timeout", "60")["reply"]

    def get(self, path, token):
        request = json.dumps([self.url + path, token])
        return tuple(json.loads(output(self.stack.exec("desk", "python", "-Sc", GET, stdin=request))))

    def overview(self):
        status, body = self.get("/v1/status", self.operator_token)
        assert status == 200, body
        return json.loads(body)

    def devices(self):
        """By name, from the status endpoint. Empty while it does not answer."""
        status, body = self.get(urlsplit(self.admin["url"]).path, self.admin["token"])
        return {device["name"]: device for device in json.loads(body)["devices"]} if status == 200 else {}

    def await_presence(self, **wanted):
        eventually(
            lambda: wanted.items() <= {n: one["presence"] for n, one in self.devices().items()}.items()
        )

    def gather_on_first_replica(self):
        self.stack.stop("broker-2")
        self.await_presence(desk="online", laptop="online")
        self.stack.start("broker-2")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stack"))
    output(project.make_env(PRIVATE_HOST))
    stack = (ContainerStack if IN_CONTAINERS else LocalStack)(project)
    deployment = Deployment(stack)
    try:
        stack.up()
        deployment.pair()
        yield deployment
        logs = "".join(map(stack.logs, stack.services))
    finally:
        for stream in deployment.streams:
            stream.kill()
        stack.down()
    assert "Traceback" not in logs, logs
    secrets = [value for name, value in project.variables.items() if name != "PEERHAIL_HOST"]
    assert [secret for secret in [*secrets, deployment.admin["token"]] if secret in logs] == []


@pytest.fixture
def deployment(running):
    """Whole again, whatever the last test stopped."""
    for name in ("redis", *REPLICAS, "worker", "desk", "laptop"):
        running.stack.start(name)
    running.await_presence(desk="online", laptop="online")
    return running


@pytest.fixture
def stack(deployment):
    return deployment.stack


def test_a_question_gets_its_answer_from_the_other_device(deployment):
    assert deployment.url.startswith("https://")
    assert deployment.ask("are the tests green?") == "ARE THE TESTS GREEN?"


def test_a_device_that_does_not_trust_the_proxy_refuses_it(stack):
    signup = output(stack.exec("broker-2", "peerhail-broker", "signup"))
    script = """
        export PEERHAIL_HOME="$PEERHAIL_HOME/stranger"; unset SSL_CERT_FILE
        peerhail join; code=$?; peerhail down; exit $code
    """
    refused = stack.exec("desk", "sh", "-c", script, stdin=signup)
    assert refused.returncode != 0 and "certificate verify failed" in refused.stderr


def test_the_status_endpoint_and_page_answer_through_the_proxy(deployment):
    assert deployment.devices().keys() == {"desk", "laptop"}
    assert deployment.get(urlsplit(deployment.admin["url"]).path, "wrong")[0] == 401
    assert deployment.get("/v1/status", deployment.admin["token"])[0] == 401
    assert deployment.get("/status", "")[0] == 200
    assert deployment.get("/metrics", deployment.operator_token)[0] == 404
    overview = deployment.overview()
    assert len(overview["replicas"]) == 2
    assert overview["redis"]["problems"] == overview["worker"]["problems"] == []


def test_doctor_finds_nothing_wrong(stack):
    assert json.loads(output(stack.exec("broker-1", "peerhail-broker", "doctor", "--json")))["ok"]


def test_relaying_goes_on_with_the_worker_stopped(deployment, stack):
    stack.stop("worker")
    eventually(lambda: not deployment.overview()["worker"]["healthy"])
    assert deployment.ask("still there?") == "STILL THERE?"


def test_devices_of_a_killed_replica_show_reconnecting_then_online_through_the_other(deployment, stack):
    """Promise 1."""
    deployment.gather_on_first_replica()
    assert deployment.ask("before") == "BEFORE"
    # Held still, or it would be back before anyone could look.
    stack.signal("laptop", signal.SIGSTOP)
    try:
        stack.kill("broker-1")
        deployment.await_presence(desk="online", laptop="reconnecting")
        sent = deployment.on("desk", "send", "shout@laptop", "meanwhile")
    finally:
        stack.signal("laptop", signal.SIGCONT)
    deployment.await_presence(desk="online", laptop="online")
    eventually(lambda: deployment.on("desk", "messages", sent["id"])["messages"][0]["state"] == "delivered")
    assert [replica["connections"] for replica in deployment.overview()["replicas"]] == [2]


def test_replicas_can_be_restarted_in_turn_with_no_failed_request(deployment, stack):
    for name in REPLICAS:
        stack.stop(name)
        assert deployment.get("/readyz", "")[0] == 200
        assert deployment.ask(f"without {name}") == f"WITHOUT {name.upper()}"
        stack.start(name)


def test_a_replica_that_hangs_is_left_out(deployment, stack):
    def verdicts():
        return stack.logs("caddy").count("context deadline exceeded")

    before = verdicts()
    stack.signal("broker-2", signal.SIGSTOP)
    try:
        eventually(lambda: verdicts() > before + 1)
        assert [deployment.get("/healthz", "")[0] for _ in range(6)] == [200] * 6
    finally:
        stack.signal("broker-2", signal.SIGCONT)


def test_with_no_replica_the_proxy_answers_with_an_error_and_logs_no_token(deployment, stack):
    for name in REPLICAS:
        stack.kill(name)
    assert deployment.get("/v1/status", deployment.operator_token)[0] in (502, 503)
    eventually(lambda: '"uri":"/v1/status"' in stack.logs("caddy"))
    assert deployment.operator_token not in stack.logs("caddy")


def test_mail_for_a_device_that_is_off_outlasts_a_kill_of_redis_and_arrives_in_order(deployment, stack):
    """Promises 1 and 2."""
    first = deployment.listen("laptop", "inbox")
    eventually(lambda: "inbox" in [chat["title"] for chat in deployment.on("desk", "chats")["chats"]])
    stack.stop("laptop")
    first.kill()
    deployment.await_presence(laptop="offline")
    texts = [f"message {number}" for number in range(5)]
    for text in texts:
        deployment.on("desk", "send", "inbox@laptop", text)
    eventually(
        lambda: (
            {one["state"] for one in deployment.on("desk", "messages")["messages"]}
            <= {"delivered", "relayed"}
        )
    )

    # With the sender off too, only Redis's volume can bring them.
    stack.stop("desk")
    stack.kill("redis")
    eventually(lambda: not (stack.is_healthy("broker-1") or stack.is_healthy("caddy")))
    stack.start("redis")
    stack.start("laptop")
    try:
        inbox = deployment.listen("laptop", "inbox")
        eventually(lambda: len(inbox.texts) >= len(texts), 60)
    finally:
        stack.start("desk")
    assert inbox.texts == texts


@pytest.mark.skipif(IN_CONTAINERS, reason="a stopped container cannot run its health check")
@pytest.mark.parametrize("name", ["worker", "broker-2", "redis", "laptop"])
def test_a_health_check_fails_once_its_service_is_gone(stack, name):
    eventually(lambda: stack.is_healthy(name))  # it may still be finding a Redis that was killed
    stack.kill(name)
    eventually(lambda: not stack.is_healthy(name))


@pytest.mark.skipif(IN_CONTAINERS, reason="it looks at local processes")
def test_caddy_listens_only_where_the_compose_file_says_and_installs_no_trust(stack):
    sockets = psutil.Process(stack.processes["caddy"].pid).net_connections()
    listening = {tuple(one.laddr) for one in sockets if not one.raddr}
    assert listening == {("127.0.0.1", port) for (name, _), port in stack.ports.items() if name == "caddy"}
    assert {one.raddr.ip for one in sockets if one.raddr} == {"127.0.0.1"}
    assert "installing root certificate" not in stack.logs("caddy")
