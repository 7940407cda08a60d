"""A sender and a receiver on each kind of broker, doing the same and no more.

The sender counts what the broker has confirmed. The receiver notes each number, and acknowledges all that it
has with one frame, as seldom as the agent does.
"""

import asyncio
import os
import secrets
import time
from collections import deque
from contextlib import asynccontextmanager

import psutil
from websockets.asyncio.server import broadcast

from benchmarks import tools
from benchmarks.arrivals import PATIENCE_S, Misdelivery
from benchmarks.machine import Machine
from benchmarks.ours import BORROWED
from broker.protocol import frames
from broker.protocol.entries import Add, Candidate
from broker.protocol.envelope import Envelope, Lane
from broker.protocol.wire import encode
from broker.store.access import issue_signup
from broker.store.store import Store
from broker.store.topology import Topology
from device_agent.concurrency import Alarm, Background
from device_agent.link import envelopes, sealing
from device_agent.link.decoding import decode_calls
from device_agent.link.schema import Message
from device_agent.link.session import ACK_BYTES, ACK_DELAY_S
from tests.support.brokers import RawDevice
from tests.support.ports import free_port

PAYLOAD_BYTES = 1024
_DIGITS = 12
_PADDING = secrets.token_hex((PAYLOAD_BYTES - _DIGITS) // 2)
_RAW_PADDING = _PADDING.encode()


def _payload(number):
    return b"%012d%b" % (number, _RAW_PADDING)


class Channel:
    def __init__(self):
        self.sent = self.confirmed = 0
        self.arrived = []
        self._problem = None
        self._changed = asyncio.Event()
        self._ack, self._acknowledged = Alarm(self._send_ack), 0

    async def send(self, count):
        numbers = range(self.sent, self.sent + count)
        self.sent += count
        await self._post(numbers)

    async def settle(self, open_at_most=0):
        """Until all but that many are both confirmed and received."""
        while self.sent - min(self.confirmed, len(self.arrived)) > open_at_most:
            if self._problem:
                raise Misdelivery(self._problem)
            self._changed.clear()
            await self._changed.wait()

    def _took(self, last):
        self._last = last
        self._changed.set()
        self._ack.set(
            ACK_DELAY_S if (len(self.arrived) - self._acknowledged) * PAYLOAD_BYTES < ACK_BYTES else 0
        )

    def _send_ack(self):
        self._acknowledged = len(self.arrived)
        self._acknowledge(self._last)

    def _fail(self, problem):
        self._problem = str(problem)
        self._changed.set()


async def connect_accounts(url, redis, count, size):
    """Each account's devices, connected."""
    at_once = asyncio.Semaphore(32)

    async def make(store):
        async with at_once:
            first, *others = (RawDevice(f"device {number}") for number in range(size))
            first.found()
            for other in others:
                change = Add(Candidate.make(other.keys, other.name, first.account, first.id))
                first.roster = first.roster.extended([first.roster.propose(first.keys, change)])
            await first.connect(url, await issue_signup(store))
            for other in others:
                other.roster = first.roster
                await other.connect(url)
            return first, *others

    async with Store.open(Topology(redis)) as store:
        return await asyncio.gather(*(make(store) for _ in range(count)))


class OurBroker(Machine):
    def __init__(self, bench):
        super().__init__(bench, bench.programs, BORROWED)
        self._listen = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._listen}"
        self.is_away = False

    def start(self):
        self.process = self.launch("peerhail-broker", "serve", "--listen", self._listen)
        assert self.process.stdout.readline() == b"ready\n", (self.folder / "errors.log").read_text()

    def wait_until_started(self):
        self.wait_for_worker()

    def restart(self):
        self.process.terminate()
        self.process.wait(PATIENCE_S)
        self.is_away = True
        self.start()
        self.is_away = False

    @property
    def pids(self):
        """The replica and its Redis."""
        children = psutil.Process(self.process.pid).children()
        return [self.process.pid, *(one.pid for one in children if one.name().endswith("-server"))]

    @property
    def place(self):
        """Its URL and its Redis's."""
        return self.url, f"unix://{os.path.join(self.home.broker, 'redis', 'redis.sock')}"

    async def accounts(self, count, size):
        return await connect_accounts(*self.place, count, size)

    @asynccontextmanager
    async def channels(self, count, kind):
        pairs = await self.accounts(count, 2)
        channels = [kind(*pair) for pair in pairs]
        tasks = [asyncio.create_task(job) for one in channels for job in (one.confirm(), one.receive())]
        try:
            yield channels
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for pair in pairs:
                for device in pair:
                    await device.close()


class Opaque(Channel):
    """An envelope for each message, with nothing sealed: the broker's own work."""

    def __init__(self, sender, receiver):
        super().__init__()
        self._sender, self._receiver = sender, receiver
        self._clear = sender.envelope(receiver).header
        self._posts = 0
        self._open = deque()  # each post's number, and how many messages it holds

    def _wrap(self, numbers):
        return [(Envelope(self._clear, _payload(number), bytes(64)), 1) for number in numbers]

    def _unwrap(self, envelope):
        return [int(envelope.body[:_DIGITS])]

    async def _post(self, numbers):
        posts = []
        for envelope, holds in self._wrap(numbers):
            self._posts += 1
            self._open.append((self._posts, holds))
            posts.append(frames.Post(self._posts, envelope))
        broadcast([self._sender.link.websocket], encode(posts))

    async def confirm(self):
        async for data in self._sender.link.websocket:
            for frame in frames.decode_broker_frames(data):
                if isinstance(frame, frames.Posted):
                    while self._open and self._open[0][0] <= frame.number:
                        self.confirmed += self._open.popleft()[1]
                    self._changed.set()
                elif isinstance(frame, frames.Bounced | frames.Refused):
                    self._fail(frame)

    async def receive(self):
        async for data in self._receiver.link.websocket:
            if mail := [one for one in frames.decode_broker_frames(data) if isinstance(one, frames.Mail)]:
                for one in mail:
                    self.arrived += self._unwrap(one.envelope)
                self._took(mail[-1])

    def _acknowledge(self, mail):
        broadcast([self._receiver.link.websocket], encode([frames.Ack(mail.number)]))


class Sealed(Opaque):
    """The agent's own records, batching, sealing and signing, and on arrival its checks."""

    def _keys(self, device):
        return device.roster.members[device.id].keys

    def _wrap(self, numbers):
        now, keys, roster = time.time(), self._sender.keys, self._sender.roster
        to = roster.members[self._receiver.id]
        calls = [
            Message(f"{number:016x}", number + 1, 1, now, now, "chat", f"{number:012}{_PADDING}", None)
            for number in numbers
        ]
        return [
            (sealing.envelope(keys, roster, roster.account, to, Lane.STORED, body), len(batch))
            for batch, body in envelopes._batches(calls)
        ]

    def _unwrap(self, envelope):
        body = sealing.unseal(self._receiver.keys, self._keys(self._sender), envelope)
        return [int(call.text[:_DIGITS]) for call in decode_calls(body)]


class Nats(Machine):
    def __init__(self, bench, sync_always=True):
        super().__init__(bench, tools.NATS.parent)
        self._port = free_port()
        self._sync = "sync_interval: always" if sync_always else ""
        self._stream_names = []

    def start(self):
        config = self.folder / "nats.conf"
        config.write_text(
            f'listen: "127.0.0.1:{self._port}"\njetstream {{\nstore_dir: store\n{self._sync}\n}}\n'
        )
        self.pids = [self.serve(self._port, "nats-server", "-c", config).pid]

    def wait_until_started(self):
        self.wait_until_quiet()

    async def connect(self):
        import nats  # peerhail alone is measured without it

        return await nats.connect(f"nats://127.0.0.1:{self._port}", allow_reconnect=False)

    async def new_stream(self, connection, consumers):
        self._stream_names.append(name := f"mail{len(self._stream_names)}")
        await connection.jetstream().add_stream(name=name, subjects=[f"{name}.*"], max_consumers=consumers)
        return name

    async def mailbox(self, stream, name, on_message):
        """A new connection, with a durable consumer that pushes to it."""
        connection = await self.connect()
        subscription = await connection.subscribe(inbox := connection.new_inbox(), cb=on_message)
        await connection.jetstream().add_consumer(
            stream,
            durable_name=name,
            filter_subject=f"{stream}.{name}",
            deliver_subject=inbox,
            ack_policy="all",
            max_ack_pending=-1,
        )
        return connection, subscription

    @asynccontextmanager
    async def channels(self, count, pack=1, one_stream=False):
        channels, connections, stream = [], [], None
        try:
            for number in range(count):
                sender = await self.connect()
                if not (one_stream and stream):
                    stream = await self.new_stream(sender, count)
                channels.append(channel := NatsChannel(sender, f"{stream}.to{number}", pack))
                receiver, _ = await self.mailbox(stream, f"to{number}", channel.receive)
                connections += [sender, receiver]
                await sender.subscribe(channel.inbox, cb=channel.confirm)
            yield channels
            for stream in self._stream_names:
                await sender.jetstream().delete_stream(stream)
            self._stream_names.clear()
        finally:
            for connection in connections:
                await connection.close()


class NatsChannel(Channel):
    """Publishes with a reply subject, to spare it the futures and JSON of the library's JetStream calls."""

    def __init__(self, sender, subject, pack):
        super().__init__()
        self._sender, self._subject, self._pack = sender, subject, pack
        self._open = deque()
        self._acks = Background()
        self.inbox = sender.new_inbox()

    async def _post(self, numbers):
        for start in range(0, len(numbers), self._pack):
            packed = numbers[start : start + self._pack]
            self._open.append(len(packed))
            await self._sender.publish(self._subject, b"".join(map(_payload, packed)), self.inbox)

    async def confirm(self, answer):
        if b'"error"' in answer.data or not answer.data:
            self._fail(answer.data or answer.headers)
        else:
            self.confirmed += self._open.popleft()
            self._changed.set()

    async def receive(self, message):
        data = message.data
        self.arrived += [int(data[at : at + _DIGITS]) for at in range(0, len(data), PAYLOAD_BYTES)]
        self._took(message)

    def _acknowledge(self, message):
        self._acks.spawn(message.ack())
