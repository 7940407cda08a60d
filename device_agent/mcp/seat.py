"""Which chat sits at the other end of a pipe."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from device_agent.chats.registry import LocalChat, Registry
from device_agent.control.adapters import Adapters
from device_agent.control.identity import Stranger
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Line
from device_agent.harnesses.script import Arrival
from device_agent.messages.handover import Handover
from device_agent.model import Access, Level
from device_agent.parts import Part
from device_agent.rules.caller import Caller
from device_agent.waiting.pickup import Pickup, PickupTurn


class _Greeting(Struct, frozen=True):
    """What the pipe says of itself. Without a name, none of it counts."""

    name: str
    access: Level | None = None
    skips_prompts: bool = False
    folder: str | None = None
    instance: str | None = None
    turn: PickupTurn = PickupTurn()


class Seat(Part):
    _adapters: Adapters
    _registry: Registry
    _handover: Handover
    _line: Line
    _params: Mapping[str, Any]

    def __post_init__(self) -> None:
        self.named = self._params.get("name") is not None
        self.pickup: Pickup | None = None  # an `--as` chat's

    async def open(self) -> None:
        """A name that cannot be had yet is tried again at each call, where the refusal has a reader."""
        with suppress(PeerhailError):
            await self._attach()

    async def _attach(self) -> None:
        if self.pickup or not self.named:
            return
        try:
            greeting = msgspec.convert(self._params, _Greeting)
        except msgspec.ValidationError as error:
            raise PeerhailError(
                "usage", f"Bad options for `peerhail mcp`: {error}. The levels are {', '.join(Level)}."
            ) from None
        arrival = Arrival(
            name=greeting.name.strip(),
            access=Access(greeting.access or Level.FULL, greeting.skips_prompts),
            folder=greeting.folder,
            answers=True,
            instance=greeting.instance,
            last_taken=greeting.turn.messages,
            last_texts=greeting.turn.texts,
            in_turn=bool(greeting.turn.senders),
        )
        declared = greeting.access is not None or greeting.skips_prompts
        listener = await self._adapters.attach(self._line, arrival, declared=declared)
        self.pickup = Pickup(self._adapters.scripts, self._handover, listener, greeting.turn)

    async def caller(self, meta: Mapping[str, Any]) -> Caller:
        """Always a chat. A model is at the other end, so this is never the person."""
        await self._attach()
        with suppress(Stranger):
            if (caller := await self._adapters.identify(self._line.origin, meta)).chat:
                return caller
        raise PeerhailError(
            "unsupported",
            "This MCP client is no chat that peerhail knows. The person can run "
            "`peerhail connect HARNESS`, or start this server as `peerhail mcp --as NAME`.",
        )

    async def chat(self) -> LocalChat | None:
        """Outside a call, where that can be told: some harnesses name their chat only in each call."""
        with suppress(PeerhailError):
            return self._registry.get((await self.caller({})).chat or "")
        return None
