"""Other devices' chats as they last announced them, so that one on a sleeping laptop can be addressed."""

import heapq

from msgspec.structs import replace

from broker.protocol.names import fold
from device_agent.chats import addresses
from device_agent.concurrency import Signal
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.schema import Announce
from device_agent.model import ChatView, Status
from device_agent.parts import Part
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

KEPT = 200  # of each device


class PeerCache(Part):
    _database: Database
    _membership: Membership
    _link: Link

    def __post_init__(self) -> None:
        self._shelves: dict[str, Shelf[ChatView]] = {}
        self._by_name: dict[str, dict[str, list[ChatView]]] = {}
        self._complete: set[str] = set()
        self.changed = Signal()  # by device

    def part_with(self, device: str) -> None:
        self.take(device, Announce([], None, False))

    def doubt_absent(self, _: str) -> None:
        """What a device announces while either end is away does not arrive."""
        self._complete = set(filter(self._link.is_online, self._complete))

    def _shelf(self, device: str) -> Shelf[ChatView]:
        if device not in self._shelves:
            self._shelves[device] = Shelf(self._database, f"chat of {device}", ChatView)
        return self._shelves[device]

    def take(self, device: str, news: Announce) -> None:
        shelf = self._shelf(device)
        for id in set(shelf) - {chat.id for chat in news.chats} if news.gone is None else news.gone:
            shelf.pop(id, None)
        shelf.update((chat.id, chat) for chat in news.chats)
        surplus = heapq.nsmallest(
            len(shelf) - KEPT, shelf.values(), key=lambda chat: chat.last_activity.timestamp()
        )
        for chat in surplus:
            del shelf[chat.id]
        if surplus or not news.complete:
            self._complete.discard(device)
        elif news.gone is None:
            self._complete.add(device)
        self._by_name.pop(device, None)
        self.changed.fire(device)

    def is_complete(self, device: str) -> bool:
        """Whether these are all of its chats, kept up to date by its announcements."""
        return device in self._complete

    def placed(self, device: str, chat: ChatView) -> ChatView:
        """A device's word on its chat, under our roster's name for it, with no status we cannot know."""
        name = self._membership.name_of(device)
        status = chat.status if self._link.is_online(device) else Status.UNKNOWN
        return replace(chat, device=name, address=f"{chat.id}@{name}", status=status)

    def all(self, device: str) -> list[ChatView]:
        return [self.placed(device, chat) for chat in self._shelf(device).values()]

    def find(self, device: str, name: str) -> list[ChatView]:
        if addresses.branch_of(name):
            return [chat for chat in self.all(device) if addresses.matches(name, chat)]
        if device not in self._by_name:
            index = self._by_name[device] = {}
            for chat in self._shelf(device).values():
                for key in {chat.id.casefold(), fold(chat.title)}:
                    index.setdefault(key, []).append(chat)
        return [self.placed(device, chat) for chat in self._by_name[device].get(fold(name), ())]
