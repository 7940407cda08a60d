"""Promise 1, when a device's own disk fills up."""

from contextlib import contextmanager

import pytest

from device_agent.errors import PeerhailError
from device_agent.model import State
from device_agent.rules.caller import PERSON
from tests.support.waiting import soon

LONG = "é" * 4000


@contextmanager
def full(station, caplog):
    database = station.agent.database
    database.commit()
    database.rows(f"PRAGMA max_page_count = {database.value('PRAGMA page_count')}")
    yield
    database.rows("PRAGMA max_page_count = 1000000")
    assert "disk is full" in caplog.text
    caplog.clear()


async def test_a_sender_refuses_clearly_and_sends_nothing(desk, far, caplog):
    you = far.puppet.add("you")
    await desk.do.send(PERSON, "you", "before")
    with full(desk, caplog), pytest.raises(PeerhailError, match="disk is full"):
        await desk.do.send(PERSON, "you", LONG)
    assert (await desk.ended(await desk.do.send(PERSON, "you", "after"))).state is State.DELIVERED
    assert [line for line in far.puppet.seen_by(you).splitlines() if line[0] == ">"] == [
        "> before",
        "> after",
    ]


async def test_a_receiver_acknowledges_nothing_and_takes_the_mail_once_it_has_room(desk, laptop, caplog):
    you = laptop.puppet.add("you")
    await desk.do.send(PERSON, "you", "before")
    with full(laptop, caplog):
        report = await desk.do.send(PERSON, "you", LONG)
        assert report.state is State.RELAYED
        await soon(lambda: "disk is full" in (laptop.agent.link.error or ""))
        await desk.stop()
    await soon(lambda: LONG in laptop.puppet.seen_by(you))
    await desk.start()
    assert (await desk.ended(report)).state is State.DELIVERED
    assert laptop.puppet.seen_by(you).count(LONG) == 1
