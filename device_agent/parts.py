"""The agent's parts, by type. A part or a handler gets one by naming it in an annotation."""

import inspect
from typing import Any

from msgspec import Struct


class Part(Struct, dict=True, eq=False):
    """Its fields are the other parts that it needs. It sets up its own state in `__post_init__`."""

    __repr__ = object.__repr__


class Parts:
    def __init__(self, given: dict[Any, object]) -> None:
        self._made: dict[Any, Any] = {Parts: self, **given}

    def add[T](self, part: T) -> T:
        """For one that cannot be made from its annotations alone."""
        self._made[type(part)] = part
        return part

    def __getitem__[T](self, kind: type[T]) -> T:
        """There is one of each. It is made when it is first needed, after all that it needs itself."""
        if kind not in self._made:
            needs = [one for one in inspect.signature(kind).parameters.values() if one.default is one.empty]
            self._made[kind] = kind(**{one.name: self[one.annotation] for one in needs})
        part: T = self._made[kind]
        return part
