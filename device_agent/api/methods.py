"""How a function becomes a method of the local API.

Its keyword parameters are the method's, checked by type.
"""

import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from enum import Enum, auto
from functools import cached_property
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from device_agent.agent import Agent
from device_agent.control.identity import Stranger
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Line
from device_agent.model import Level
from device_agent.rules.caller import PERSON, UNKNOWN, Caller

log = logging.getLogger(__name__)


class Who(Enum):
    ANYONE = auto()  # the caller is not identified
    IDENTIFIED = auto()  # the person or a chat
    ACTOR = auto()  # the person, or a chat that may act; the coordinator checks its own methods
    SETTER = auto()  # also a chat with full access and a stranger, either of which may be asked to set up
    PERSON = auto()


class Call(Struct, frozen=True):
    agent: Agent
    caller: Caller
    line: Line | None  # None from the console

    @property
    def connection(self) -> Line:
        if not self.line:
            raise PeerhailError("usage", "That method needs a connection to the agent's socket.")
        return self.line


def parameters(function: Callable[..., object]) -> type[Struct]:
    """Those after the first, as a record to check arguments against."""
    hints = get_type_hints(function, include_extras=True)
    fields = [
        (name, hints[name], msgspec.NODEFAULT if one.default is one.empty else one.default)
        for name, one in list(inspect.signature(function).parameters.items())[1:]
    ]
    return msgspec.defstruct("params", fields, kw_only=True, forbid_unknown_fields=True)


class Method:
    def __init__(self, function: Callable[..., Awaitable[object]], who: Who, writes: bool) -> None:
        self.function = function
        self.who = who
        self.writes = writes

    @cached_property
    def params(self) -> type[Struct]:
        return parameters(self.function)


METHODS: dict[str, Method] = {}


def method[Function: Callable[..., Awaitable[object]]](
    who: Who, *, writes: bool = False
) -> Callable[[Function], Function]:
    """One that `writes` answers only once its writes are on disk."""

    def register(function: Function) -> Function:
        METHODS[function.__name__] = Method(function, who, writes)
        return function

    return register


def explained(agent: Agent, error: Exception) -> PeerhailError:
    """What a surface shows for any failure. One that nobody foresaw goes to the log."""
    if isinstance(error, PeerhailError):
        return error
    log.error("a call failed", exc_info=error)
    return PeerhailError("internal", f"The agent failed unexpectedly. {agent.home.log} has the details.")


def person_only(what: str = "do that") -> PeerhailError:
    return PeerhailError(
        "person_only", f"Only the person can {what}, and this runs inside a chat. Use a terminal of your own."
    )


async def _admitted(agent: Agent, line: Line, who: Who) -> Caller:
    if who is Who.ANYONE:
        return UNKNOWN
    try:
        caller = await agent.adapters.identify(line.origin)
    except Stranger:
        if who is Who.SETTER:
            return UNKNOWN
        raise
    if caller.chat and who in (Who.ACTOR, Who.SETTER):
        agent.coordinator.check_may_act(caller)
    if caller.chat and who is Who.PERSON:
        raise person_only()
    if caller.chat and who is Who.SETTER:
        author = await agent.sending.author(caller.chat)
        if author.access.level is not Level.FULL:
            raise person_only()
    return caller


async def invoke(agent: Agent, line: Line | None, name: str, params: Mapping[str, Any]) -> object:
    """With no line, the caller has been shown to be the person in some other way."""
    if not (found := METHODS.get(name)):
        raise PeerhailError(
            "usage", f"The agent has no method {name!r}. After an upgrade, run `peerhail down` and `up`."
        )
    try:
        arguments = msgspec.structs.asdict(msgspec.convert(params, found.params))
    except msgspec.ValidationError as error:
        raise PeerhailError("usage", f"Bad arguments for {name}: {error}.") from None
    caller = await _admitted(agent, line, found.who) if line else PERSON
    losses = agent.database.losses
    result = await found.function(Call(agent, caller, line), **arguments)
    if found.writes:
        await agent.database.durable(since=losses)
    return result
