"""How a function becomes an action.

Its keyword-only parameters are the request, and its return type is the result. The parameters before them
say by their types what it needs: the `Caller`, the `Step` for the log, the `Line`, or parts of the agent.
"""

import inspect
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, TypedDict, Unpack

import msgspec
from msgspec import Struct

type Field = tuple[str, Any, Any]  # name, type and default

Count = Annotated[int, msgspec.Meta(ge=1, le=100_000)]


class Who(Enum):
    ANYONE = auto()  # the caller is not identified
    IDENTIFIED = auto()  # the person, or any chat
    ACTOR = auto()  # the person, or a chat that may act
    CHAT = auto()  # a chat that may act
    SETTER = auto()  # the person, a chat with full access or a stranger: any may be asked to set up
    PERSON = auto()


def needs_of(function: Callable[..., object]) -> list[Any]:
    parameters = inspect.signature(function).parameters.values()
    return [one.annotation for one in parameters if one.kind is not one.KEYWORD_ONLY]


def fields_of(function: Callable[..., object]) -> list[Field]:
    return [
        (one.name, one.annotation, msgspec.NODEFAULT if one.default is one.empty else one.default)
        for one in inspect.signature(function).parameters.values()
        if one.kind is one.KEYWORD_ONLY
    ]


def record_of(fields: list[Field]) -> type[Struct]:
    return msgspec.defstruct("request", fields, kw_only=True, forbid_unknown_fields=True)


class Policy(TypedDict, total=False):
    log: str  # the name of its rows in the activity log. A broken config.toml stops such an action
    about: str  # the argument that a row shows as its target, until the handler knows better
    reads: bool  # it changes nothing, so the person's own use is not logged: a console would drown all else
    writes: bool  # it answers only once its writes are on disk
    slow: bool  # it may wait for the person, so `Client` gives it as long as that can take
    key: str  # in JSON, the result stands under this key
    console: bool  # the console's key is good for it
    client: bool  # False: `Client` has no method of this name


class Action[Result]:
    def __init__(self, handler: Callable[..., Awaitable[Result]], who: Who, policy: Policy) -> None:
        self.handler = handler
        self.who = who
        self.policy = policy

    @cached_property
    def needs(self) -> list[Any]:
        return needs_of(self.handler)

    @cached_property
    def request(self) -> type[Struct]:
        return record_of(fields_of(self.handler))


ACTIONS: dict[str, Action[Any]] = {}


def action[Result](
    who: Who, **policy: Unpack[Policy]
) -> Callable[[Callable[..., Awaitable[Result]]], Action[Result]]:
    def declare(handler: Callable[..., Awaitable[Result]]) -> Action[Result]:
        declared = ACTIONS[handler.__name__] = Action(handler, who, policy)
        return declared

    return declare
