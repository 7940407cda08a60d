"""Reads a chat."""

from device_agent.chats.directory import Directory
from device_agent.dispatch import wording
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.errors import PeerhailError
from device_agent.model import Clock, Reading
from device_agent.rules.activity import Step
from device_agent.rules.caller import Caller
from device_agent.rules.labels import named, quoted

LOG = "Chat Activity Read"


@action(Who.ACTOR, log=LOG, about="address", reads=True)
async def read(caller: Caller, step: Step, directory: Directory, *, address: str, turns: int = 3) -> Reading:
    """A chat's latest turns, and the files that it touched."""
    target = step.aim(await directory.resolve(caller, address))
    if target.local and target.chat.id == caller.chat:
        raise PeerhailError("self", "A chat cannot read itself.")
    return await directory.read(caller, target, turns)


@tool(read, "address as chat", "turns")
async def read_chat(call: ToolCall[Reading], clock: Clock) -> str:
    """Read a chat's latest turns and files touched, without waking it."""
    found = await call.run()
    turns = [
        f"Prompt:\n{quoted(turn.prompt)}\n" + (f"Reply:\n{quoted(turn.reply)}" if turn.reply else "No reply.")
        for turn in found.turns
    ]
    return wording.lines(
        f"{LOG}: {wording.row(found.chat, clock())}",
        wording.FROM_OTHERS,
        *(turns or ["It has no turns to show."]),
        f"Files touched: {', '.join(map(named, found.files))}" if found.files else None,
    )
