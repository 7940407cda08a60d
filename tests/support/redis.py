"""Real Redis servers on free loopback ports: one, a Sentinel group, or a Cluster. All context managers."""

import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from broker.host.private_redis import find_server
from tests.support.ports import free_port
from tests.support.waiting import eventually


def once_redis_agrees(condition):
    """As `eventually`, with an error from Redis counting as not yet."""

    def attempt():
        with suppress(redis.RedisError):
            return condition()

    return eventually(attempt)


class RedisServer:
    """Durable by default. Keywords are Redis's own settings, with `_` for `-`."""

    def __init__(self, folder, **options):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis(
            "127.0.0.1",
            self.port,
            password=options.get("requirepass"),
            socket_timeout=5,
            retry=Retry(NoBackoff(), 1),
            protocol=2,
        )
        self.process = None
        self._options = {"appendonly": "yes", "appendfsync": "always", "save": ""} | options

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def _arguments(self):
        options = self._options | {"port": self.port, "bind": "127.0.0.1", "repl_diskless_sync_delay": 0}
        return [
            word
            for name, value in options.items()
            for word in (f"--{name.replace('_', '-')}", *str(value).split(" "))
        ]

    def start(self):
        with (self.folder / "redis.log").open("ab") as log:
            self.process = subprocess.Popen(
                [find_server(), *self._arguments()], cwd=self.folder, stdout=log, stderr=log
            )
        try:
            once_redis_agrees(self.client.ping)
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def forget_primary(self):
        """For a copy that was promoted: it starts again as a primary."""
        self._options.pop("replicaof", None)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def wipe(self):
        self.client.flushall()

    def snapshot(self, to):
        shutil.copytree(self.folder / "appendonlydir", to)
        return to

    def restore(self, snapshot):
        self.kill()
        shutil.rmtree(self.folder / "appendonlydir")
        shutil.copytree(snapshot, self.folder / "appendonlydir")
        self.start()


class _Sentinel(RedisServer):
    def __init__(self, folder, name, primary):
        super().__init__(folder)
        (self.folder / "sentinel.conf").write_text(
            f"port {self.port}\nbind 127.0.0.1\n"
            f"sentinel monitor {name} 127.0.0.1 {primary.port} 1\n"
            f"sentinel down-after-milliseconds {name} 2000\n"
            f"sentinel failover-timeout {name} 5000\n"
        )

    def _arguments(self):
        return ["sentinel.conf", "--sentinel"]


class _Group:
    def __enter__(self):
        with ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


class RedisSentinel(_Group):
    """A primary, its copy, and one Sentinel."""

    NAME = "peerhail"

    def __init__(self, folder):
        self.folder = Path(folder)

    def _start(self, stack):
        first = stack.enter_context(RedisServer(self.folder / "a"))
        second = stack.enter_context(RedisServer(self.folder / "b", replicaof=f"127.0.0.1 {first.port}"))
        self.servers = [first, second]
        once_redis_agrees(lambda: second.client.info()["master_link_status"] == "up")
        self.sentinel = stack.enter_context(_Sentinel(self.folder / "sentinel", self.NAME, first))
        self.url = f"redis+sentinel://127.0.0.1:{self.sentinel.port}/{self.NAME}"

    @property
    def primary(self):
        _, port = self.sentinel.client.sentinel_get_master_addr_by_name(self.NAME, return_responses=True)
        return next(server for server in self.servers if server.port == int(port))

    def failover(self):
        old = self.primary
        once_redis_agrees(lambda: self.sentinel.client.execute_command("SENTINEL", "FAILOVER", self.NAME))
        once_redis_agrees(lambda: self.primary is not old)

    def wipe(self):
        self.primary.wipe()


class RedisCluster(_Group):
    """Three primaries that share the slots."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def _start(self, stack):
        self.servers = [stack.enter_context(self._node(free_port())) for _ in range(3)]
        for index, server in enumerate(self.servers):
            first, last = index * 16384 // 3, (index + 1) * 16384 // 3 - 1
            server.client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            server.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for server in self.servers[1:]:
            self._meet(server, self.servers[0])
        once_redis_agrees(
            lambda: all(
                b"cluster_state:ok" in server.client.execute_command("CLUSTER", "INFO")
                for server in self.servers
            )
        )
        self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{server.port}" for server in self.servers)

    def owner(self, key):
        slot = self.servers[0].client.execute_command("CLUSTER", "KEYSLOT", key)
        ranges = self.servers[0].client.execute_command("CLUSTER", "SLOTS")
        port = next(row[2][1] for row in ranges if row[0] <= slot <= row[1])
        return next(server for server in self.servers if server.port == port)

    def failover(self, key):
        """Gives the key's server a copy, kills the server, and has the copy take over."""
        old = self.owner(key)
        new = self._stack.enter_context(self._node(free_port()))
        old_id = old.client.execute_command("CLUSTER", "MYID")
        for server in self.servers:
            self._meet(new, server)
        once_redis_agrees(lambda: new.client.execute_command("CLUSTER", "REPLICATE", old_id))
        once_redis_agrees(lambda: new.client.info().get("master_link_status") == "up")
        once_redis_agrees(
            lambda: all(each.client.execute_command("CLUSTER", "REPLICAS", old_id) for each in self.servers)
        )
        old.kill()
        self.servers[self.servers.index(old)] = new
        new.client.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")

    def _node(self, bus):
        server = RedisServer(self.folder / str(bus), cluster_enabled="yes", cluster_port=bus)
        server.bus = bus
        return server

    def _meet(self, server, other):
        server.client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus)

    def move_slot(self, key):
        """Moves the key's slot to the next server, as resharding does."""
        source = self.owner(key)
        target = self.servers[(self.servers.index(source) + 1) % 3]

        def cluster(server, *words):
            return server.client.execute_command("CLUSTER", *words)

        slot = cluster(source, "KEYSLOT", key)
        cluster(target, "SETSLOT", slot, "IMPORTING", cluster(source, "MYID"))
        cluster(source, "SETSLOT", slot, "MIGRATING", cluster(target, "MYID"))
        while keys := cluster(source, "GETKEYSINSLOT", slot, 100):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)
        for server in dict.fromkeys([target, source, *self.servers]):
            cluster(server, "SETSLOT", slot, "NODE", cluster(target, "MYID"))

    def wipe(self):
        for server in self.servers:
            server.wipe()
