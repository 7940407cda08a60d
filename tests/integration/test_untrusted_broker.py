"""Promise 4: the broker cannot read, forge, alter, replay or redirect a message, or add a device."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from broker.protocol import frames
from broker.protocol.entries import Add, Candidate, Entry
from broker.protocol.envelope import Header, Lane, decode_header
from broker.protocol.identity import DeviceKeys, Signer
from broker.protocol.roster import Roster
from broker.protocol.wire import encode
from device_agent.account import joining
from device_agent.errors import PeerhailError
from device_agent.link import sealing
from device_agent.link.schema import Message
from tests.support.brokers import Broker
from tests.support.relay import Relay
from tests.support.waiting import eventually


@pytest.fixture
def world(tmp_path, new_device):
    """Two devices, each with a chat named inbox, that reach the broker only through the relay."""
    with Relay() as relay, Broker(tmp_path / "broker", public_url=relay.url) as broker:
        relay.broker_url = broker.url
        desk, laptop = new_device("desk"), new_device("laptop")
        desk.start()
        desk.id = desk.call("join", code=broker.signup_code().text())["device"]["id"]
        laptop.id = laptop.join(desk)["device"]["id"]
        for device in (desk, laptop):
            device.inbox = device.listen("inbox")
        yield SimpleNamespace(relay=relay, broker=broker, desk=desk, laptop=laptop)


def send(sender, to, text):
    return sender.call("send", address=f"inbox@{to.name}", text=text)


def texts_after_a_true_message(sender, to):
    """What came before it on the link has been dealt with by the time that it arrives."""
    send(sender, to, "true")
    eventually(lambda: "true" in to.inbox.texts)
    return to.inbox.texts


def mail_for(world, device):
    carried = [frame.envelope for to, frame in world.relay.carried if to == device.id]
    return [envelope for envelope in carried if decode_header(envelope.header).lane is Lane.STORED]


def readdressed(envelope, **changes):
    return replace(envelope, header=encode(replace(decode_header(envelope.header), **changes)))


def test_an_altered_message_is_dropped_and_the_true_one_comes_again(world):
    def alter(device, frame):
        if device != world.laptop.id or not isinstance(frame, frames.Mail):
            return frame
        body = frame.envelope.body
        return replace(
            frame, envelope=replace(frame.envelope, body=body[:-20] + bytes([body[-20] ^ 1]) + body[-19:])
        )

    world.relay.meddle = alter
    assert send(world.desk, world.laptop, "pay 10")["state"] == "relayed"
    eventually(lambda: "signature does not hold" in world.laptop.log())
    assert world.laptop.inbox.texts == []
    world.relay.meddle = lambda device, frame: frame
    assert texts_after_a_true_message(world.desk, world.laptop) == ["pay 10", "true"]


def test_replayed_messages_and_reads_are_dropped_also_after_a_restart(world):
    desk, laptop = world.desk, world.laptop
    send(desk, laptop, "once")
    desk.call("read", address="inbox@laptop")
    send(desk, laptop, "and then")
    recorded = [frames.Live(frame.envelope) for to, frame in world.relay.carried if to == laptop.id]
    world.relay.inject(laptop.id, *recorded)
    laptop.kill()
    laptop.start()
    world.relay.inject(laptop.id, *recorded, *reversed(recorded))
    assert texts_after_a_true_message(desk, laptop) == ["once", "and then", "true"]
    assert [row["name"] for row in laptop.call("activity")["activity"]].count("Chat Activity Read") == 1


def test_a_reflected_or_redirected_message_gets_into_no_chat(world, new_device):
    desk, laptop, third = world.desk, world.laptop, new_device("third")
    third.id = third.join(desk)["device"]["id"]
    third.inbox = third.listen("inbox")
    send(desk, laptop, "for the laptop")
    (envelope,) = mail_for(world, laptop)
    for victim, turned in (
        (desk, readdressed(envelope, from_device=laptop.id, to_device=desk.id)),
        (third, readdressed(envelope, to_device=third.id)),
    ):
        world.relay.inject(victim.id, frames.Live(envelope), frames.Live(turned))
        assert texts_after_a_true_message(laptop, victim) == ["true"]
        assert victim.log().count("dropped an envelope") == 2
        assert [row["name"] for row in victim.call("activity")["activity"]].count("Message Received") == 1


def latest_roster(world):
    seen = []
    world.relay.meddle = lambda device, frame: seen.append(frame) or frame
    world.desk.call("rename_device", name="bureau")
    world.desk.name = "bureau"
    eventually(lambda: world.laptop.presence(world.desk))
    return Roster(next(frame.entries for frame in seen if isinstance(frame, frames.RosterUpdate)))


def test_a_device_that_the_broker_adds_is_not_believed(world):
    desk, laptop, roster, intruder = world.desk, world.laptop, latest_roster(world), DeviceKeys.generate()
    posing_as_desk = Signer(b"x" * 32)
    posing_as_desk.id = desk.id
    chat = laptop.inbox.events[0]["chat"]["id"]
    for signer in (intruder, posing_as_desk):
        entry = Entry.signed(
            signer, roster.head.hash, Add(Candidate.make(intruder, "intruder", roster.account, signer.id))
        )
        failures = laptop.log().count("did not verify")
        for head in (roster.head, replace(roster.head, length=roster.head.length + 1, hash=entry.hash)):
            header = Header(1, roster.account, intruder.id, roster.account, laptop.id, head, Lane.STORED, 60)
            body = encode([Message("a" * 16, 1, 1, 0.0, 1e10, chat, "forged", None)])
            world.relay.inject(
                laptop.id, frames.Live(sealing.seal(intruder, roster.members[laptop.id].keys, header, body))
            )
        world.relay.inject(laptop.id, frames.RosterUpdate([*roster.entries, entry]))
        eventually(lambda failures=failures: laptop.log().count("did not verify") > failures)
        laptop.start()
    assert texts_after_a_true_message(desk, laptop) == ["true"]
    assert [device["name"] for device in laptop.call("devices")["devices"]] == ["laptop", "bureau"]


def test_the_broker_cannot_swap_the_keys_in_a_pairing_or_the_roster_that_comes_back(world, new_device):
    desk, joiner, intruder = world.desk, new_device("joiner"), DeviceKeys.generate()
    account = joiner.start() and desk.call("status")["account"]

    def swap_keys(device, frame):
        if not isinstance(frame, frames.Knocked):
            return frame
        body = encode(Candidate.make(intruder, "joiner", account, desk.id))
        return replace(frame, payload=encode(replace(joining.decode_petition(frame.payload), body=body)))

    def swap_roster(device, frame):
        forged = joining.Admittance(Roster.found(Signer(b"x" * 32), intruder, "desk", 1).entries)
        return frames.Answered(encode(forged)) if isinstance(frame, frames.Answered) else frame

    for world.relay.meddle in (swap_keys, swap_roster):
        with pytest.raises(PeerhailError) as caught:
            joiner.call("join", code=desk.call("invite")["invite"])
        assert (caught.value.code, joiner.call("status")["account"]) == ("pairing_failed", None)
    assert intruder.id not in [device["id"] for device in desk.call("devices")["devices"]]


def test_no_text_title_or_path_reaches_redis_or_the_brokers_log(world):
    desk, laptop = world.desk, world.laptop
    laptop.listen("Quixotic title", "--exec", "tr a-z A-Z")
    sent = desk.call("send", address="Quixotic title@laptop", text="zanzibar launch codes")
    assert desk.call("await_reply", id=sent["id"])["reply"] == "ZANZIBAR LAUNCH CODES"
    assert desk.call("read", address="Quixotic title")["chat"]["checkout"] == str(laptop.folder.resolve())
    # Redis's append-only file holds all that it was ever told to store; the relay saw the live lane too.
    files = [path for path in Path(world.broker.folder).rglob("*") if path.is_file()]
    held = b"".join(path.read_bytes() for path in files) + encode([frame for _, frame in world.relay.carried])
    assert mail_for(world, laptop)[0].body in b"".join(path.read_bytes() for path in files)
    for secret in ("zanzibar", "ZANZIBAR", "Quixotic", str(laptop.folder)):
        assert secret.encode() not in held


def test_a_revoked_device_is_cut_off_and_its_waiting_messages_are_dropped(world, new_device):
    desk, laptop, away = world.desk, world.laptop, new_device("away")
    away.join(desk)
    away.listen("inbox").kill()
    desk.inbox.kill()
    eventually(
        lambda: [chat["status"] for chat in laptop.call("chats", device="desk")["chats"]] == ["closed"]
    )
    assert send(laptop, desk, "on the desk's disk")["state"] == "received"
    away.run("down")
    assert send(laptop, away, "in the mailbox")["state"] == "relayed"
    desk.run("devices", "revoke", "laptop", "--yes")
    eventually(lambda: laptop.call("status")["removed"])
    assert {message["state"] for message in laptop.call("messages")["messages"]} == {"unconfirmed"}
    away.start()
    desk.inbox, away.inbox = desk.listen("inbox"), away.listen("inbox")
    assert texts_after_a_true_message(desk, away) == texts_after_a_true_message(away, desk) == ["true"]
