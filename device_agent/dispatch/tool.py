"""How an action is offered to models. A tool's function runs the action, and puts its result into words.

Its docstring is the description. Its keyword-only parameters are arguments that the action does not have.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from device_agent.dispatch.action import Action, Field, fields_of, needs_of, record_of
from device_agent.dispatch.dispatcher import Dispatcher
from device_agent.errors import PeerhailError
from device_agent.rules.caller import Caller
from device_agent.waiting.pickup import Pickup, PickupTurn


class Setting(Struct):
    """Where a call comes from, and what its result tells the chat's pipe."""

    caller: Caller
    pickup: Pickup | None  # an `--as` chat's
    request: object  # its id
    elapsed_s: float  # under an earlier agent
    turn: PickupTurn | None = None
    holds_mail: bool = False


class ToolCall[Result](Struct, frozen=True):
    dispatcher: Dispatcher
    action: Action[Result]
    arguments: dict[str, Any]  # the action's
    setting: Setting

    async def run(self, **changes: object) -> Result:
        return await self.dispatcher.perform(self.action, self.setting.caller, self.arguments | changes)


def _field(record: type[Struct], name: str) -> msgspec.structs.FieldInfo:
    return next(one for one in msgspec.structs.fields(record) if one.name == name)


class Tool:
    def __init__(
        self,
        words: Callable[..., Awaitable[str]],
        action: Action[Any],
        takes: tuple[str, ...],
        destructive: bool,
    ) -> None:
        self._words = words
        self._needs = needs_of(words)[1:]
        # By the model's name for it: the record that holds the argument, if any, and its name in the action.
        self._places: dict[str, tuple[str, str]] = {}
        for argument in takes:
            path, _, alias = argument.partition(" as ")
            record, _, name = path.rpartition(".")
            self._places[alias or name] = record, name
        self.name = words.__name__.removesuffix("_tool")  # for a tool that has its action's name
        self.description = " ".join((inspect.getdoc(words) or "").split())
        self.action = action
        self.destructive = destructive

    @cached_property
    def _records(self) -> dict[str, type[Struct]]:
        request = self.action.request
        return {record: _field(request, record).type for record, _ in self._places.values() if record}

    @cached_property
    def request(self) -> type[Struct]:
        fields: list[Field] = []
        for alias, (record, name) in self._places.items():
            field = _field(self._records.get(record, self.action.request), name)
            fields.append((alias, field.type, field.default))
        return record_of(fields + fields_of(self._words))

    async def run(self, dispatcher: Dispatcher, setting: Setting, given: Mapping[str, Any]) -> str:
        # Models write null for what they leave out, and "5" for 5.
        given = {name: value for name, value in given.items() if value is not None}
        try:
            own = msgspec.structs.asdict(msgspec.convert(given, self.request, strict=False))
        except msgspec.ValidationError as error:
            names = ", ".join(self.request.__struct_fields__)
            raise PeerhailError("usage", f"Bad arguments: {error}. This tool takes: {names}.") from None
        values: dict[str, dict[str, Any]] = {record: {} for record in ("", *self._records)}
        for alias, (record, name) in self._places.items():
            values[record][name] = own.pop(alias)
        arguments = values[""] | {name: kind(**values[name]) for name, kind in self._records.items()}
        call = ToolCall(dispatcher, self.action, arguments, setting)
        return await self._words(call, *(dispatcher.parts[need] for need in self._needs), **own)


TOOLS: dict[str, Tool] = {}


def tool(
    action: Action[Any], *takes: str, destructive: bool = False
) -> Callable[[Callable[..., Awaitable[str]]], None]:
    """`takes` are those of its arguments that a model may give: "turns", "plan.title", "address as chat"."""

    def declare(words: Callable[..., Awaitable[str]]) -> None:
        declared = Tool(words, action, takes, destructive)
        TOOLS[declared.name] = declared

    return declare
