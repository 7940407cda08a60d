"""A broker as a real process, and a raw client that speaks its protocol and seals nothing."""

import asyncio
import json
import os
import secrets
import select
import signal
import ssl
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

import httpx
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from broker.protocol import frames
from broker.protocol.codes import SignupCode, parse_code
from broker.protocol.entries import Add, Candidate
from broker.protocol.envelope import Envelope, Header, Lane
from broker.protocol.identity import DeviceKeys, Signer
from broker.protocol.labels import Label
from broker.protocol.limits import MAX_MESSAGE_BYTES
from broker.protocol.roster import Roster
from broker.protocol.version import WIRE_VERSION, __version__
from broker.protocol.wire import encode
from broker.store.access import issue_signup
from broker.store.store import Store
from broker.store.topology import Topology
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE_S

SECRET = "a stamp secret for tests, and only for tests"
OPERATOR_TOKEN = "an-operator-token-for-tests-and-only-for-tests"


def environment(home, **settings):
    """A scrubbed environment. Keywords become PEERHAIL_BROKER_* variables; `None` leaves one out."""
    given = {f"PEERHAIL_BROKER_{name.upper()}": str(value) for name, value in settings.items() if value}
    return {"PATH": os.environ["PATH"], "HOME": str(home), "PEERHAIL_HOME": str(home), **given}


def run_broker(env, *arguments):
    command = [sys.executable, "-m", "broker", *map(str, arguments)]
    return subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE_S
    )


class Broker:
    """`peerhail-broker serve`, as a context manager. Without `redis_url` it runs its private Redis."""

    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = self.folder / "data"
        self.log = self.folder / "broker.log"
        self.port = free_port()
        defaults = {
            "data": self.data,
            "listen": f"127.0.0.1:{self.port}",
            "secret": SECRET,
            "operator_token": OPERATOR_TOKEN,
        }
        self.env = environment(self.folder, **defaults | settings)
        self._started = []

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        # Each start leads a process group, which holds its Redis and its worker.
        for process in self._started:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "broker", "serve"],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        self._started.append(self.process)
        with self.process.stdout as stdout:
            ready = select.select([stdout], [], [], PATIENCE_S)[0] and stdout.readline()
        assert ready == b"ready\n", self.log.read_text()
        self.endpoint = json.loads((self.data / "endpoint.json").read_text())
        self.url = self.endpoint["local_url"]
        return self

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self):
        """kill -9 of `serve` alone."""
        self.process.kill()
        self.process.wait()

    def run(self, *arguments):
        """Another `peerhail-broker` command, with this broker's settings."""
        return run_broker(self.env, *arguments)

    def signup_code(self):
        done = self.run("signup")
        assert done.returncode == 0, done.stderr
        return parse_code(done.stdout, SignupCode)

    @property
    def redis_url(self):
        private = f"unix://{quote(str(self.data / 'redis' / 'redis.sock'))}"
        return self.env.get("PEERHAIL_BROKER_REDIS_URL", private)

    async def signup_secret(self):
        """As `signup_code().secret`, without starting a process."""
        async with Store.open(Topology(self.redis_url)) as store:
            return await issue_signup(store)

    def get(self, path, token=OPERATOR_TOKEN):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.get(self.url + path, headers=headers, verify=False, trust_env=False, timeout=PATIENCE_S)

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


class Link:
    """One WebSocket to a broker. Frames that `take` passes over stay in `inbox`, in order."""

    def __init__(self, websocket):
        self.websocket = websocket
        self.inbox = []
        self._numbers = count(1)

    @classmethod
    async def dial(cls, url, **options):
        """Returns once the challenge has come. It checks no certificate."""
        context = None
        if url.startswith("https"):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        websocket = await connect(
            "ws" + url.removeprefix("http") + frames.LINK_PATH,
            ssl=context,
            proxy=None,
            compression=None,
            ping_interval=None,
            max_size=MAX_MESSAGE_BYTES,
            open_timeout=PATIENCE_S,
            **options,
        )
        link = cls(websocket)
        link.nonce = (await link.take(frames.Challenge)).nonce
        return link

    async def send(self, *batch):
        await self.websocket.send(encode(batch))

    async def take(self, kind, where=lambda frame: True):
        """The first frame of this kind, or of any in a union."""
        at = 0
        async with asyncio.timeout(PATIENCE_S):
            while True:
                for index in range(at, len(self.inbox)):
                    if isinstance(self.inbox[index], kind) and where(self.inbox[index]):
                        return self.inbox.pop(index)
                at = len(self.inbox)
                try:
                    self.inbox += frames.decode_broker_frames(await self.websocket.recv())
                except ConnectionClosed as closed:
                    raise ConnectionError(f"closed before {kind} came; got {self.inbox[-3:]}") from closed

    async def post(self, *envelopes):
        """Sends them in one message. Returns the last one's number."""
        posts = [frames.Post(next(self._numbers), envelope) for envelope in envelopes]
        await self.send(*posts)
        return posts[-1].number

    async def deposit(self, *envelopes):
        """Posts on a stored lane. Returns `None` once the last is stored, or why it bounced."""
        number = await self.post(*envelopes)
        outcome = await self.take(frames.Posted | frames.Bounced, lambda frame: frame.number == number)
        return getattr(outcome, "problem", None)

    async def collect(self, how_many):
        """The bodies of that much mail, acknowledging as it comes."""
        bodies = []
        while len(bodies) < how_many:
            mail = await self.take(frames.Mail)
            bodies.append(mail.envelope.body)
            if len(bodies) == how_many or not self.inbox:
                await self.send(frames.Ack(mail.number))
        return bodies

    async def request(self, kind, *fields):
        """Returns the `Done`'s problem."""
        number = next(self._numbers)
        await self.send(kind(number, *fields))
        return (await self.take(frames.Done, lambda done: done.request == number)).problem

    async def sees(self, device, presence):
        return await self.take(
            frames.Seen, lambda seen: (seen.device, seen.presence) == (device.id, presence)
        )

    def drop(self):
        """As a killed process would: no goodbye."""
        self.websocket.transport.abort()


class RawDevice:
    """Keys and a roster. `link` is its latest connection."""

    def __init__(self, name="laptop"):
        self.name = name
        self.keys = DeviceKeys.generate()
        self.id = self.keys.id
        self.roster = None
        self.links = []

    @property
    def link(self):
        return self.links[-1]

    @property
    def account(self):
        return self.roster.account

    def found(self, recovery=None, generation=1):
        self.recovery = recovery or Signer(secrets.token_bytes(32))
        self.roster = Roster.found(self.recovery, self.keys, self.name, generation)
        return self

    def hello(self, nonce, origin):
        signature = self.keys.sign(Label.CONNECT, nonce, origin.encode(), self.account.encode())
        return frames.Hello(
            WIRE_VERSION,
            self.account,
            self.keys.signing_key,
            self.roster.head,
            origin,
            signature,
            __version__,
        )

    async def dial(self, url, signup=None):
        """The whole handshake. Returns the `Welcome` or the `Refused`."""
        link = await Link.dial(url)
        self.links.append(link)
        await link.send(self.hello(link.nonce, url))
        answer = await link.take(frames.Welcome | frames.Refused | frames.RosterWanted)
        if isinstance(answer, frames.RosterWanted):
            await link.send(frames.RosterUpload(self.roster.entries, signup))
            answer = await link.take(frames.Welcome | frames.Refused)
        if isinstance(answer, frames.Welcome) and answer.entries:
            self.roster = Roster(answer.entries)
        return answer

    async def connect(self, url, signup=None):
        welcome = await self.dial(url, signup)
        assert isinstance(welcome, frames.Welcome), welcome
        return welcome

    async def append(self, change):
        entry = self.roster.propose(self.keys, change)
        assert await self.link.request(frames.Append, entry) is None
        update = await self.link.take(frames.RosterUpdate, lambda each: each.entries[-1].hash == entry.hash)
        self.roster = Roster(update.entries)

    async def add(self, other):
        await self.append(Add(Candidate.make(other.keys, other.name, self.account, self.id)))
        other.roster = self.roster
        return other

    def envelope(self, to, body=b"hello", lane=Lane.STORED, keep_s=3600):
        header = Header(1, self.account, self.id, to.account, to.id, self.roster.head, lane, keep_s)
        return Envelope(encode(header), body, bytes(64))

    async def close(self):
        for link in self.links:
            link.drop()
            await link.websocket.wait_closed()
