import unicodedata

from device_agent.chats.directory import Directory
from device_agent.chats.tracing import Tracer
from device_agent.control.starts import Plan
from device_agent.model import State, Status
from device_agent.rules.caller import PERSON
from tests.support.agents import refused
from tests.support.waiting import soon


async def found(station, address, caller=PERSON):
    return (await station.agent.parts[Directory].resolve(caller, address)).chat.id


async def titles(station, caller=PERSON, **options):
    return sorted(chat.title for chat in (await station.do.chats(caller, **options)).chats)


async def test_an_address_is_an_id_or_a_whole_title_however_it_is_typed(desk, far):
    chat = far.puppet.add("Café  mail@home").chat
    for address in (
        chat,
        f"{chat}@{far.name.upper()}",
        " café MAIL@home ",
        unicodedata.normalize("NFD", f"Café mail@home@{far.name}"),
    ):
        assert await found(desk, address) == chat
    with refused("not_found", f"Near matches: {chat}@{far.name}"):
        await found(desk, "café mail")
    with refused("not_found", "No device is named 'nowhere'"):
        await found(desk, f"{chat}@nowhere")


async def test_two_chats_of_one_name_are_ambiguous_with_the_candidates(desk, far):
    one, two = desk.puppet.add("api").chat, far.puppet.add("API", folder="/elsewhere/shop").chat
    await soon(lambda: len(desk.agent.parts[Directory].at_hand(PERSON)) == 2)
    with refused("ambiguous", f"{two}@{far.name} .*shop") as caught:
        await found(desk, "api")
    assert one in caught.value.message


async def test_a_chat_beyond_what_a_device_announces_is_still_found(desk, laptop):
    oldest = laptop.puppet.add("oldest").chat
    for number in range(250):
        laptop.puppet.add(f"chat {number}")
    assert await found(desk, "oldest@laptop") == oldest


async def test_the_chats_of_a_device_that_is_off_are_unknown_and_can_be_messaged(desk, laptop):
    you = laptop.puppet.add("you")
    await soon(lambda: desk.agent.parts[Directory].at_hand(PERSON))
    await laptop.stop()
    await desk.restart()
    assert [(chat.title, chat.status) for chat in (await desk.do.chats(PERSON)).chats] == [
        ("you", Status.UNKNOWN)
    ]
    with refused("device_offline"):
        await desk.do.read(PERSON, "you@laptop")
    report = await desk.do.send(PERSON, "you@laptop", "for later")
    assert report.state is State.RELAYED
    await laptop.start()
    await desk.ended(report)
    assert 'on device "desk"' in laptop.puppet.seen_by(you)


async def test_private_chats_private_folders_and_automation_runs_are_invisible(desk, far):
    me = desk.puppet.add("me", folder=None)
    marked, inside = far.puppet.add("marked"), far.puppet.add("inside", folder=f"{far.project}/secret/deep")
    run = far.puppet.add("automation", automation=True)
    await far.do.update(PERSON, "marked", private=True)
    await far.agent.parts[Tracer].add_private(str((far.project / "secret").resolve()))
    await soon(lambda: not desk.agent.parts[Directory].at_hand(me))
    assert await titles(desk, me, archived=True) == []
    for chat in (marked, inside, run):
        for act in (
            desk.do.read(me, chat.chat),
            desk.do.send(me, chat.chat, "hi"),
            desk.do.wait(me, [chat.chat]),
        ):
            with refused("not_found"):
                await act
    assert await titles(desk) == (["inside", "marked", "me"] if far is desk else ["me"])
    with refused("disabled"):
        await far.do.chats(run)
    with refused("person_only"):
        await far.do.update(marked, None, private=False)


async def test_an_archived_chat_can_be_listed_and_unarchived_and_nothing_else(desk):
    me, do = desk.puppet.add("me"), desk.do
    desk.puppet.add("old")
    await do.update(me, "old", archived=True)
    assert (await titles(desk, me), await titles(desk, me, archived=True)) == ([], ["old"])
    for act in (
        do.read(me, "old"),
        do.send(me, "old", "hi"),
        do.wait(me, ["old"]),
        do.stop(me, "old"),
        do.update(me, "old", title="t"),
    ):
        with refused("archived"):
            await act
    assert not (await do.update(me, "old", archived=False)).archived


async def test_with_the_tools_off_no_chat_acts_or_is_reached_but_the_person_still_is_served(desk, far):
    me, you = desk.puppet.add("me"), far.puppet.add("you")
    far.configure("[thread_tools]\nenabled = false\n")
    for act in (
        desk.do.read(me, f"you@{far.name}"),
        desk.do.chats(me, device=far.name),
        far.do.chats(you),
    ):
        with refused("disabled"):
            await act
    assert (await desk.do.send(PERSON, f"you@{far.name}", "hi")).state is State.DELIVERED


async def test_a_broken_config_refuses_calls_until_it_is_mended(desk):
    desk.configure('[thread_tools]\nenabled = "no"\n')
    with refused("bad_config", r"thread_tools\.enabled"):
        await desk.do.chats(PERSON)
    desk.configure("")
    assert await titles(desk) == []


async def test_another_devices_chats_cannot_be_changed(desk, laptop):
    """Promise 5."""
    laptop.puppet.add("you")
    do, plan = desk.do, Plan(text="go", folder=str(desk.project))
    for address in ("you", "you@laptop", "unknown@laptop"):
        for act in (
            do.stop(PERSON, address),
            do.fork(PERSON, address, plan),
            do.update(PERSON, address, title="t"),
        ):
            with refused("local_only"):
                await act
    with refused("local_only"):
        await do.start(PERSON, plan, "laptop")


async def test_calls_from_another_device_are_in_the_log(desk, laptop):
    me = desk.puppet.add("me")
    laptop.puppet.add("you")
    await desk.do.chats(me)
    await desk.do.read(PERSON, "you")
    await desk.do.send(me, "you", "hi")
    assert [(row.name, row.actor) for row in laptop.agent.activity.latest(9)] == [
        ("Chats Listed", "me@desk"),
        ("Chat Activity Read", "person@desk"),
        ("Chats Listed", "me@desk"),  # the look at the chat after the approval
        ("Message Received", "me@desk"),
    ]


async def test_so_are_those_that_are_refused(desk, laptop):
    laptop.puppet.add("old", archived=True)
    with refused("archived"):
        await desk.do.wait(PERSON, ["old@laptop"])
    laptop.configure("broken")
    with refused("bad_config"):
        await desk.do.chats(PERSON, device="laptop")
    assert [row.refusal for row in laptop.agent.activity.latest(9) if row.refusal] == [
        "archived",
        "bad_config",
    ]


async def test_the_largest_read_crosses_to_another_device(desk, laptop):
    you = laptop.puppet.add("you")
    for _ in range(25):
        laptop.puppet.prompt(you, "😀" * 50_000)
        laptop.puppet.finish(you, "😀" * 50_000)
    reading = await desk.do.read(PERSON, "you", 20)
    assert len(reading.turns) == 20 and "characters left out" in reading.turns[0].reply
