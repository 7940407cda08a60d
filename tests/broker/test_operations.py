"""What admins and operators use: status, metrics, `accounts`, `doctor` and the worker."""

import json
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from rq import Callback, Queue
from rq.serializers import JSONSerializer

from broker.protocol.entries import Rename, Revoke
from broker.protocol.frames import Goodbye, Problem, Refused, SetAdminToken
from broker.protocol.labels import Label
from broker.protocol.version import __version__
from tests.broker.conftest import device_status
from tests.support.redis import RedisSentinel, RedisServer
from tests.support.waiting import PATIENCE_S, eventually, soon


async def give_token(device, token):
    digest = Label.ADMIN_TOKEN.digest(token.encode()) if token else None
    assert await device.link.request(SetAdminToken, digest) is None


@contextmanager
def worker(broker):
    with (broker.folder / "worker.log").open("ab") as log:
        process = subprocess.Popen([sys.executable, "-m", "broker", "worker"], env=broker.env, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def worker_status(broker):
    return broker.get("/v1/status").json().get("worker", {})


async def test_an_admin_token_opens_its_own_accounts_status_and_nothing_else(broker, people):
    a, b = await people.account(broker)
    (other,) = await people.account(broker, 1)
    await give_token(b, "ours")
    await give_token(other, "theirs")
    path = f"/v1/accounts/{a.account}/status"
    assert broker.get(path, "ours").json()["account"] == a.account
    for token in (None, "wrong", "theirs"):
        assert broker.get(path, token).status_code == 401
    for operators in ("/v1/status", "/metrics", "/v1/accounts/%00%7B/status"):
        assert broker.get(operators, "ours").json()["error"]["code"] == "unauthorized"
    assert broker.get(f"/v1/accounts/{'a' * 26}/status").status_code == 404

    await give_token(a, "another device's")
    assert broker.get(path, "ours").status_code == 200
    await give_token(b, None)
    assert [broker.get(path, token).status_code for token in ("ours", "another device's")] == [401, 200]
    await give_token(b, "set by a device that is then stolen")
    await a.append(Revoke(b.id))
    assert broker.get(path, "set by a device that is then stolen").status_code == 401


async def test_status_shows_presence_queues_and_usage_and_no_content(broker, people):
    a, b = await people.account(broker)
    await a.append(Rename("<b>desk</b>"))
    await a.link.post(a.envelope(b, b"taken"))
    await b.link.collect(1)
    await b.link.send(Goodbye())
    await a.link.sees(b, "offline")
    await a.link.deposit(*[a.envelope(b, b"sealed body")] * 3)

    response = broker.get(f"/v1/accounts/{a.account}/status")
    first, second = response.json()["devices"]
    assert (first["name"], first["presence"], first["version"]) == ("<b>desk</b>", "online", __version__)
    assert (first["queued"], first["oldest_queued_s"]) == (0, None)
    assert (second["presence"], second["queued"]) == ("offline", 3)
    assert second["since"] == second["last_seen"] and second["oldest_queued_s"] >= 0
    assert response.json()["usage"]["envelopes"] == 1
    assert response.headers["cache-control"] == "no-store"
    assert "sealed body" not in response.text + broker.log.read_text()


async def test_the_operators_status_comes_in_pages_that_hold_each_account_once(
    redis_server, start_broker, people
):
    broker = start_broker(redis_url=redis_server.url)
    deleted, *living = sorted([(await people.account(broker, 1))[0].account for _ in range(21)])
    assert broker.run("accounts", "delete", deleted, "--yes").returncode == 0

    def page(**query):
        return broker.get(f"/v1/status?{urlencode(query)}").json()

    for limit, sizes in ((10, [10, 10]), (15, [15, 5]), (20, [20])):
        pages = [page(limit=limit)]
        while after := pages[-1]["next"]:
            pages.append(page(limit=limit, after=after))
        assert [len(each["accounts"]) for each in pages] == sizes
        assert [account["account"] for each in pages for account in each["accounts"]] == living
    assert [account["account"] for account in page(find=living[-1][2:].upper())["accounts"]] == living[-1:]
    assert page(limit=0)["error"]["message"].startswith("limit: ")


async def test_metrics_count_relaying_and_name_nobody(broker, people):
    a, b = await people.account(broker)

    def stored():
        lines = dict(line.rsplit(" ", 1) for line in broker.get("/metrics").text.splitlines())
        return float(lines['peerhail_envelopes_total{lane="stored"}'])

    before = stored()
    await a.link.deposit(a.envelope(b), a.envelope(b))
    assert stored() == before + 2
    assert a.account not in broker.get("/metrics").text


def test_the_api_describes_its_answers(broker):
    schema = broker.get("/openapi.json", None).json()
    assert {"presence", "since", "queued"} <= schema["components"]["schemas"]["DeviceStatus"][
        "properties"
    ].keys()
    assert {"200", "401", "503"} <= schema["paths"]["/v1/status"]["get"]["responses"].keys()


async def test_a_deleted_account_is_cut_off_and_only_a_new_code_brings_it_back(broker, shared_redis, people):
    a, first_code = people.device().found(), await broker.signup_secret()
    await a.connect(broker.url, first_code)
    await a.link.deposit(a.envelope(a))
    assert a.account in broker.run("accounts").stdout
    assert "--yes" in broker.run("accounts", "delete", a.account).stderr
    assert broker.run("accounts", "delete", a.account, "--yes").returncode == 0

    assert await a.link.take(Refused) == await a.dial(broker.url) == Refused(Problem.SIGNUP_NEEDED)
    assert await a.dial(broker.url, first_code) == Refused(Problem.SIGNUP_INVALID)
    assert shared_redis.client.keys(f"*{a.account}*") == [f"peerhail:{{{a.account}}}:account".encode()]
    listed = json.loads(broker.run("accounts", "list", "--json").stdout)["accounts"]
    assert a.account not in [each["account"] for each in listed]
    assert "there is no account" in broker.run("accounts", "delete", a.account, "--yes").stderr
    await a.connect(broker.url, await broker.signup_secret())


def test_doctor_names_a_careless_redis_and_a_missing_worker(tmp_path, start_broker):
    with RedisServer(tmp_path / "redis", appendonly="no", maxmemory_policy="allkeys-lru") as redis:
        done = start_broker(redis_url=redis.url).run("doctor", "--json")
    failures = " ".join(check["detail"] for check in json.loads(done.stdout)["checks"] if not check["ok"])
    assert done.returncode == 1
    assert all(advice in failures for advice in ("appendonly yes", "noeviction", "peerhail-broker worker"))


@pytest.mark.parametrize("own_redis", [False, True])
async def test_the_worker_expires_only_mail_whose_time_is_up(
    tmp_path, redis_server, start_broker, people, own_redis
):
    with RedisServer(tmp_path / "jobs") as jobs:
        broker = start_broker(redis_url=redis_server.url, jobs_redis_url=own_redis and jobs.url, jobs_every=1)
        a, b = await people.account(broker)
        b.link.drop()
        for body, keep_s in ((b"stale", 0), (b"fresh", 3600)):
            assert await a.link.deposit(a.envelope(b, body, keep_s=keep_s)) is None
        assert not worker_status(broker)["healthy"]
        with worker(broker) as process:
            await soon(lambda: device_status(broker, b)["queued"] == 1)
            await soon(lambda: all(worker_status(broker)["last_done"].values()))
            assert worker_status(broker)["healthy"]
            assert bool(jobs.client.keys("rq:*")) == own_redis
            process.terminate()
            assert process.wait(PATIENCE_S) == 0
        await b.connect(broker.url)
        assert await b.link.collect(1) == [b"fresh"]


def test_the_worker_runs_no_function_or_callback_that_redis_names(redis_server, start_broker, tmp_path):
    broker = start_broker(redis_url=redis_server.url)
    queue = Queue("peerhail", redis_server.client, serializer=JSONSerializer)
    marker = tmp_path / "ran"
    hostile = [
        queue.enqueue("os.mkdir", str(marker), on_failure=Callback("os._exit")),
        Queue("peerhail", redis_server.client).enqueue("os.mkdir", str(marker)),
    ]
    listed = queue.enqueue("peerhail.purge", on_success=Callback("sys.exit"))
    with worker(broker):
        eventually(lambda: listed.get_status() == "finished")
    assert [job.get_status() for job in hostile] == ["failed", "failed"] and not marker.exists()


def test_the_worker_outlives_its_redis(redis_server, start_broker):
    broker = start_broker(redis_url=redis_server.url, jobs_every=1)
    with worker(broker):
        eventually(lambda: worker_status(broker)["healthy"])
        redis_server.kill()
        redis_server.start()
        redis_server.wipe()
        eventually(lambda: (now := worker_status(broker)).get("healthy") and all(now["last_done"].values()))


def test_the_worker_follows_a_sentinel_failover(tmp_path, start_broker):
    with RedisSentinel(tmp_path / "redis") as redis:
        broker = start_broker(redis_url=redis.url, jobs_every=1)
        with worker(broker):
            eventually(lambda: worker_status(broker)["healthy"])
            old = redis.primary
            redis.failover()
            old.kill()
            eventually(lambda: worker_status(broker).get("healthy"))
