"""Stopping and updating this device's chats."""

import asyncio

from msgspec.structs import asdict

from device_agent.approvals.approvals import Approvals
from device_agent.chats.local import check_in_use
from device_agent.chats.registry import LocalChat, Registry
from device_agent.errors import PeerhailError
from device_agent.model import Ability, Status, Value, new_id
from device_agent.rules import limits
from device_agent.rules.caller import Caller, Target, Viewer
from device_agent.rules.limits import Tally, Usage


class Update(Value, frozen=True, kw_only=True):
    title: str | None = None
    pinned: bool | None = None
    archived: bool | None = None
    private: bool | None = None


def role_agents(registry: Registry, orchestrator: str) -> list[LocalChat]:
    """Those that are at work."""
    return [
        chat
        for chat in registry.all()
        if chat.facts.role and chat.facts.parent == orchestrator and chat.live.status.at_work
    ]


class Changes:
    def __init__(self, registry: Registry, usage: Usage, approvals: Approvals) -> None:
        self._registry = registry
        self._usage = usage
        self._approvals = approvals

    async def stop(self, caller: Caller, target: Target) -> bool:
        """False when nothing was running."""
        if target.chat.id == caller.chat:
            raise PeerhailError("self", "A chat cannot stop itself. End the turn instead.")
        self._stoppable(caller, target)
        await self._approvals.require(caller, "stop", str(target), "")
        chat, tallies = self._stoppable(caller, target)
        self._usage.count(act := new_id(), *tallies)
        stopped = False
        try:
            stopped = any(
                await asyncio.gather(*map(self._stop, [chat, *role_agents(self._registry, chat.id)]))
            )
        finally:
            if caller.chat and not stopped:
                self._usage.refund(act, caller.chat)
        return stopped

    def _stoppable(self, caller: Caller, target: Target) -> tuple[LocalChat, list[Tally]]:
        chat = self._registry.require(target.chat.id, caller.viewer)
        check_in_use(chat)
        if Ability.STOP not in chat.live.can and chat.live.status is not Status.CLOSED:
            raise PeerhailError(
                "unsupported", f"A {chat.live.harness} chat like this one cannot be stopped from outside."
            )
        tallies = []
        if caller.chat:
            tallies.append(
                Tally(limits.STOPS, caller.chat, "", self._registry.require(caller.chat).live.shows_turns)
            )
        self._usage.check(*tallies)
        return chat, tallies

    async def _stop(self, chat: LocalChat) -> bool:
        return chat.live.status is not Status.CLOSED and await self._registry.harness(chat).stop(chat.live)

    async def update(self, caller: Caller, target: Target, update: Update) -> None:
        wanted = {name: value for name, value in asdict(update).items() if value is not None}
        if not wanted:
            raise PeerhailError("usage", "Say what to change: the title, the pin or the archive.")
        if update.title is not None:
            limits.checked_text(update.title, "title", limits.TITLE_LENGTH)
        if update.private is not None and caller.chat:
            raise PeerhailError("person_only", "Only the person can mark a chat private, or lift that.")
        self._updatable(caller, target, update)
        text = ", ".join(f"{name}: {value}" for name, value in wanted.items())
        await self._approvals.require(caller, "update", str(target), text)
        chat = self._updatable(caller, target, update)
        # What the harness can keep itself goes there, so that it shows there too.
        title = wanted.pop("title", None) if Ability.RENAME in chat.live.can else None
        archived = wanted.pop("archived", None) if Ability.ARCHIVE in chat.live.can else None
        if title is not None or archived is not None:
            await self._registry.harness(chat).update(chat.live, title=title, archived=archived)
            wanted |= ({"title": None} if title else {}) | ({} if archived is None else {"archived": False})
        self._registry.note(chat.id, **wanted)
        if update.private is False:
            await self._registry.lift_privacy(chat)

    def _updatable(self, caller: Caller, target: Target, update: Update) -> LocalChat:
        itself = target.chat.id == caller.chat  # a private chat is hidden from others only
        chat = self._registry.require(target.chat.id, Viewer.PERSON if itself else caller.viewer)
        if update.archived is not False and (update.title, update.pinned) != (None, None):
            check_in_use(chat)
        return chat
