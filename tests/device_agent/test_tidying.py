"""What is kept of chats and devices that are gone."""

from device_agent.chats import registry
from device_agent.control.orchestra import Orchestra
from device_agent.messages.admission import Policy
from device_agent.rules.caller import PERSON

DAY_S = 86400


def kept(station, kind):
    return {key for (key,) in station.agent.database.rows("SELECT key FROM records WHERE kind = ?", kind)}


async def test_facts_are_kept_of_only_so_many_chats_that_are_gone_and_privacy_longest(desk, monkeypatch):
    monkeypatch.setattr(registry, "_GONE_KEPT", 2)
    for id in ("private", "old", "recent", "here"):
        desk.puppet.add(id, id=id)
        await desk.do.update(PERSON, id, pinned=True, private=id == "private")
    for id in ("private", "old", "recent"):
        desk.agent.host.forget(id)
        desk.skipped_s += DAY_S
        desk.agent.tidy()
    assert kept(desk, "chat") == {"private", "recent", "here"}


async def test_a_chat_that_comes_back_after_years_is_still_private(desk):
    chat = desk.puppet.add("secret")
    await desk.do.update(PERSON, "secret", private=True)
    desk.agent.host.forget(chat.chat)
    for _ in range(2):
        desk.agent.tidy()
        desk.skipped_s += 1000 * DAY_S
    desk.puppet.change(chat)
    assert desk.agent.registry.require(chat.chat).private


async def test_a_policy_goes_with_a_revocation_but_not_with_this_devices_leave(desk, laptop, new_station):
    phone = await new_station("phone")
    await phone.join(desk)
    for other in (laptop, phone):
        desk.agent.admission.policies[other.id] = Policy("refuse")
    await desk.agent.account.revoke(phone.id)
    desk.agent.tidy()
    await desk.agent.account.leave(force=False)
    desk.agent.tidy()
    assert kept(desk, "policy") == {laptop.id}


async def test_a_proposal_outlasts_its_chat_by_no_more_than_30_days(desk):
    gone, here = desk.puppet.add("gone"), desk.puppet.add("here")
    for chat in (gone, here):
        await desk.do.propose(chat, "the brief")
    desk.agent.host.forget(gone.chat)
    for days, left in ((29, ["gone", "here"]), (31, ["here"])):
        desk.skipped_s = days * DAY_S
        desk.agent.tidy()
        assert sorted(proposal.chat for proposal in desk.agent.parts[Orchestra].proposals()) == left
