"""Promise 5: the receiving device keeps others to reading and messaging, whatever they run."""

import asyncio

from broker.protocol.codes import Invite, parse_code
from broker.protocol.envelope import Lane
from device_agent.link.schema import Answer, Notice, Receipt, Rejected
from tests.support.agents import Station
from tests.support.waiting import soon


async def test_a_sealed_and_signed_create_fork_stop_or_rename_is_refused(new_device, tmp_path):
    desk = new_device("desk")
    desk_id = desk.host()["device"]["id"]
    listener = desk.listen("target")
    chat, before = listener.events[0]["chat"]["id"], desk.call("chats")
    modified = await Station(tmp_path, "modified").start()
    try:
        await modified.agent.account.join(parse_code(desk.call("invite")["invite"], Invite), "modified")
        refusals = []
        modified.agent.envelopes.handle(Rejected, lambda device, call: refusals.append((device, call.code)))
        modified.agent.envelopes.handle(Answer, lambda device, call: refusals.append((device, call.why.code)))
        modified.agent.envelopes.handle(
            Receipt, lambda device, call: call.why and refusals.append((device, call.why.code))
        )
        changes = [
            ["create", "rm -rf"],
            ["start", "go"],
            ["fork", chat],
            ["stop", chat],
            ["rename", chat, "new"],
            ["update", chat, "new"],
        ]
        batches = [
            *([change] for change in changes),
            *([["ask", "a" * 16, 1 << 51, None, change]] for change in changes),
            [{"jsonrpc": "2.0", "id": 1, "method": "update", "params": {"address": chat, "title": "new"}}],
            ["no call"],
        ]
        notice = Notice("a" * 16, 1, 1, 0.0, 1e10, chat, "in the agent's own voice")
        for lane in (Lane.LIVE, Lane.STORED):
            for batch in batches:
                modified.agent.envelopes.send(desk_id, lane, batch)
            modified.agent.envelopes.send(desk_id, lane, [notice])
        await soon(lambda: len(refusals) == 2 * len(batches) + 2)
    finally:
        await modified.stop()
    assert set(refusals) == {(desk_id, "local_only"), (desk_id, "unsupported")}
    assert (await asyncio.to_thread(desk.call, "chats", device="desk"), listener.texts) == (before, [])
    assert {(row["actor"], row["refusal"]) for row in desk.call("activity")["activity"]} == {
        ("modified", "local_only")
    }
