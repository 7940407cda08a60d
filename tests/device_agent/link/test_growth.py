"""A newer device beside this one: what it adds is ignored or refused by name, and other mail flows."""

import pytest
from msgspec import msgpack

from broker.protocol.envelope import Lane
from broker.protocol.wire import encode
from device_agent.chats.directory import Directory
from device_agent.link import envelopes, schema
from device_agent.link.schema import Answer, Ask, Message, Ping, Rejected, Task
from device_agent.rules.caller import PERSON
from tests.support.agents import refused
from tests.support.waiting import soon


@pytest.fixture
def newer(monkeypatch):
    """From now on, `change` rewrites the fields of each such call as it leaves."""

    def rewrite(kind, change):
        def written(value):
            plain = schema.encode_call(value)
            return encode(change(msgpack.decode(plain))) if isinstance(value, kind) else plain

        monkeypatch.setattr(envelopes, "encode_call", written)

    return rewrite


def when_odd(change):
    return lambda fields: change(fields) if "odd" in fields else fields


async def send_three(desk, laptop):
    you = laptop.puppet.add("you")
    sent = [await desk.do.send(PERSON, "you@laptop", text) for text in ("before", "odd", "after")]
    return [await desk.ended(one) for one in sent], laptop.puppet.seen_by(you)


async def test_fields_added_to_mail_are_ignored(desk, laptop, newer):
    newer(Message, when_odd(lambda fields: [*fields, [], {"colour": "red"}]))
    reports, seen = await send_three(desk, laptop)
    assert [report.state for report in reports] == ["delivered"] * 3 and "> odd" in seen


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda fields: [*fields, ["burn-after-reading"], True], "the feature 'burn-after-reading'"),
        (lambda fields: ["postcard", *fields[1:]], "mail of the kind 'postcard'"),
        (
            lambda fields: [*fields[:7], ["no", "text"], *fields[8:]],
            "mail of the kind 'message' in this form",
        ),
    ],
)
async def test_mail_that_a_device_cannot_take_is_refused_by_name_and_the_rest_flows(
    desk, laptop, newer, change, named
):
    newer(Message, when_odd(change))
    (before, odd, after), seen = await send_three(desk, laptop)
    assert (before.state, odd.state, after.state) == ("delivered", "refused", "delivered")
    assert odd.code == "unsupported" and f"laptop does not know {named}" in odd.reason
    assert "> odd" not in seen and "> after" in seen
    await laptop.restart()
    assert laptop.agent.inbox.get(desk.id, odd.id).state == "refused"


async def test_a_device_that_has_the_feature_takes_the_mail(desk, laptop, newer, monkeypatch):
    monkeypatch.setattr(schema, "FEATURES", frozenset({"files"}))
    newer(Message, when_odd(lambda fields: [*fields, ["files"]]))
    reports, _ = await send_three(desk, laptop)
    assert [report.state for report in reports] == ["delivered"] * 3


async def test_a_friends_task_is_refused_by_name_too(desk, new_station, shared_broker, newer):
    friend = await new_station("friend")
    for station in (desk, friend):
        await station.sign_up(shared_broker)
    await desk.befriend(friend)
    newer(Task, when_odd(lambda fields: [*fields, ["files"]]))
    odd, plain = [await desk.do.send_task(PERSON, "friend", text) for text in ("odd", "plain")]
    assert "the feature 'files'" in (await desk.ended(odd)).reason
    await soon(lambda: desk.sent(plain).state == "held")
    assert [one.text for one in friend.agent.pending.all()] == ["plain"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda fields: [*fields[:4], ["search", "words"]], "the question 'search'"),
        (lambda fields: [*fields, ["search"]], "the feature 'search'"),
    ],
)
async def test_a_question_that_a_device_does_not_know_fails_at_once(desk, laptop, newer, change, named):
    newer(Ask, change)
    with refused("unsupported", f"laptop does not know {named}"):
        await desk.agent.parts[Directory].ask(PERSON, laptop.id, Ping())


async def test_what_a_newer_device_adds_to_a_chat_is_ignored(desk, laptop, newer):
    def richer(fields):
        for chat in fields[2]["chats"]:
            chat.update(team="red", can=["message", "files"])
        return fields

    laptop.puppet.add("you")
    newer(Answer, richer)
    (chat,) = (await desk.do.chats(PERSON, "laptop")).chats
    assert (chat.title, chat.can) == ("you", ["message", "files"])


async def test_an_answer_that_cannot_be_read_says_where_to_upgrade(desk, laptop, newer):
    laptop.puppet.add("you")
    newer(Answer, lambda fields: [*fields[:2], "a new kind of list"])
    with refused("unsupported", "Upgrade peerhail here"):
        await desk.do.chats(PERSON, "laptop")


async def test_mail_that_a_device_cannot_read_at_all_is_kept_until_it_is_upgraded(desk, laptop):
    you, theirs = laptop.puppet.add("you"), laptop.agent.envelopes
    theirs.handle(Message, lambda peer, _: theirs.send(peer, Lane.RECEIPTS, [Rejected("local_only")]))
    report = await desk.do.send(PERSON, "you@laptop", "hello")
    await soon(lambda: desk.sent(report).reason)
    assert desk.sent(report).state == "relayed"
    assert "laptop could not read what was sent. Upgrade peerhail there" in desk.sent(report).reason
    await laptop.restart()
    ended = await desk.ended(report)
    assert (ended.state, ended.reason) == ("delivered", None) and "> hello" in laptop.puppet.seen_by(you)
