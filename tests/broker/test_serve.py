"""`serve` as the device agent hosts it: readiness, the private Redis, TLS, and every way of not starting."""

import fcntl
import os
import shutil
import signal
import socket
import ssl

import psutil
import pytest
import redis
from cryptography import x509

from broker.host import tls
from broker.host.addresses import plan_addresses
from broker.host.directory import Directory
from broker.protocol.codes import SignupCode, parse_code
from broker.protocol.frames import Goodbye, Problem, Refused
from broker.protocol.origin import Endpoint, pin_of
from broker.settings import Settings
from tests.support.brokers import environment, run_broker
from tests.support.devices import command_of, is_gone
from tests.support.ports import free_port
from tests.support.waiting import soon


def child(broker, word):
    children = psutil.Process(broker.process.pid).children()
    return next((process for process in children if word in " ".join(command_of(process))), None)


def log_size(broker):
    with redis.Redis.from_url(broker.redis_url) as client:
        return client.info()["aof_current_size"]


def served_pin(port):
    certificate = ssl.get_server_certificate(("127.0.0.1", port))
    return pin_of(x509.load_pem_x509_certificate(certificate.encode()).public_key())


def failure(done):
    assert done.returncode != 0 and done.stdout == "" and "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


async def test_serve_runs_redis_and_a_worker_and_takes_them_along_when_it_stops(start_broker, people):
    broker = start_broker(secret=None, operator_token=None)
    url = f"http://127.0.0.1:{broker.port}"
    assert broker.endpoint == {"url": url, "local_url": url, "pin": None, "pid": broker.process.pid}
    assert broker.get("/healthz").json() == broker.get("/readyz").json() == {"status": "ok"}
    code = broker.signup_code()
    assert code.broker == Endpoint(url)
    device = people.device().found()
    await device.connect(url, code.secret)

    token = (broker.data / "operator.token").read_text().strip()
    await soon(lambda: all(broker.get("/v1/status", token).json()["worker"]["last_done"].values()))
    doctor = broker.run("doctor")
    assert doctor.returncode == 0, doctor.stdout
    assert not [path for path in broker.data.glob("*.[st][eo]*") if path.stat().st_mode & 0o077]

    children = [child(broker, "redis"), child(broker, "worker")]
    assert broker.stop() == 0
    assert await device.link.take(Refused) == Refused(Problem.RECONNECT)
    assert all(map(is_gone, children)) and not (broker.data / "endpoint.json").exists()
    assert "no broker is running" in failure(broker.run("signup"))


async def test_mail_outlasts_kill_9_of_redis_and_of_serve_in_an_awkward_directory(
    start_broker, people, tmp_path
):
    """Promise 1."""
    broker = start_broker(tmp_path / ("a long name, with spaces, 100% é? #" * 4), secret=None)
    a, b = await people.account(broker)
    await b.link.send(Goodbye())
    await a.link.sees(b, "offline")
    assert await a.link.deposit(a.envelope(b, b"first")) is None

    child(broker, "redis").kill()
    assert await a.link.take(Refused) == Refused(Problem.RECONNECT)
    await soon(lambda: broker.get("/readyz").is_success)
    await a.connect(broker.url)
    assert await a.link.deposit(a.envelope(b, b"second")) is None

    await soon(lambda: broker.get("/v1/status").json()["worker"]["healthy"])
    orphan, worker = child(broker, "redis"), child(broker, "worker")
    broker.kill()
    with (broker.data / "serve.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    await soon(lambda: is_gone(worker))
    orphan.send_signal(signal.SIGSTOP)
    broker.start()
    assert is_gone(orphan)
    await b.connect(broker.url)
    assert await b.link.collect(2) == [b"first", b"second"]


async def test_a_nearly_full_disk_refuses_new_mail_hands_out_the_old_and_frees_its_room(start_broker, people):
    """Promise 1."""
    broker = start_broker()
    a, b = await people.account(broker)
    kept = [os.urandom(200_000) for _ in range(40)]
    for body in kept:
        assert await a.link.deposit(a.envelope(b, body)) is None
    broker.stop()
    broker.env["PEERHAIL_BROKER_DISK_RESERVE"] = "100000tb"
    broker.start()
    await a.connect(broker.url)
    assert await a.link.deposit(a.envelope(b)) is Problem.STORE_FULL
    await b.connect(broker.url)
    assert await b.link.collect(len(kept)) == kept
    await soon(lambda: log_size(broker) < 1 << 20)
    assert "disk is nearly full" in broker.run("doctor").stdout


def test_one_serve_holds_a_directory(start_broker):
    broker = start_broker()
    second = broker.run("serve", "--listen", f"127.0.0.1:{free_port()}")
    assert "another broker is serving" in failure(second)
    assert (broker.data / "endpoint.json").exists() and broker.get("/readyz").is_success


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = run_broker(environment(tmp_path), "serve", "--listen", address)
    assert done.returncode == 1 and f"{address}: the port is already in use" in failure(done)


def test_exit_code_6_means_that_no_redis_server_is_installed(tmp_path):
    done = run_broker(environment(tmp_path) | {"PATH": str(tmp_path)}, "serve")
    assert done.returncode == 6 and "peerhail-broker setup" in failure(done)


def test_a_redis_that_cannot_start_is_quoted(tmp_path):
    (tmp_path / "broker/redis").mkdir(parents=True)
    (tmp_path / "broker/redis/appendonly.aof").write_text("not a log")
    done = run_broker(environment(tmp_path, listen=f"127.0.0.1:{free_port()}"), "serve")
    assert "the private Redis did not start: " in failure(done)


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["--listen", "7420"], {}, "--listen: '7420' is not HOST:PORT"),
        (["--public-url", "http://broker.example"], {}, "must use https"),
        ([], {"heartbeat": "soon"}, "PEERHAIL_BROKER_HEARTBEAT: 'soon' is not a duration"),
        ([], {"secret": "short"}, "PEERHAIL_BROKER_SECRET: it needs 32"),
        (["--behind-proxy"], {}, "needs --public-url"),
        (["--redis-url", "mysql://127.0.0.1:1"], {}, "the Redis URL cannot be used"),
        (["--tls-cert", "missing.pem"], {}, "cannot use the certificate"),
        (["--nonsense"], {}, "unrecognized arguments"),
    ],
)
def test_a_bad_option_is_named_in_one_line(tmp_path, arguments, settings, cause):
    env = environment(tmp_path, listen=f"127.0.0.1:{free_port()}", **settings)
    done = run_broker(env, "serve", *arguments)
    assert cause in failure(done) and done.returncode != 6


def test_a_redis_of_a_later_layout_is_left_alone(tmp_path, redis_server):
    redis_server.client.set("peerhail:{broker}:layout", "2")
    env = environment(tmp_path, listen=f"127.0.0.1:{free_port()}", redis_url=redis_server.url)
    assert "holds layout 2" in failure(run_broker(env, "serve"))


async def test_tls_serves_the_pinned_key_and_the_pin_outlives_the_certificate(start_broker, people, tmp_path):
    directory = Directory(tmp_path / "keys")
    pin = tls.self_made(directory).pin
    first_certificate = (directory.path / "tls.crt").read_bytes()
    assert tls.self_made(directory).pin == pin
    assert (directory.path / "tls.crt").read_bytes() != first_certificate

    broker = start_broker(tls_cert=directory.path / "tls.crt", tls_key=directory.path / "tls.key")
    assert broker.url.startswith("https://")
    assert served_pin(broker.port) == pin == broker.signup_code().broker.pin
    assert broker.endpoint["pin"] == pin.hex()
    a, b = await people.account(broker)
    await a.link.post(a.envelope(b, bytes(200_000)))
    assert await b.link.collect(1) == [bytes(200_000)]


def test_off_loopback_means_tls_unless_a_proxy_is_named():
    assert not plan_addresses(Settings(listen=("127.0.0.1", 7420))).tls
    wildcard = plan_addresses(Settings(listen=("0.0.0.0", 7420)))
    assert wildcard.tls and wildcard.local == "https://127.0.0.1:7420"
    assert "0.0.0.0" not in wildcard.public and {wildcard.public, wildcard.local} <= wildcard.origins
    public = "https://broker.example:443"
    proxied = plan_addresses(Settings(listen=("0.0.0.0", 7420), public_url=public, behind_proxy=True))
    assert (proxied.tls, proxied.public, proxied.local) == (False, public, "http://127.0.0.1:7420")


def test_behind_a_proxy_codes_carry_the_public_url_and_no_pin(start_broker, redis_server):
    broker = start_broker(redis_url=redis_server.url, behind_proxy=1, public_url="https://broker.example")
    code = run_broker(environment(broker.folder), "signup", "--redis-url", redis_server.url).stdout
    assert parse_code(code, SignupCode).broker == Endpoint("https://broker.example:443", None)


class TestSetup:
    @pytest.fixture
    def machine(self, tmp_path):
        """A PATH with a stand-in package manager, which knows only Valkey."""
        (tmp_path / "env").symlink_to(shutil.which("env"))
        scripts = {
            "sudo": '[ "$1" = -n ] && shift; exec "$@"',
            "service": 'echo service "$@" >> "$HOME/calls"',
            "update-rc.d": 'echo update-rc.d "$@" >> "$HOME/calls"',
            "apt-get": f'echo "$@" >> "$HOME/calls"; [ "$3" = valkey-server ] || exit 100\n'
            f'{shutil.which("ln")} -s sudo "$HOME/valkey-server"',
        }
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        return environment(tmp_path) | {"PATH": str(tmp_path)}

    def test_without_a_terminal_it_shows_the_command_and_runs_nothing(self, machine, tmp_path):
        done = run_broker(machine, "setup")
        assert "apt-get install -y redis-server" in done.stderr and "--yes" in failure(done)
        assert not (tmp_path / "calls").exists()

    def test_it_installs_once_and_leaves_no_service_on(self, machine, tmp_path):
        assert [run_broker(machine, "setup", "--yes").returncode for _ in range(2)] == [0, 0]
        calls = (tmp_path / "calls").read_text().splitlines()
        assert calls[:3] == ["update", "install -y redis-server", "install -y valkey-server"]
        assert calls[3:] == ["service valkey-server stop", "update-rc.d valkey-server disable"]
