"""What is kept of past mail and turns stays bounded, and a chat's share of it can be found."""

from device_agent.rules.caller import PERSON
from device_agent.store import transcripts


async def test_the_turns_of_all_chats_together_are_bounded(desk, monkeypatch):
    monkeypatch.setattr(transcripts, "_KEPT_ROWS", 2)
    kept = desk.agent.host.transcripts
    for chat in "abc":
        kept.begin(chat, "hello")
    desk.agent.tidy()
    assert [len(kept.read(chat, 5).turns) for chat in "abc"] == [0, 1, 1]


async def test_the_last_mail_of_a_revoked_device_is_not_kept_for_good(desk, laptop):
    you = desk.puppet.add("you")
    report = await laptop.ended(await laptop.do.send(PERSON, "you@desk", "hello"))
    desk.puppet.finish(you)
    desk.skipped_s = 8 * 86400
    desk.agent.tidy()
    assert desk.agent.inbox.get(laptop.id, report.id)  # its sender may yet ask for the receipt
    desk.agent.transfer.part_with(laptop.id)
    desk.agent.tidy()
    assert not desk.agent.inbox.get(laptop.id, report.id)


async def test_a_chats_mail_and_activity_are_found_among_those_of_others(desk, laptop):
    me, you, other = desk.puppet.add("me"), laptop.puppet.add("you"), laptop.puppet.add("other")
    for caller, to, text in ((me, you, "1"), (PERSON, other, "2"), (PERSON, you, "3"), (PERSON, me, "4")):
        await desk.do.send(caller, to.chat, text)
    outbox = desk.agent.outbox
    assert [one.mail.text for one in outbox.latest_to(9, laptop.id, you.chat)] == ["1", "3"]
    assert [one.mail.text for one in outbox.latest(9, me.chat)] == ["1"]
    assert [row.actor for row in desk.agent.activity.latest(9, me.chat)] == ["me", "person"]
    assert [row.actor for row in desk.agent.activity.latest(1, me.chat)] == ["person"]
