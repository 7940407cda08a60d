"""Finds the chat that an action is aimed at, and notes it in the action's row of the log."""

from collections.abc import Sequence

from device_agent.chats.directory import Directory
from device_agent.chats.local import LocalChats
from device_agent.chats.registry import LocalChat, Registry
from device_agent.errors import PeerhailError
from device_agent.model import HERE, ChatView
from device_agent.parts import Part
from device_agent.rules import limits
from device_agent.rules.activity import Step
from device_agent.rules.caller import Caller, Target
from device_agent.waiting.follows import Follows


def local_only(what: str) -> PeerhailError:
    return PeerhailError(
        "local_only",
        f"Another device can be read and messaged, and nothing else. To {what}, "
        "run the command on that device.",
    )


class Targets(Part):
    directory: Directory
    local: LocalChats
    registry: Registry
    follows: Follows

    async def several(self, caller: Caller, addresses: Sequence[str], step: Step) -> list[Target]:
        if len(addresses) > limits.CHATS_IN_A_WAIT:
            raise PeerhailError("too_long", f"One wait covers at most {limits.CHATS_IN_A_WAIT} chats.")
        found = [await self._resolve(caller, address, step) for address in addresses]
        targets = list({target.key: target for target in found}.values())
        step.target = ", ".join(map(str, targets)) or None
        return targets

    async def here(self, caller: Caller, address: str | None, step: Step, what: str) -> Target:
        """With no address, the caller itself. `what` cannot be done to another device."""
        if address is None:
            if not caller.chat:
                raise PeerhailError("usage", "Name a chat.")
            return self._own(caller.chat, step)
        names_another_device = self.directory.split(address)[1]
        if names_another_device or not (target := await self._resolve(caller, address, step)).local:
            raise local_only(what)
        return target

    async def started(self, caller: Caller, chat: LocalChat, step: Step) -> ChatView:
        """A chat that started another is told when that one's work ends."""
        await self.local.refresh(chat.id)
        target = self._own(chat.id, step)
        if caller.chat:
            self.follows.for_work(caller.chat, target)
        return target.chat

    async def _resolve(self, caller: Caller, address: str, step: Step) -> Target:
        return step.aim(await self.directory.resolve(caller, address))

    def _own(self, id: str, step: Step) -> Target:
        return step.aim(Target(HERE, self.local.view(self.registry.require(id))))
