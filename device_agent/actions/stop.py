"""Stops the turn of a chat on this device."""

import asyncio

from device_agent.actions.targets import Targets
from device_agent.approvals.approvals import Approvals
from device_agent.chats.local import check_in_use
from device_agent.chats.registry import LocalChat, Registry
from device_agent.control.orchestra import role_agents
from device_agent.dispatch import wording
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.errors import PeerhailError
from device_agent.model import Ability, ChatView, Value, new_id
from device_agent.rules import limits
from device_agent.rules.activity import Step
from device_agent.rules.caller import Caller
from device_agent.rules.limits import Tally, Usage

LOG = "Chat Stopped"


class Stopped(Value, frozen=True):
    chat: ChatView
    stopped: bool  # False when nothing was running


@action(Who.ACTOR, log=LOG, about="address", writes=True, slow=True, console=True)
async def stop(
    caller: Caller,
    step: Step,
    targets: Targets,
    registry: Registry,
    usage: Usage,
    approvals: Approvals,
    *,
    address: str,
) -> Stopped:
    """Ends the running turn of a chat on this device."""
    target = await targets.here(caller, address, step, "stop its chat")
    if target.chat.id == caller.chat:
        raise PeerhailError("self", "A chat cannot stop itself. End the turn instead.")

    def checked() -> tuple[LocalChat, list[Tally]]:
        chat = registry.require(target.chat.id, caller.viewer)
        check_in_use(chat)
        if Ability.STOP not in chat.live.can and not chat.live.is_closed:
            raise PeerhailError(
                "unsupported", f"A {chat.live.harness} chat like this one cannot be stopped from outside."
            )
        tallies = [registry.tally(limits.STOPS, caller.chat)] if caller.chat else []
        usage.check(*tallies)
        return chat, tallies

    checked()
    await approvals.require(caller, "stop", str(target), "")
    chat, tallies = checked()
    usage.count(act := new_id(), *tallies)
    running = [one for one in (chat, *role_agents(registry, chat.id)) if not one.live.is_closed]
    stopped = False
    try:
        stopped = any(await asyncio.gather(*(registry.harness(one).stop(one.live) for one in running)))
    finally:
        if caller.chat and not stopped:
            usage.refund(act, caller.chat)
    step.detail = None if stopped else "nothing was running"
    return Stopped(targets.directory.as_known(caller, target), stopped)


@tool(stop, "address as chat", destructive=True)
async def stop_chat(call: ToolCall[Stopped]) -> str:
    """Stop a chat's turn and its commands."""
    result = await call.run()
    return f"{LOG}: {wording.chat(result.chat)} {'was stopped' if result.stopped else 'had nothing running'}."
