from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.brokers import Broker, Link, RawDevice
from tests.support.redis import RedisServer


class People:
    """Makes devices and bare links, and closes them after the test."""

    def __init__(self):
        self.devices = []

    def device(self, name="laptop"):
        self.devices.append(RawDevice(name))
        return self.devices[-1]

    async def stranger(self, broker, **options):
        link = await Link.dial(broker.url, **options)
        self.device().links.append(link)
        return link

    async def account(self, broker, size=2, others_on=None):
        """A new account's devices, all connected, all with the whole roster."""
        first = self.device("device 0").found()
        await first.connect(broker.url, await broker.signup_secret())
        others = [await first.add(self.device(f"device {index}")) for index in range(1, size)]
        for other in others:
            other.roster = first.roster
            await other.connect((others_on or broker).url)
            await first.link.sees(other, "online")
        return first, *others


def device_status(broker, device):
    devices = broker.get(f"/v1/accounts/{device.account}/status").json()["devices"]
    return next(each for each in devices if each["id"] == device.id)


@pytest.fixture
async def people():
    people = People()
    yield people
    for device in people.devices:
        await device.close()


@pytest.fixture(scope="package")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="package")
def broker(tmp_path_factory, shared_redis):
    """For tests that keep to their own accounts."""
    folder = tmp_path_factory.mktemp("broker")
    with Broker(folder, redis_url=shared_redis.url, heartbeat=60, reconnect_grace=1) as broker:
        yield broker
        assert_no_bugs(broker)


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def start_broker(tmp_path):
    """For tests that break things, or need settings of their own."""
    numbers = count()
    started = []
    with ExitStack() as stack:

        def start(folder=None, **settings):
            folder = folder or tmp_path / f"broker{next(numbers)}"
            started.append(stack.enter_context(Broker(folder, **{"heartbeat": 60} | settings)))
            return started[-1]

        yield start
    for broker in started:
        assert_no_bugs(broker)


def assert_no_bugs(broker):
    """Every line of the log is JSON, and none tells of an exception in the broker."""
    assert [event for event in broker.events() if "exception" in event and event["logger"][:2] != "rq"] == []
