import logging

import pytest

from tests.support.agents import Station
from tests.support.brokers import Broker


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
async def new_station(tmp_path, caplog):
    stations = []

    async def make(name):
        stations.append(Station(tmp_path, name))
        return await stations[-1].start()

    yield make
    for station in stations:
        await station.stop()
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


@pytest.fixture
async def desk(new_station):
    """An agent with no account."""
    return await new_station("desk")


@pytest.fixture
async def laptop(desk, new_station, shared_broker):
    """A second agent, paired with `desk` through a real broker."""
    await desk.sign_up(shared_broker)
    laptop = await new_station("laptop")
    await laptop.join(desk)
    return laptop


@pytest.fixture(params=["one device", "two devices"])
def far(request, desk):
    """Where the other chat is."""
    return desk if request.param == "one device" else request.getfixturevalue("laptop")
