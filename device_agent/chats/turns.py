"""Each chat's turns, as far as the rules need them: when one ends, and how many hops drove it."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from device_agent.concurrency import Signal
from device_agent.harnesses.base import Chat
from device_agent.harnesses.kit import speech
from device_agent.model import Clock, Status
from device_agent.parts import Part
from device_agent.rules import limits
from device_agent.rules.limits import Usage
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf


class Progress(Struct, frozen=True, omit_defaults=True):
    ended: int = 0
    running: bool = False
    driven: bool = False  # a message or the person's prompt has entered the running turn
    hops: int = 0
    hops_at: float = 0
    began_at: float = 0
    ended_at: float = 0
    cut: str | None = None  # of the turn that ended last, unless its harness's transcript is to say


_UNSEEN = Progress()
_REPLIES_KEPT = 256  # for the waits that a turn's end wakes; later ones read the transcript
_KEPT_S = 30 * 86400  # for a chat that no harness reports; far past any wait or notice


class Turns(Part):
    _database: Database
    _clock: Clock
    _usage: Usage

    def __post_init__(self) -> None:
        self._shelf = Shelf(self._database, "turn", Progress)
        self._prompted: set[str] = set()  # in this run of the agent, and not ended since
        self._replies: dict[str, str] = {}
        self.changed = Signal()  # by chat: a turn has ended

    def _change(self, chat: str, **changes: object) -> None:
        self._shelf[chat] = replace(self._shelf.get(chat, _UNSEEN), **changes)

    def progress(self, chat: str) -> Progress:
        return self._shelf.get(chat, _UNSEEN)

    def ended_count(self, chat: str) -> int:
        return self._shelf.get(chat, _UNSEEN).ended

    def is_running(self, chat: str) -> bool:
        return self._shelf.get(chat, _UNSEEN).running

    def last_reply(self, chat: str) -> str | None:
        """Of the turn that ended last, if that was seen and is recent."""
        return self._replies.get(chat)

    def hops(self, chat: Chat) -> int:
        progress = self._shelf.get(chat.id, _UNSEEN)
        lapsed = not chat.shows_turns and self._clock() - progress.hops_at > limits.BLIND_TURN_S
        return 0 if lapsed else progress.hops

    def prompted(self, chat: str, hops: int = 0) -> None:
        """By the person, or with a started chat's first message."""
        self._prompted.add(chat)
        now = self._clock()
        began_at = progress.began_at if (progress := self.progress(chat)).running else now
        self._change(chat, running=True, driven=True, hops=hops, hops_at=now, began_at=began_at)

    def took(self, chat: Chat, hops: int | None) -> None:
        """A message entered the chat; with `hops` None, the person's.

        A turn that nothing of ours began keeps the last turn's count, so a loop cannot shed it in between.
        """
        joins = self._shelf.get(chat.id, _UNSEEN).driven or not chat.shows_turns
        self.prompted(chat.id, 0 if hops is None else max(hops, self.hops(chat) if joins else 0))

    def ended(self, chat: Chat, reply: str | None, cut: str | None) -> None:
        self._close(chat, cut)
        if reply:
            self._replies[chat.id] = reply
            if len(self._replies) > _REPLIES_KEPT:
                del self._replies[next(iter(self._replies))]

    def observe(self, chat: Chat, *, first: bool) -> None:
        """Notes a turn that began, and one that ended while the agent was down."""
        running = self._shelf.get(chat.id, _UNSEEN).running
        first = first and chat.id not in self._prompted  # a started chat may be idle before its turn begins
        if chat.status is Status.BUSY and not running:
            self._change(chat.id, running=True, began_at=self._clock())
        elif running and chat.status in ((Status.IDLE, Status.CLOSED) if first else (Status.CLOSED,)):
            self._close(chat, speech.UNSEEN if chat.revision is None else None)

    def _close(self, chat: Chat, cut: str | None) -> None:
        self._prompted.discard(chat.id)
        self._replies.pop(chat.id, None)
        self._change(
            chat.id,
            ended=self.ended_count(chat.id) + 1,
            running=False,
            driven=False,
            ended_at=self._clock(),
            cut=cut,
        )
        if chat.shows_turns:
            self._usage.end_turn(chat.id)
        self.changed.fire(chat.id)

    def prune(self, exists: Callable[[str], object]) -> None:
        oldest = self._clock() - _KEPT_S
        for chat in [id for id, progress in self._shelf.items() if progress.hops_at < oldest]:
            if not exists(chat):
                del self._shelf[chat]
