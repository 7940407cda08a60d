"""What is kept of a chat, which is enough to list it and to load it again."""

import os

from msgspec import Struct


class Record(Struct, frozen=True, kw_only=True):
    title: str
    folder: str
    tools: bool
    last_activity: float
    session: str = ""
    loads: bool = False
    forks: bool = False
    mode: str | None = None
    model: str | None = None
    effort: str | None = None
    in_turn: bool = False

    @property
    def can_wake(self) -> bool:
        return self.loads and os.path.isdir(self.folder)
