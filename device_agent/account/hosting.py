"""The broker that this device hosts: a process of its own, so that it outlives a crash of the agent."""

import asyncio
import fcntl
import logging
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from broker.protocol.codes import SignupCode, parse_code
from broker.protocol.origin import Endpoint
from device_agent.errors import PeerhailError
from device_agent.home import Home
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

log = logging.getLogger(__name__)

_START_S = 60
_STOP_S = 20
_EXIT_NO_REDIS = 6
_LOG_BYTES = 4 << 20
# A broker that dies is started again, but not in a tight loop.
_REVIVE_S = 5


class Options(Struct, frozen=True):
    listen: str | None = None
    public_url: str | None = None


class Running(Struct, frozen=True):
    """What the broker says of itself once it is ready."""

    url: str
    local_url: str
    pin: str | None
    pid: int

    def endpoint(self, *, local: bool) -> Endpoint:
        return Endpoint(self.local_url if local else self.url, bytes.fromhex(self.pin) if self.pin else None)


def running_broker(home: Home) -> Running | None:
    """The broker holds its lock for as long as it lives, so a pid left in the file is never trusted alone."""
    folder = Path(home.broker)
    try:
        with (folder / "serve.lock").open("rb") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return None
        return msgspec.json.decode((folder / "endpoint.json").read_bytes(), type=Running)
    except OSError, msgspec.DecodeError:
        return None


def stop_broker(home: Home) -> None:
    if running := running_broker(home):
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(running.pid)
            process.terminate()
            for _ in range(_STOP_S * 20):
                # An orphan may never be reaped, so its lock is the surer sign of its end.
                with suppress(psutil.TimeoutExpired):
                    process.wait(0.05)
                if not running_broker(home):
                    return
            process.kill()


class Hosting:
    def __init__(self, home: Home, database: Database) -> None:
        self._home = home
        self._shelf = Shelf(database, "hosting", Options)
        self._log = Path(home.file("broker.log"))
        self._lock = asyncio.Lock()
        self._reviving = False

    @property
    def options(self) -> Options | None:
        """None when this device hosts no broker."""
        return self._shelf.get("")

    def _command(self, name: str) -> list[str]:
        return [sys.executable, "-P", "-m", "broker", name, "--data", self._home.broker]

    async def start(self, wanted: Options | None = None) -> Running:
        """New options are remembered only once they have worked; otherwise the old ones come back."""
        async with self._lock:
            old = self.options
            wanted = wanted or old or Options()
            running = running_broker(self._home)
            if not running or wanted != old:
                await asyncio.to_thread(stop_broker, self._home)
                try:
                    running = await self._spawn(wanted)
                except PeerhailError:
                    if old and old != wanted:
                        with suppress(PeerhailError):
                            await self._spawn(old)
                    raise
            self._shelf[""] = wanted
            return running

    async def _spawn(self, options: Options) -> Running:
        command = self._command("serve")
        command += [f"--listen={options.listen}"] * bool(options.listen)
        command += [f"--public-url={options.public_url}"] * bool(options.public_url)
        Path(self._home.broker, "endpoint.json").unlink(missing_ok=True)
        with self._log.open("ab") as errors:
            earlier = errors.tell()
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self._home.path,
                start_new_session=True,
            )
        assert process.stdout
        try:
            ready = await asyncio.wait_for(asyncio.to_thread(process.stdout.readline), _START_S)
        except TimeoutError:
            process.kill()
            ready = b""
        process.stdout.close()
        if ready and (running := running_broker(self._home)):
            return running
        code = await asyncio.to_thread(process.wait)
        if code == _EXIT_NO_REDIS:
            raise PeerhailError(
                "no_redis",
                "Hosting a broker needs a Redis server, and none is installed. "
                "Run `peerhail-broker setup`, then `peerhail up`.",
            )
        cause = (
            self._log.read_bytes()[earlier:].decode(errors="replace").strip().rpartition("\n")[2]
            or f"it exited with status {code}"
        )
        raise PeerhailError("broker_failed", f"The broker did not start. {cause}")

    async def revive(self) -> None:
        """For when the link has failed: the broker may be why."""
        if self._reviving or not self.options:
            return
        self._reviving = True
        try:
            await asyncio.sleep(_REVIVE_S)
            if self.options:
                await self.start()
        except PeerhailError as error:
            log.error("%s", error)
        finally:
            self._reviving = False

    def prune(self) -> None:
        """The broker holds its log open for appending, so the file is cut in place."""
        with suppress(OSError):
            if self._log.stat().st_size > _LOG_BYTES:
                self._log.write_bytes(self._log.read_bytes()[-_LOG_BYTES // 2 :].partition(b"\n")[2])

    async def signup(self) -> SignupCode:
        try:
            done = await asyncio.to_thread(
                subprocess.run,
                self._command("signup"),
                capture_output=True,
                text=True,
                cwd=self._home.path,
                timeout=_START_S,
            )
        except subprocess.TimeoutExpired:
            raise PeerhailError(
                "broker_failed", f"The broker gave no sign-up code within {_START_S} s. See {self._log}."
            ) from None
        if done.returncode:
            raise PeerhailError("broker_failed", f"The broker gave no sign-up code. {done.stderr.strip()}")
        return parse_code(done.stdout, SignupCode)

    async def stop(self, *, for_good: bool = False) -> None:
        async with self._lock:
            if for_good:
                self._shelf.pop("", None)
            await asyncio.to_thread(stop_broker, self._home)
