"""All that waits for the person's answer, wherever it is kept."""

from collections.abc import Iterable
from typing import Protocol

from device_agent.approvals.approvals import Approvals, Terms
from device_agent.errors import PeerhailError
from device_agent.rules.caller import Approval


class Standing(Protocol):
    """A source of requests that are kept on disk and have no call waiting on them."""

    def pending(self) -> Iterable[Approval]: ...

    async def answer(self, id: str, yes: bool, terms: Terms) -> bool:
        """False when the request is not one of its own."""


class Pending:
    def __init__(self, approvals: Approvals, *standing: Standing) -> None:
        self._approvals = approvals
        self._standing = standing

    def all(self) -> list[Approval]:
        return [*self._approvals.pending(), *(one for source in self._standing for one in source.pending())]

    async def answer(self, id: str, yes: bool, terms: Terms) -> None:
        if self._approvals.settle(id, yes):
            return
        for source in self._standing:
            if await source.answer(id, yes, terms):
                self._approvals.changed.fire()
                return
        raise PeerhailError(
            "not_found",
            f"No request {id!r} is waiting: it was answered, or it lapsed. See `peerhail approvals`.",
        )
