"""Lists chats."""

from operator import attrgetter

from device_agent.account.devices import Devices, DeviceView
from device_agent.chats.directory import Directory, Survey
from device_agent.dispatch import wording
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.families import family_order
from device_agent.link.friends import Friends
from device_agent.model import Clock
from device_agent.rules import limits
from device_agent.rules.caller import Caller
from device_agent.rules.labels import named

LOG = "Chats Listed"


@action(Who.ACTOR, log=LOG, about="device", reads=True, console=True)
async def chats(
    caller: Caller,
    directory: Directory,
    *,
    device: str | None = None,
    project: str | None = None,
    archived: bool = False,
    all: bool = False,
) -> Survey:
    """The chats of every device, newest activity first."""
    count = None if all and not caller.chat else limits.LIST_LENGTH
    return await directory.listing(caller, device, project, archived, count)


@tool(chats, "device", "project", "archived")
async def list_chats(call: ToolCall[Survey], devices: Devices, friends: Friends, clock: Clock) -> str:
    """List other chats (status, branch, checkout), devices and friends."""
    found = await call.run()
    nested, now = family_order(found.chats, attrgetter("device", "id", "parent")), clock()
    names = [named(friend.name) for friend in friends.all()]
    return wording.lines(
        f"{LOG}: {len(found.chats)}, newest first. {wording.FROM_OTHERS}" if found.chats else f"{LOG}: none.",
        *(f"{'  ' * depth}- {wording.row(view, now)}" for depth, view in nested),
        f"{found.more} more are not shown. Filter by device or project." if found.more else None,
        *(f"Device {named(one.device)} did not answer: {named(one.reason)}" for one in found.unreachable),
        f"Devices: {', '.join(map(_device, devices.all()))}",
        f"Friends: {', '.join(names)}" if names else None,
    )


def _device(view: DeviceView) -> str:
    state = "this one" if view.is_self else f"{view.presence}{', as last heard' * view.stale}"
    return f"{named(view.name)} ({state})"
