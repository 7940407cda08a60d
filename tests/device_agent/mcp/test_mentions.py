import asyncio

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import ResourceListChangedNotification

from tests.support.waiting import PATIENCE_S, soon


async def menu(chat):
    return {one.name: one.uri for one in (await chat.client.list_resources()).resources}


async def read(chat, uri):
    return (await chat.client.read_resource(uri)).contents[0].text


async def test_the_menu_holds_devices_and_the_eight_latest_other_chats(desk, connect, mode):
    chats = [desk.puppet.add(f"Fix café #{number}") for number in range(10)]
    desk.agent.registry.note(desk.puppet.add("secret").chat, private=True)
    async with connect(desk.puppet.add("me"), mode=mode) as chat:
        shown = await menu(chat)
        assert list(shown) == [*(f"Fix café #{number}" for number in range(9, 1, -1)), "desk"]
        assert shown["Fix café #9"].startswith("peerhail://chat/fix-cafe-9/")
        assert f'"{chats[9].chat}@desk"' in await read(chat, shown["Fix café #9"])
        assert "list_chats" in await read(chat, shown["desk"])


async def test_other_devices_their_chats_and_friends_are_in_it(
    desk, laptop, new_station, shared_broker, connect
):
    friend = await new_station("sam")
    await friend.sign_up(shared_broker)
    await desk.befriend(friend)
    far = laptop.puppet.add("far away")
    await soon(lambda: desk.agent.peer_cache.all(laptop.id))
    async with connect(desk.puppet.add("me")) as chat:
        shown = await menu(chat)
        assert list(shown) == ["far away", "desk", "laptop", "sam"]
        assert f'"{far.chat}@laptop"' in await read(chat, shown["far away"])
        assert "send_task" in await read(chat, shown["sam"])
        assert 'Devices: "desk" (this one), "laptop" (online)\nFriends: "sam"' in await chat.call(
            "list_chats"
        )
        assert (await chat.call("send_task", friend="sam", text="review this")).startswith("Task Sent: ")
        assert "(local_only)" in await chat.refused("stop_chat", chat="far away")
        assert "(local_only)" in await chat.refused("start_chat", text="go", device="laptop")


async def test_chats_with_one_id_on_two_devices_are_told_apart(desk, laptop, connect):
    desk.puppet.add("here", id="copied")
    laptop.puppet.add("there", id="copied")
    await soon(lambda: desk.agent.peer_cache.all(laptop.id))
    async with connect(desk.puppet.add("me")) as chat:
        shown = await menu(chat)
        assert '"copied@desk"' in await read(chat, shown["here"])
        assert '"copied@laptop"' in await read(chat, shown["there"])


async def test_a_picked_chat_is_found_after_a_rename_but_not_once_it_is_private(desk, connect):
    other = desk.puppet.add("before")
    async with connect(desk.puppet.add("me")) as chat:
        uri = (await menu(chat))["before"]
        desk.puppet.change(other, title="after")
        assert '"after"' in await read(chat, uri)
        desk.agent.registry.note(other.chat, private=True)
        with pytest.raises(MCPError, match="not_found"):
            await read(chat, uri)


async def test_a_client_with_a_handshake_is_told_of_a_new_chat(desk, connect):
    told = []

    async def note(message):
        told.append(message)

    async with connect(desk.puppet.add("me"), mode="legacy", message_handler=note) as chat:
        assert list(await menu(chat)) == ["desk"]
        desk.puppet.add("new")
        assert isinstance((await soon(lambda: told))[0], ResourceListChangedNotification)
        assert "new" in await menu(chat)


async def test_a_stateless_client_that_listens_is_told_of_a_new_chat(desk, connect):
    async with (
        connect(desk.puppet.add("me")) as chat,
        chat.client.listen(resources_list_changed=True) as events,
    ):
        desk.puppet.add("new")
        await asyncio.wait_for(anext(aiter(events)), PATIENCE_S)
        assert "new" in await menu(chat)
