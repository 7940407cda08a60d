"""Renames, pins, archives or hides a chat on this device."""

from device_agent.actions.targets import Targets
from device_agent.approvals.approvals import Approvals
from device_agent.chats.local import check_in_use
from device_agent.chats.registry import LocalChat, Registry
from device_agent.dispatch import wording
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.errors import PeerhailError
from device_agent.model import Ability, ChatView
from device_agent.rules import limits
from device_agent.rules.activity import Step
from device_agent.rules.caller import Caller, Viewer

LOG = "Chat Updated"


@action(Who.ACTOR, log=LOG, about="address", writes=True, slow=True, key="chat", console=True)
async def update(
    caller: Caller,
    step: Step,
    targets: Targets,
    registry: Registry,
    approvals: Approvals,
    *,
    address: str | None = None,
    title: str | None = None,
    pinned: bool | None = None,
    archived: bool | None = None,
    private: bool | None = None,
) -> ChatView:
    """Changes a chat on this device. What is left out stays as it is."""
    target = await targets.here(caller, address, step, "change its chat")
    given = {"title": title, "pinned": pinned, "archived": archived, "private": private}
    facts: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    if not facts:
        raise PeerhailError("usage", "Say what to change: the title, the pin or the archive.")
    if title is not None:
        limits.checked_text(title, "title", limits.TITLE_LENGTH)
    if private is not None and caller.chat:
        raise PeerhailError("person_only", "Only the person can mark a chat private, or lift that.")

    def checked() -> LocalChat:
        itself = target.chat.id == caller.chat  # a private chat is hidden from others only
        chat = registry.require(target.chat.id, Viewer.PERSON if itself else caller.viewer)
        if archived is not False and (title, pinned) != (None, None):
            check_in_use(chat)
        return chat

    checked()
    text = ", ".join(f"{name}: {value}" for name, value in facts.items())
    await approvals.require(caller, "update", str(target), text)
    chat = checked()
    # What the harness can keep itself goes there, so that it shows there too.
    its_title = title if Ability.RENAME in chat.live.can else None
    its_archived = archived if Ability.ARCHIVE in chat.live.can else None
    if its_title is not None or its_archived is not None:
        await registry.harness(chat).update(chat.live, title=its_title, archived=its_archived)
    if its_title is not None:
        facts["title"] = None
    if its_archived is not None:
        facts["archived"] = False
    registry.note(chat.id, **facts)
    if private is False:
        await registry.lift_privacy(chat)
    return targets.directory.as_known(caller, target)


@tool(update, "address as chat", "title", "pinned", "archived", destructive=True)
async def update_chat(call: ToolCall[ChatView]) -> str:
    """Rename, pin or archive a chat (default: this one)."""
    view = await call.run()
    return f"{LOG}: {wording.chat(view)}{', pinned' * view.pinned}{', archived' * view.archived}."
