"""How a function becomes a tool. Its docstring is the description, and its parameters are the arguments.

Every character here is added to every chat's context, so the schemas hold types and nothing else.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
import msgspec.inspect as kinds
from msgspec import Struct

from device_agent.agent import Agent
from device_agent.api.methods import parameters
from device_agent.errors import PeerhailError
from device_agent.mcp import marks
from device_agent.rules.activity import Act
from device_agent.rules.caller import Caller
from device_agent.waiting.pickup import Mailbox

_PLAIN = {
    kinds.StrType: "string",
    kinds.BoolType: "boolean",
    kinds.IntType: "integer",
    kinds.FloatType: "number",
}


class Call(Struct, frozen=True):
    agent: Agent
    caller: Caller
    mailbox: Mailbox | None
    request: object  # its id
    elapsed_s: float  # under an earlier agent
    marks: dict[str, object] = {}  # for the pipe, in the result


def _schema(kind: kinds.Type) -> dict[str, Any]:
    match kind:
        case kinds.UnionType(types=(inner, kinds.NoneType())):
            return _schema(inner)
        case kinds.EnumType(cls=choices):
            return {"type": "string", "enum": [choice.value for choice in choices]}
        case kinds.ListType(item_type=item) | kinds.VarTupleType(item_type=item):
            return {"type": "array", "items": _schema(item)}
        case kinds.StructType(fields=fields):
            required = [field.name for field in fields if field.required]
            properties = {field.name: _schema(field.type) for field in fields}
            return {
                "type": "object",
                "properties": properties,
                **({"required": required} if required else {}),
            }
    return {"type": _PLAIN[type(kind)]}


class Tool:
    def __init__(
        self, function: Callable[..., Awaitable[str]], act: Act, destructive: bool, writes: bool
    ) -> None:
        self._function = function
        self._arguments = parameters(function)
        self.act = act
        self.writes = writes
        name = function.__name__
        reads = name in marks.READING_TOOLS
        self.definition: dict[str, Any] = {
            "name": name,
            "description": " ".join((inspect.getdoc(function) or "").split()),
            "inputSchema": _schema(kinds.type_info(self._arguments)),
            "annotations": {"readOnlyHint": reads, **({} if reads else {"destructiveHint": destructive})},
            "_meta": {"anthropic/alwaysLoad": True},
        }

    async def run(self, call: Call, arguments: Mapping[str, Any]) -> str:
        # Models write null for what they leave out, and "5" for 5.
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            checked = msgspec.convert(given, self._arguments, strict=False)
        except msgspec.ValidationError as error:
            names = ", ".join(self._arguments.__struct_fields__)
            raise PeerhailError("usage", f"Bad arguments: {error}. This tool takes: {names}.") from None
        return await self._function(call, **msgspec.structs.asdict(checked))


TOOLS: dict[str, Tool] = {}


def tool[Function: Callable[..., Awaitable[str]]](
    act: Act, *, destructive: bool = False, writes: bool = False
) -> Callable[[Function], Function]:
    """One that `writes` answers only once its writes are on disk. Sending sees to that itself."""

    def register(function: Function) -> Function:
        TOOLS[function.__name__] = Tool(function, act, destructive, writes)
        return function

    return register
