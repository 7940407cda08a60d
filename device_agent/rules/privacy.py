"""Which chats are private. Nothing else decides it, and every route asks through the registry.

A chat is private when the person marked it, when it has ever worked in a private folder, or when it is a copy
of a private chat. While any folder is private, so is a chat that worked somewhere that cannot be placed.
Each reason is recorded when it is found, so it outlasts the folder, the source and the agent.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from device_agent.checkouts.places import Place
from device_agent.concurrency import Signal
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Chat, Past
from device_agent.model import Clock
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

# Besides these, a reason is the path of a private folder.
_COPY = "copy"  # of a chat that the person marked
_ASTRAY = "astray"  # it worked somewhere that could not be placed
_DAYS_KEPT = 30
_IDENTITIES_KEPT = 16  # of one private folder, which may be removed and made again


class Verdict(Enum):
    PUBLIC = auto()
    PRIVATE = auto()
    UNDECIDED = auto()  # hidden too, for the moment that it takes to trace the chat


class Trail(Struct, frozen=True, omit_defaults=True):
    """Where a chat has been. It only grows."""

    unplaced: tuple[
        str, ...
    ] = ()  # folders that it is known to have worked in, and that are yet to be placed
    folders: tuple[str, ...] = ()  # those that were placed, as its harness named them
    within: tuple[str, ...] = ()
    identities: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()  # the chats whose history it carries
    reasons: tuple[str, ...] = ()
    lifted: tuple[str, ...] = ()  # reasons that the person has overruled
    day: int = 0  # when it was last traced
    revision: float | None = -1  # the chat's, when it was last traced


_NO_TRAIL = Trail()


def _joined[T](*parts: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(one for part in parts for one in part))


def is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


class Privacy:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._clock = clock
        self._folders = Shelf(database, "private folder", bool)
        self._identities = Shelf(database, "private folder's identities", tuple[int, ...])
        self._trails = Shelf(database, "trail", Trail)
        self._behind: set[str] = set()  # may have been somewhere that their trail does not show
        self._marked: set[str] = set()
        self._hidden_copies: set[str] = set()
        self._copies: defaultdict[str, set[str]] = defaultdict(set)  # by source
        self.changed = Signal()  # by chat
        self.wanted = Signal()  # by chat: it is to be traced

    def load(self, marked: Iterable[str]) -> None:
        """From what is on disk."""
        self._marked = set(marked)
        self._hidden_copies = {id for id, trail in self._trails.items() if _COPY in trail.reasons}
        self._copies.clear()
        for id, trail in self._trails.items():
            for source in trail.sources:
                self._copies[source].add(id)

    @property
    def in_use(self) -> bool:
        return bool(self._folders or self._marked or self._hidden_copies)

    def verdict(self, id: str) -> Verdict:
        if not self.in_use:
            return Verdict.PUBLIC
        trail = self.trail(id)
        if id in self._marked or any(self._folders or reason == _COPY for reason in trail.reasons):
            return Verdict.PRIVATE
        kin = list(self._reachable(id, lambda one: self.trail(one).sources))
        if not self._behind.isdisjoint(kin):
            return Verdict.UNDECIDED
        from_unknown = any(one not in self._trails for one in kin) and _ASTRAY not in trail.lifted
        return Verdict.PRIVATE if self._folders and from_unknown else Verdict.PUBLIC

    @staticmethod
    def _reachable(start: str, onward: Callable[[str], Iterable[str]]) -> Iterator[str]:
        seen, ahead = {start}, [start]
        while ahead:
            yield (id := ahead.pop())
            ahead += (new := set(onward(id)) - seen)
            seen |= new

    def trail(self, id: str) -> Trail:
        return self._trails.get(id, _NO_TRAIL)

    def covers(self, place: Place) -> bool:
        """Whether a chat that worked there would be private."""
        return bool(self._matches(place.within, place.identities) or (self._folders and not place.certain))

    def conceals(self, path: str) -> bool:
        """Whether a file, such as one that a public chat names, is in a private folder."""
        return any(is_below(path, folder) for folder in self._folders)

    def _matches(self, within: Collection[str], identities: Collection[int]) -> list[str]:
        return [
            folder
            for folder in self._folders
            if any(is_below(path, folder) for path in within)
            or any(one in identities for one in self._identities.get(folder, ()))
        ]

    # What chats do

    def observe(self, chat: Chat, before: Chat | None) -> None:
        """Before a chat is shown in any new state."""
        trail = self.trail(chat.id)
        is_stale = trail.revision != chat.revision
        arrived = not before or before.folder != chat.folder or (before.is_closed and not chat.is_closed)
        # A path that it has been at before may lead somewhere else by now.
        if arrived and (before or not chat.is_closed or chat.folder not in trail.folders or is_stale):
            self._behind.add(chat.id)
            if chat.folder and chat.folder not in trail.folders:
                with suppress(PeerhailError):  # on a full disk it stays behind until it can be recorded
                    self._change(chat.id, unplaced=_joined(trail.unplaced, [chat.folder]))
        if is_stale or trail.unplaced or chat.id in self._behind:
            self.wanted.fire(chat.id)

    def doubt(self, chat: Chat) -> None:
        """The disk has lost writes, which may have been of this chat's trail."""
        trail = self.trail(chat.id)
        if not chat.is_closed or trail.revision != chat.revision or chat.folder not in trail.folders:
            self._behind.add(chat.id)
            self.wanted.fire(chat.id)

    def copied(self, id: str, sources: Iterable[str]) -> None:
        self._change(id, sources=_joined(self.trail(id).sources, (one for one in sources if one != id)))
        for source in self.trail(id).sources:
            self._copies[source].add(id)
        self._settle(id)

    def record(
        self, id: str, chat: Chat | None, past: Past, places: Mapping[str, Place], *, latest: bool
    ) -> None:
        """What tracing found. `chat` is as it was when that began. With `latest`, it has not moved since."""
        trail = self.trail(id)
        is_first = trail.revision == _NO_TRAIL.revision
        checkouts = [str(place.checkout) for place in places.values() if place.certain and place.checkout]
        # A folder that was removed from a checkout in which the chat works was part of that.
        is_astray = (
            not past.whole
            or bool(chat and not chat.folder)
            or any(
                not (
                    place.certain
                    or folder in trail.folders
                    or any(is_below(folder, one) for one in checkouts)
                )
                for folder, place in places.items()
            )
        )
        entered = [one for place in places.values() for one in self._matches(place.within, place.identities)]
        self._change(
            id,
            unplaced=tuple(folder for folder in trail.unplaced if folder not in places),
            folders=_joined(trail.folders, places),
            within=_joined(trail.within, *(place.within for place in places.values())),
            identities=_joined(trail.identities, *(place.identities for place in places.values())),
            reasons=_joined(trail.reasons, [_ASTRAY] * (is_astray and _ASTRAY not in trail.lifted)),
            lifted=tuple(reason for reason in trail.lifted if reason not in entered),
            day=self._today(),
            revision=chat.revision if chat else trail.revision,
        )
        if latest:
            self._behind.discard(id)
        sources = set(past.sources)
        # That title was never a secret if its chat is marked only later.
        if is_first and past.title_of and self.verdict(past.title_of) is Verdict.PRIVATE:
            sources.add(past.title_of)
        self.copied(id, sources)

    def _change(self, id: str, **changes: object) -> None:
        self._trails[id] = replace(self.trail(id), **changes)

    def _settle(self, start: str) -> None:
        """Records each reason that now holds for a chat and for its copies."""
        kin = list(self._reachable(start, lambda one: self._copies.get(one, ())))
        while [id for id in kin if self._gain_reasons(id)] and kin[1:]:
            pass
        for id in kin:
            self.changed.fire(id)

    def _gain_reasons(self, id: str) -> bool:
        trail = self.trail(id)
        found = self._matches(trail.within, trail.identities)
        for source in trail.sources:
            found += [*self.trail(source).reasons, *[_COPY] * (source in self._marked)]
        if new := [one for one in found if one not in trail.reasons and one not in trail.lifted]:
            self._change(id, reasons=_joined(trail.reasons, new))
            if _COPY in new:
                self._hidden_copies.add(id)
        return bool(new)

    # What the person says

    def mark(self, id: str) -> None:
        was_in_use = self.in_use
        self._marked.add(id)
        self._settle(id)
        if not was_in_use:
            for one in list(self._behind):
                self._settle(one)

    def lift(self, id: str, place: Place | None) -> None:
        """Overrules all but the private folders that the chat is in now. Its copies stay as they are."""
        self._marked.discard(id)
        self._hidden_copies.discard(id)
        trail = self.trail(id)
        kept = self._matches(place.within, place.identities) if place else []
        lifted = [one for one in trail.reasons if one not in kept]
        if self._folders and any(source not in self._trails for source in trail.sources):
            lifted.append(_ASTRAY)
        self._change(id, reasons=tuple(kept), lifted=_joined(trail.lifted, lifted))
        self._settle(id)

    def folders(self) -> list[str]:
        return sorted(self._folders)

    def name_of(self, spellings: Iterable[str], identity: int | None) -> str | None:
        named = [one for one in spellings if one in self._folders]
        return next(
            iter(named or (one for one, known in self._identities.items() if identity in known)), None
        )

    def add_folder(self, folder: str, identities: Collection[int]) -> None:
        """Also for one that is private already, when its path has come to lead to another."""
        known = self._identities.get(folder, ())
        if folder not in self._folders or not set(identities) <= set(known):
            self._folders[folder] = True
            self._identities[folder] = tuple(dict.fromkeys((*known, *identities)))[-_IDENTITIES_KEPT:]
            self._settle_all()

    def remove_folder(self, folder: str) -> None:
        if not self._folders.pop(folder, False):
            raise PeerhailError(
                "not_found", f"{folder} is not marked private. `peerhail private` lists those that are."
            )
        self._identities.pop(folder, None)
        for id, trail in list(self._trails.items()):
            reasons, lifted = (
                [one for one in part if one != folder] for part in (trail.reasons, trail.lifted)
            )
            self._change(id, reasons=tuple(reasons), lifted=tuple(lifted))
        self._settle_all()

    def _settle_all(self) -> None:
        for id in {*self._trails, *self._behind}:
            self._settle(id)

    def _today(self) -> int:
        return int(self._clock() // 86400)

    def prune(self, exists: Callable[[str], object]) -> None:
        """A trail that hides a chat stays for good. A public chat that comes back is traced again."""
        oldest = self._today() - _DAYS_KEPT
        for id, trail in list(self._trails.items()):
            matters = exists(id) or id in self._copies or id in self._marked or set(trail.reasons) - {_ASTRAY}
            if trail.day < oldest and not matters:
                del self._trails[id]
