"""Opens the console, and gives it the views that no command prints."""

from itertools import islice

from device_agent.actions.read import read
from device_agent.chats.directory import Directory
from device_agent.chats.local import LocalChats
from device_agent.chats.peer_cache import KEPT
from device_agent.chats.registry import Registry
from device_agent.console import prompts
from device_agent.console.passages import SHOWN, Passages, attribute
from device_agent.console.server import Console
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.dispatcher import Dispatcher
from device_agent.harnesses import script
from device_agent.link.membership import Membership
from device_agent.rules.activity import Activity
from device_agent.rules.caller import PERSON, Viewer


@action(Who.PERSON, key="url")
async def console(console: Console, *, one_use: bool = False) -> str:
    """The address of the local web page. It holds the page's key, which with `one_use` works once."""
    return console.door.url(one_use=one_use)


@action(Who.PERSON, console=True, client=False)
async def recent_chats(
    directory: Directory,
    registry: Registry,
    local: LocalChats,
    membership: Membership,
    *,
    archived: bool = False,
) -> dict[str, object]:
    """Every device's recent chats, and this one's pinned ones however old. No other device is asked."""
    chats = {chat.address: chat for chat in directory.at_hand(PERSON)}
    recent, total = registry.recent(Viewer.PERSON, archived=archived)
    older = [chat for chat in registry.pinned() if archived or not chat.archived]
    if archived:
        older += islice((chat for chat in recent if chat.archived), KEPT)
    chats |= {view.address: view for view in map(local.view, older)}
    own = membership.name
    return {"chats": list(chats.values()), "more": total - sum(chat.device == own for chat in chats.values())}


@action(Who.PERSON, console=True, client=False)
async def conversation(
    dispatcher: Dispatcher,
    directory: Directory,
    passages: Passages,
    *,
    chat: str,
    device: str,
    turns: int = 10,
) -> dict[str, object]:
    """A read, with each prompt split into its messages."""
    reading = await dispatcher.perform(read, PERSON, {"address": f"{chat}@{device}", "turns": turns})
    if reading.chat.harness == script.NAME:
        split = attribute(reading.turns, passages.of(chat, directory.device(device)))
    else:
        split = [prompts.split(turn.prompt) for turn in reading.turns]
    shown = [{"parts": parts, "reply": turn.reply} for parts, turn in zip(split, reading.turns, strict=True)]
    return {"turns": shown, "files": reading.files}


@action(Who.PERSON, console=True, client=False)
async def traffic(
    directory: Directory, passages: Passages, activity: Activity, *, chat: str, device: str
) -> dict[str, object]:
    """What this device knows of a chat's messages and activity. No other device is asked."""
    return {"messages": passages.of(chat, directory.device(device)), "activity": activity.latest(SHOWN, chat)}
