import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from device_agent.harnesses.origin import MARKS
from tests.support.devices import Device

# Seeded, so that a failure comes back on the next run and on any machine.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Each starts agents, servers or a browser that few tests or none share.
_SLOW_FIXTURES = {"new_device", "start_broker", "redis_server", "browser"}


def pytest_configure(config):
    """The tests play the person, whom no agent would believe under the marks of the chat that runs them."""
    if not MARKS.keys().isdisjoint(os.environ):
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        unmarked = {name: value for name, value in os.environ.items() if name not in MARKS}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], unmarked)


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers():
    """More jobs than cores, since a test spends about half of its time waiting."""
    return 2 * os.process_cpu_count()


def pytest_itemcollected(item):
    if _SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow")


def pytest_collection_modifyitems(items):
    """Tests with a time limit of their own are the longest. Left to the end, one would run on alone."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture
def new_device(tmp_path):
    """Makes devices that have not been started. No agent may have logged a crash by the end of the test."""
    devices = []

    def make(name, env=None):
        devices.append(Device(tmp_path / name, name, env))
        return devices[-1]

    yield make
    logs = [device.log() for device in devices]
    for device in devices:
        device.close()
    for log in logs:
        assert "Traceback" not in log, log


@pytest.fixture
def solo(new_device):
    """One running agent, with no account and no broker."""
    device = new_device("solo")
    device.start()
    return device


@pytest.fixture
def pair(new_device):
    """Two paired devices. The first hosts the broker."""
    desk, laptop = new_device("desk"), new_device("laptop")
    desk.host()
    laptop.join(desk)
    return desk, laptop
