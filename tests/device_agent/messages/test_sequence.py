"""Promises 1, 2 and 3: the real outbox and inbox, on a network that loses, repeats and reorders,
between devices that crash and whose clocks disagree."""

import random

import pytest

from device_agent.errors import PeerhailError
from device_agent.link.schema import Message, Receipt, Resend
from device_agent.messages import sequence
from device_agent.messages.inbox import Inbox
from device_agent.messages.outbox import Outbox
from device_agent.model import State, Why
from device_agent.store.database import Database

CHATS = ("one", "two")
CRASH = PeerhailError("storage", "crashed")


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = 1e9
        self.skew = {"sender": 0.0, "receiver": self.random.choice([0, 0, -7200, 7200])}
        self.sender_disk = Database(":memory:", autocommit=False)
        self.receiver_disk = Database(":memory:", autocommit=False)
        self.outbox = Outbox(self.sender_disk, lambda: self.now + self.skew["sender"])
        self.inbox = Inbox(self.receiver_disk, lambda: self.now + self.skew["receiver"], self.tell)
        self.network, self.recorded = [], []
        self.accepted = []  # what the sender's caller was told is safe
        self.taken = []  # the chats' transcripts, which no crash of an agent undoes
        self.finals = {}

    def close(self):
        self.sender_disk.close()
        self.receiver_disk.close()

    def put(self, packet):
        self.network.append(packet)
        self.recorded.append(packet)

    def tell(self, peer, call):
        self.receiver_disk.after_commit(lambda: self.put(call))

    def send(self):
        now = self.now + self.skew["sender"]
        ttl = self.random.choice([60, 86400, 86400, 86400])
        message = Message(
            self.random.randbytes(8).hex(), 0, 0, now, now + ttl, self.random.choice(CHATS), "", None
        )
        self.outbox.add("receiver", message, from_chat=None, shown_to="chat")
        self.sender_disk.after_commit(lambda: self.accepted.append(message))

    def transmit(self):
        for mail in self.outbox.take_due(self.random.choice([1, 3, 100]), lambda peer: False).get(
            "receiver", ()
        ):
            self.sender_disk.after_commit(lambda mail=mail: self.put(mail))

    def arrive(self, at=0):
        if self.network:
            match packet := self.network.pop(at % len(self.network)):
                case Receipt():
                    self.outbox.receipt("receiver", packet)
                case Resend():
                    self.outbox.resend("receiver", packet.next)
                case _:
                    self.inbox.accept("sender", packet)

    def take(self, chat, careful=False):
        """The hand-over's part: mark, commit, hand over, and look in the transcript when in doubt."""
        self.inbox.expire()
        for item in self.inbox.waiting(chat, 1):
            if item.handed:
                self.inbox.set(item, State.DELIVERED if item.mail.id in self.taken else State.RECEIVED)
            elif not careful and self.random.random() < 0.1:
                self.inbox.set(item, self.random.choice([State.REFUSED, State.HELD]), Why("why", "why"))
            else:
                self.inbox.hand(item)
                self.receiver_disk.commit()
                if careful or self.random.random() < 0.9:
                    self.taken.append(item.mail.id)
                    self.inbox.set(item, State.DELIVERED)

    def commit(self):
        self.sender_disk.commit()
        self.receiver_disk.commit()
        for message in self.accepted:
            state = self.outbox.get(message.id).state
            assert self.finals.get(message.id, state) is state, "a final state changed"
            if state.final:
                self.finals[message.id] = state

    def pass_time(self, seconds):
        self.now += seconds

    def step(self):
        pick = self.random
        steps = {
            self.send: 5,
            self.transmit: 6,
            self.arrive: 14,
            lambda: self.arrive(pick.randrange(1000)): 4,
            lambda: self.take(pick.choice(CHATS)): 6,
            self.commit: 8,
            lambda: self.pass_time(pick.choice([1, 1, 30, 600])): 3,
            lambda: self.network and self.network.pop(pick.randrange(len(self.network))): 2,
            lambda: self.recorded and self.network.append(pick.choice(self.recorded)): 3,
            lambda: (self.network.clear(), self.outbox.store_lost()): 0.5,
            lambda: self.sender_disk.rollback(CRASH): 1,
            lambda: self.receiver_disk.rollback(CRASH): 1,
            lambda: self.skew.update({pick.choice(list(self.skew)): pick.uniform(-7200, 7200)}): 0.5,
            self.inbox.prune: 1,
        }
        pick.choices(list(steps), list(steps.values()))[0]()

    def heal(self):
        """No more faults, and only the slow timer to set off what is still owed."""
        for _ in range(80):
            self.commit()
            if not self.outbox.open_count():
                return
            self.pass_time(3600)
            self.transmit()
            self.commit()
            while self.network:
                self.arrive()
                self.commit()
            for chat in CHATS * len(self.accepted):
                self.take(chat, careful=True)

    def check(self):
        assert len(set(self.taken)) == len(self.taken), "doubled"
        for chat in CHATS:
            sent = [message.id for message in self.accepted if message.chat == chat]
            assert [id for id in self.taken if id in sent] == [id for id in sent if id in self.taken], (
                "out of order"
            )
        for message in self.accepted:
            state = self.outbox.get(message.id).state
            assert state in (State.DELIVERED, State.REFUSED, State.EXPIRED), f"lost: {state}"
            assert (state is State.DELIVERED) == (message.id in self.taken), f"wrongly {state}"


def run(seed):
    world = World(seed)
    try:
        for _ in range(250):
            world.step()
        world.heal()
        world.check()
        return len(world.taken)
    finally:
        world.close()


@pytest.fixture(autouse=True)
def prune_at_once(monkeypatch):
    monkeypatch.setattr("device_agent.messages.inbox._HISTORY_S", -1e6)


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_mail_arrives_once_in_order_and_is_truly_receipted(first_seed):
    assert sum(run(seed) for seed in range(first_seed, first_seed + 50)) > 200


@pytest.mark.parametrize(
    ("rule", "broken"),
    [
        ("retry_delay", lambda attempts, away: 1e12),
        (
            "arrival",
            lambda seq, expected, known: sequence.Arrival.REPEAT if known else sequence.Arrival.ACCEPT,
        ),
        ("supersedes", lambda receipt, state, revision: True),
    ],
)
def test_the_model_notices_a_broken_rule(monkeypatch, rule, broken):
    monkeypatch.setattr(sequence, rule, broken)
    with pytest.raises(AssertionError):
        list(map(run, range(50)))


@pytest.fixture
def world():
    world = World(0)
    world.skew["receiver"] = 0
    yield world
    world.close()


def envelopes(world, count):
    for _ in range(count):
        world.send()
    world.heal()
    return [world.outbox.get(message.id).state for message in world.accepted[-count:]]


def test_a_receiver_that_lost_its_counter_catches_up_from_the_floor(world):
    envelopes(world, 3)
    world.receiver_disk.write("DELETE FROM counters")
    world.send()
    world.heal()
    world.check()


def test_a_restored_sender_is_told_the_truth_and_raises_its_counter(world):
    envelopes(world, 3)
    world.sender_disk.write("UPDATE counters SET next_out = 1")
    assert envelopes(world, 1) == [State.UNCONFIRMED]
    assert envelopes(world, 1) != [State.UNCONFIRMED]


def test_only_the_receiver_says_expired_and_the_sender_gives_up_30_days_later(world):
    world.send()
    world.commit()
    (message,) = world.accepted
    world.now = message.expires_at + sequence.GIVE_UP_S
    world.outbox.prune()
    assert world.outbox.get(message.id).state is State.QUEUED
    world.pass_time(1)
    world.outbox.prune()
    assert world.outbox.get(message.id).state is State.UNCONFIRMED
