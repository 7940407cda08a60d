"""The parcel that a chat has out, where a hook is the last gate before the model."""

from collections.abc import Callable
from contextlib import ExitStack

from device_agent.harnesses.base import Parcel
from device_agent.model import Access


class ParcelOut:
    """Giving it up is always safe before the gate, which turns away any text but that of this parcel."""

    def __init__(self, parcel: Parcel, done: Callable[[], object]) -> None:
        self.parcel = parcel
        self.admitted = False
        self.ended = False
        self.cleanup = ExitStack()  # for the watches and alarms that serve it
        self._done = done

    def is_in(self, text: str) -> bool:
        return f' parcel="{self.parcel.id}">' in text

    def admit(self, access: Access | None) -> bool:
        """True once at most, so that a copy of its text stays out."""
        if self.admitted:
            return False
        self.admitted = self.parcel.admit(access)
        if not self.admitted:
            self.end(self.parcel.returned)
        return self.admitted

    def abandon(self) -> None:
        self.end(self.parcel.lost if self.admitted else self.parcel.returned)

    def end(self, outcome: Callable[[], object]) -> None:
        if not self.ended:
            self.ended = True
            self.cleanup.close()
            outcome()
            self._done()
