"""This device's chats: what their harnesses report, what peerhail adds, and who may see which."""

import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from broker.protocol.names import fold
from device_agent.chats import addresses
from device_agent.checkouts.checkouts import Checkouts
from device_agent.concurrency import Signal, within
from device_agent.config import Config
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Chat, Harness
from device_agent.masking import mask
from device_agent.model import Clock
from device_agent.parts import Part
from device_agent.rules import limits
from device_agent.rules.caller import Viewer
from device_agent.rules.limits import Limit, Tally
from device_agent.rules.privacy import Privacy, Verdict
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf
from device_agent.text import one_line


class Facts(Struct, frozen=True, omit_defaults=True):
    """What peerhail knows of a chat that its harness does not."""

    title: str | None = None
    pinned: bool = False
    archived: bool = False
    private: bool = False
    parent: str | None = None
    run_from: str | None = None  # a script's: the chat that it runs inside, whose access bounds its own
    by_person: bool = False  # a script that the person has run
    depth: int = 0
    started: bool = False  # by peerhail, so it is no automation run
    orchestra: bool = False
    role: str | None = None  # it is an agent of the orchestrator that is its parent
    tools: bool = True
    gone_at: float = 0  # since when no harness has reported it


class Audience(Enum):
    ALL = auto()
    PERSON = auto()
    NOBODY = auto()


class LocalChat(Struct, frozen=True):
    live: Chat
    facts: Facts
    title: str
    archived: bool
    verdict: Verdict
    audience: Audience

    @property
    def private(self) -> bool:
        return self.verdict is not Verdict.PUBLIC

    @property
    def undecided(self) -> bool:
        return self.verdict is Verdict.UNDECIDED

    @property
    def id(self) -> str:
        return self.live.id

    @property
    def may_act(self) -> bool:
        return self.facts.tools and self.audience is not Audience.NOBODY


_NO_FACTS = Facts()
# By number and not by age: a harness may stay disconnected for any time, and its chats then come back.
_GONE_KEPT = 5000
_DECISION_S = 10


class Registry(Part):
    _database: Database
    _clock: Clock
    _config: Config
    _checkouts: Checkouts

    def __post_init__(self) -> None:
        self._facts = Shelf(self._database, "chat", Facts)
        self.privacy = Privacy(self._database, self._clock)
        self._chats: dict[str, LocalChat] = {}
        # Indexes, so that neither a list nor an address costs more with thousands of chats.
        self._recent: defaultdict[tuple[Audience, bool], list[tuple[float, str]]] = defaultdict(list)
        self._titled: defaultdict[str, set[str]] = defaultdict(set)
        self.harnesses: dict[str, Harness] = {}  # by installation
        self.changed = Signal()  # by chat
        self._in_folder: defaultdict[str | None, set[str]] = defaultdict(set)
        self._load()

    def _load(self) -> None:
        self.privacy.load(id for id, facts in self._facts.items() if facts.private)

    def roll_back(self, _: str) -> None:
        """Memory must not promise what the disk has lost."""
        self._load()
        for chat in self.all():
            self.privacy.doubt(chat.live)
            self._put(chat.live)

    def judge_again(self, id: str) -> None:
        if (chat := self._chats.get(id)) and chat.verdict is not self.privacy.verdict(id):
            self._put(chat.live, chat.title)

    def folder_moved(self, folder: str) -> None:
        for id in list(self._in_folder.get(folder, ())):
            self.changed.fire(id)

    def get(self, id: str) -> LocalChat | None:
        return self._chats.get(id)

    def require(self, id: str, viewer: Viewer = Viewer.PERSON) -> LocalChat:
        """A chat that the viewer may not see is not found, just as one that does not exist."""
        chat = self._chats.get(id)
        if not chat or chat.audience not in self._audiences(viewer):
            raise PeerhailError(
                "not_found", "That chat no longer exists, or cannot be reached. List the chats again."
            )
        return chat

    async def decided(self, id: str) -> None:
        """For what a chat passes on: one that is only being traced is not to be taken for private."""
        if self.privacy.verdict(id) is Verdict.UNDECIDED:
            await within(
                _DECISION_S,
                self.privacy.changed.until(id, lambda: self.privacy.verdict(id) is not Verdict.UNDECIDED),
            )

    def check_may_act(self, id: str) -> None:
        if not self._config.settings.thread_tools.enabled:
            raise PeerhailError(
                "disabled", "The person has switched these tools off (thread_tools.enabled is false)."
            )
        chat = self._chats.get(id)
        if not chat or not chat.may_act:
            raise PeerhailError(
                "disabled", "Role agents, friends' tasks and automation runs cannot act on other chats."
            )

    def tally(self, limit: Limit, id: str, target: str = "") -> Tally:
        return Tally(limit, id, target, self.require(id).live.shows_turns)

    def harness(self, chat: LocalChat) -> Harness:
        return self.harnesses[chat.live.adapter]

    def all(self) -> list[LocalChat]:
        return list(self._chats.values())

    def folders(self) -> list[str]:
        return [folder for folder in self._in_folder if folder]

    def pinned(self) -> list[LocalChat]:
        chats = (self._chats.get(id) for id, facts in self._facts.items() if facts.pinned)
        return [chat for chat in chats if chat and chat.audience is not Audience.NOBODY]

    def _audiences(self, viewer: Viewer) -> tuple[Audience, ...]:
        if viewer is Viewer.CHAT and not self._config.settings.thread_tools.enabled:
            raise PeerhailError(
                "disabled", "That device's chats are closed to other chats (thread_tools.enabled is false)."
            )
        return (Audience.ALL, Audience.PERSON) if viewer is Viewer.PERSON else (Audience.ALL,)

    def recent(
        self, viewer: Viewer, *, archived: bool, without: str | None = None
    ) -> tuple[Iterator[LocalChat], int]:
        """Newest activity first, and how many there are. Use it up before the next await."""
        kinds = [(audience, flag) for audience in self._audiences(viewer) for flag in {False, archived}]
        shelves = [self._recent[kind] for kind in kinds]
        left_out = self._chats.get(without or "")
        total = sum(map(len, shelves)) - bool(left_out and (left_out.audience, left_out.archived) in kinds)
        return (self._chats[id] for _, id in heapq.merge(*shelves) if id != without), total

    def matching(self, name: str, viewer: Viewer) -> list[LocalChat]:
        audiences = self._audiences(viewer)
        folded = fold(name)
        ids = {name, folded, *self._titled.get(folded, ())}
        if branch := addresses.branch_of(name):
            for folder in self.folders():
                if self._checkouts.place(folder).branch == branch:
                    ids |= self._in_folder[folder]
        return [chat for id in ids if (chat := self._chats.get(id)) and chat.audience in audiences]

    def report(self, live: Chat) -> None:
        old = self._chats.get(live.id)
        if not old or old.live != live:
            self.privacy.observe(live, old.live if old else None)
            self._put(live, old.title if old and old.live.title == live.title else None)

    def forget(self, id: str) -> None:
        if self._unindex(id):
            self.changed.fire(id)

    def note(self, id: str, **changes: object) -> None:
        self._facts[id] = replace(self._facts.get(id, _NO_FACTS), **changes)
        if changes.get("private"):
            self.privacy.mark(id)
        if chat := self._chats.get(id):
            self._put(chat.live)

    async def lift_privacy(self, chat: LocalChat) -> None:
        place = await self._checkouts.locate(chat.live.folder) if chat.live.folder else None
        self.privacy.lift(chat.id, place)

    def prune(self) -> None:
        """Forgets the facts of the chats that are gone longest. Those that hide a chat go last."""
        now = self._clock()
        for id, facts in list(self._facts.items()):
            self._facts[id] = replace(facts, gone_at=0 if id in self._chats else facts.gone_at or now)
        gone = sorted(
            (facts.private, not facts.tools, facts.gone_at, id)
            for id, facts in self._facts.items()
            if facts.gone_at
        )
        for *_, id in gone[:-_GONE_KEPT]:
            del self._facts[id]
        self.privacy.prune(self.get)
        self._checkouts.prune(self._in_folder)

    def is_private(self, id: str) -> bool:
        """Also of a chat that no harness reports now."""
        return self.privacy.verdict(id) is not Verdict.PUBLIC

    def _put(self, live: Chat, title: str | None = None) -> None:
        """`title` spares masking it again."""
        facts, verdict = self._facts.get(live.id, _NO_FACTS), self.privacy.verdict(live.id)
        title = title or one_line(mask(facts.title or live.title))[: limits.TITLE_LENGTH]
        if live.automation and not facts.started:
            audience = Audience.NOBODY
        else:
            audience = Audience.ALL if verdict is Verdict.PUBLIC and facts.tools else Audience.PERSON
        self._unindex(live.id)
        chat = self._chats[live.id] = LocalChat(
            live, facts, title, facts.archived or live.archived, verdict, audience
        )
        insort(self._recent[audience, chat.archived], (-live.last_activity, live.id))
        self._titled[fold(title)].add(live.id)
        self._in_folder[live.folder].add(live.id)
        self.changed.fire(live.id)

    def _unindex(self, id: str) -> bool:
        if chat := self._chats.pop(id, None):
            recent = self._recent[chat.audience, chat.archived]
            del recent[bisect_left(recent, (-chat.live.last_activity, id))]
            _discard(self._titled, fold(chat.title), id)
            _discard(self._in_folder, chat.live.folder, id)
        return chat is not None


def _discard[K](index: dict[K, set[str]], key: K, id: str) -> None:
    index[key].remove(id)
    if not index[key]:
        del index[key]
