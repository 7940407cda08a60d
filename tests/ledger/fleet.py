"""Four devices, two replicas and Redis under Sentinel, as real processes, and the faults that befall them."""

import itertools
import os
import signal
import time
from contextlib import ExitStack, contextmanager

from tests.ledger.proxy import Proxy
from tests.support.brokers import Broker
from tests.support.devices import Device
from tests.support.redis import RedisSentinel, once_redis_agrees
from tests.support.waiting import eventually

# Short, so that a connection that has gone silent is noticed within a fault's time.
_HEARTBEAT_S = 1


class Fleet:
    def __init__(self, folder, random, device_env):
        self._folder = folder
        self._random = random
        self._device_env = device_env
        self._snapshots = []
        self._names = itertools.count()

    def __enter__(self):
        with ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, stack):
        self.redis = stack.enter_context(RedisSentinel(self._folder / "redis"))
        self.proxy = stack.enter_context(Proxy())
        settings = {"redis_url": self.redis.url, "public_url": self.proxy.url, "heartbeat": _HEARTBEAT_S}
        self.replicas = [
            stack.enter_context(Broker(self._folder / f"replica-{n}", **settings)) for n in range(2)
        ]
        self.proxy.ports = [replica.port for replica in self.replicas]
        self.devices = [Device(self._folder / name, name) for name in "abcd"]
        for device in self.devices:
            stack.callback(device.close)
            device.env |= self._device_env
        first, *others = self.devices
        first.start()
        first.call("join", code=self.replicas[0].signup_code().text())
        for device in others:
            device.join(first)
        for device in self.devices:
            device.inbox = device.listen("inbox")
        for device in self.devices:
            eventually(lambda device=device: len(device.call("chats")["chats"]) == 4)
        self._snapshot()

    def await_links(self):
        eventually(lambda: all(device.call("status")["link"] == "online" for device in self.devices), 90)

    def _linger(self):
        time.sleep(self._random.choice([0.05, 0.3, 1.0, 3.0]))

    @contextmanager
    def _paused(self, pid):
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    @contextmanager
    def _dead_agent(self):
        device = self._random.choice(self.devices)
        device.kill()
        yield
        device.start()

    def _primary(self):
        """Ready to be started again in the role that it has now."""
        primary = once_redis_agrees(
            lambda: (server := self.redis.primary).client.role()[0] == b"master" and server
        )
        primary.forget_primary()
        return primary

    def _snapshot(self):
        primary = self._primary()
        with self._paused(primary.process.pid):
            self._snapshots.append(primary.snapshot(self._folder / f"snapshot-{next(self._names)}"))

    def kill_agent(self):
        with self._dead_agent():
            self._linger()

    def kill_replica(self):
        replica = self._random.choice(self.replicas)
        replica.kill()
        self._linger()
        replica.start()

    def kill_redis(self):
        primary = self._primary()
        primary.kill()
        time.sleep(self._random.uniform(0, 0.5))
        primary.start()

    def pause_agent(self):
        with self._paused(self._random.choice(self.devices).call("status")["pid"]):
            self._linger()

    def pause_replica(self):
        with self._paused(self._random.choice(self.replicas).process.pid):
            self._linger()

    def pause_redis(self):
        with self._paused(self._primary().process.pid):
            self._linger()

    def wipe_redis(self):
        """While a device is off, so that there is mail to lose."""
        with self._dead_agent():
            time.sleep(1)
            self._snapshot()
            self._primary().wipe()

    def restore_snapshot(self):
        self._primary().restore(self._random.choice(self._snapshots[-3:]))

    def fail_over(self):
        self.redis.failover()

    def reset_network(self):
        self.proxy.reset()

    def cut_network(self):
        self.proxy.swallowing = True
        self._linger()
        self.proxy.swallowing = False


FAULTS = (
    Fleet.kill_agent,
    Fleet.kill_replica,
    Fleet.kill_redis,
    Fleet.pause_agent,
    Fleet.pause_replica,
    Fleet.pause_redis,
    Fleet.wipe_redis,
    Fleet.restore_snapshot,
    Fleet.fail_over,
    Fleet.reset_network,
    Fleet.cut_network,
)
