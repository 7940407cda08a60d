import asyncio
from types import SimpleNamespace

from broker.protocol.envelope import Envelope
from broker.protocol.frames import Ack, Goodbye, Mail
from device_agent.link.session import Session
from device_agent.messages import sending
from device_agent.model import State
from device_agent.rules.caller import PERSON
from tests.support.waiting import soon


async def test_a_stop_that_is_interrupted_leaves_one_link_that_the_next_stop_ends(desk, laptop):
    link = laptop.agent.link
    stopping = asyncio.create_task(link.stop())
    await asyncio.sleep(0)
    stopping.cancel()
    old = link.session
    await soon(lambda: link.session not in (None, old))
    await link.stop()
    assert link.session is None


async def test_a_send_that_waits_for_a_receipt_returns_when_the_other_device_goes(desk, laptop, monkeypatch):
    monkeypatch.setattr(sending, "SETTLE_S", 3600)
    laptop.puppet.manual = True
    laptop.puppet.add("you")
    call = asyncio.create_task(desk.do.send(PERSON, "you@laptop", "hello"))
    await soon(lambda: [one for one in desk.agent.outbox.latest(1) if one.state is State.RECEIVED])
    await laptop.agent.link.stop()
    await soon(call.done)
    assert call.result().state is State.RECEIVED


async def test_mail_is_acknowledged_by_itself_or_before_the_next_frame():
    sent = []
    session = Session(SimpleNamespace(send=sent.append, abort=None), heartbeat_s=10)
    envelope = Envelope(b"header", b"body", bytes(64))
    for number in (1, 2):
        session.acknowledge(Mail(number, envelope))
    assert await soon(lambda: sent) == [Ack(2)]
    session.acknowledge(Mail(3, envelope))
    session.send(Goodbye())
    assert sent == [Ack(2), Ack(3), Goodbye()]
