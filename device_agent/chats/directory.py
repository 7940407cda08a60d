"""Lists, finds and reads chats wherever they are."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from broker.protocol.names import fold
from broker.protocol.roster import Member
from device_agent.chats import addresses
from device_agent.chats.local import LocalChats
from device_agent.chats.peer_cache import PeerCache
from device_agent.chats.registry import Registry
from device_agent.errors import PeerhailError
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.questions import ANSWER_S, Questions
from device_agent.link.schema import Answer, FindChat, ListChats, Question, ReadChat
from device_agent.model import HERE, ChatView, Listing, Reading, Status, Value
from device_agent.parts import Part
from device_agent.rules import limits
from device_agent.rules.caller import Caller, Target, Viewer

# A list or a look-up has a remembered answer to fall back on, so a hung device holds it up only briefly.
_BRIEFLY_S = 3.0
_ADDRESS_LENGTH = 400
_PROJECT_LENGTH = 1000  # another device would not decode a longer one
_EVERYTHING = 1 << 30


class Unreachable(Value, frozen=True):
    device: str
    reason: str

    def __str__(self) -> str:
        return f"Device {self.device} did not answer. {self.reason}"


class Survey(Listing, frozen=True):
    """The chats of several devices, and those that gave none, or only what they last announced."""

    unreachable: list[Unreachable] = []


def garbled() -> PeerhailError:
    return PeerhailError("internal", "The other device answered another question than it was asked.")


class Directory(Part):
    _membership: Membership
    _link: Link
    _questions: Questions
    _registry: Registry
    _local: LocalChats
    _peer_cache: PeerCache

    async def ask(
        self, caller: Caller, device: str, question: Question, patience_s: float = ANSWER_S
    ) -> Answer:
        chat = self._registry.get(caller.chat) if caller.chat else None
        asker = caller.chat if not chat else "a private chat" if chat.private else chat.title
        return await self._questions.ask(device, question, asker, patience_s)

    def _device(self, name: str) -> str | None:
        name = fold(name)
        if name in (fold(self._membership.name), self._membership.keys.id):
            return HERE
        return next(
            (peer.id for peer in self._membership.peers() if name in (peer.id, fold(peer.name))), None
        )

    def device(self, name: str) -> str:
        """A device's id, or HERE."""
        if (device := self._device(name)) is None:
            raise PeerhailError("not_found", self._no_device(name))
        return device

    def _no_device(self, name: str) -> str:
        known = ", ".join([self._membership.name, *(peer.name for peer in self._membership.peers())][:20])
        return f"No device is named {name!r} (the devices are: {known})."

    def peer(self, name: str) -> Member:
        member = self._membership.trusted(self.device(name))
        if not member:
            raise PeerhailError("self", f"{name!r} is this device.")
        return member

    def _everywhere(self) -> list[str]:
        return [HERE, *(peer.id for peer in self._membership.peers())]

    async def listing(
        self, caller: Caller, device: str | None, project: str | None, archived: bool, count: int | None
    ) -> Survey:
        if project:
            limits.checked_text(project, "project", _PROJECT_LENGTH)
        devices = [self.device(device)] if device else self._everywhere()
        count = count or _EVERYTHING
        wanted = ListChats(project, archived, 0, count)
        failures: list[Unreachable] = []
        parts = await asyncio.gather(
            *(self._list_one(caller, one, wanted, failures, alone=bool(device)) for one in devices)
        )
        chats = [chat for part in parts for chat in part.chats]
        chats.sort(key=lambda chat: chat.last_activity.timestamp(), reverse=True)
        more = sum(part.more for part in parts) + max(0, len(chats) - count)
        return Survey(chats[:count], more, sorted(failures, key=lambda one: one.device))

    def _unreachable(self, device: str, error: PeerhailError) -> Unreachable:
        return Unreachable(self._membership.name_of(device), error.message)

    async def _list_one(
        self, caller: Caller, device: str, wanted: ListChats, failures: list[Unreachable], *, alone: bool
    ) -> Listing:
        if device == HERE:
            return await self._local.listing(caller.viewer, wanted, without=caller.chat)
        chats: list[ChatView] = []
        try:
            while True:
                page = replace(
                    wanted, skip=len(chats), count=min(limits.LIST_LENGTH, wanted.count - len(chats))
                )
                listing = (await self.ask(caller, device, page, _BRIEFLY_S)).listing or Listing([])
                chats += (self._peer_cache.placed(device, chat) for chat in listing.chats)
                if not (listing.more and listing.chats) or len(chats) >= wanted.count:
                    return Listing(list({chat.id: chat for chat in chats}.values()), listing.more)
        except PeerhailError as error:
            failures.append(self._unreachable(device, error))
            if error.code == "device_offline":
                return Listing(self._last_known(device, wanted.project))
            if alone:
                raise
            return Listing([])

    def _last_known(self, device: str, project: str | None) -> list[ChatView]:
        return [
            replace(chat, status=Status.UNKNOWN)
            for chat in self._peer_cache.all(device)
            if not project or project == chat.checkout or fold(project) == fold(chat.project or "")
        ]

    def at_hand(self, caller: Caller) -> list[ChatView]:
        """The recent chats of every device, newest first, without asking any."""
        chats = [
            chat
            for device in self._everywhere()
            for chat in self._at_hand(caller, device)
            if chat.id != caller.chat
        ]
        return sorted(chats, key=lambda chat: chat.last_activity.timestamp(), reverse=True)

    def _at_hand(self, caller: Caller, device: str) -> list[ChatView]:
        return (
            self._local.recent(caller.viewer, 200).chats if device == HERE else self._peer_cache.all(device)
        )

    def split(self, address: str) -> tuple[str, str | None]:
        """The chat's name, and its device if the address names one. A title may hold an '@' of its own."""
        if len(address) > _ADDRESS_LENGTH:
            raise PeerhailError("too_long", f"An address has at most {_ADDRESS_LENGTH} characters.")
        name, at, place = address.strip().rpartition("@")
        device = self._device(place) if at else None
        return (address.strip(), None) if device is None else (name.strip(), device)

    async def resolve(self, caller: Caller, address: str) -> Target:
        """Exactly one chat. What is remembered settles it where it can, so most sends need no round trip."""
        name, device = self.split(address)
        devices = self._everywhere() if device is None else [device]
        if HERE in devices:
            await self._local.prepare(name)
        found = {one: self._find_at_hand(caller, one, name) for one in devices}
        # With no device named, a match at hand is not held up by other devices: local work needs no broker.
        settled = device is None and any(found.values())
        failures: list[Unreachable] = []
        if unsure := [one for one in devices if not settled and self._must_ask(one, name, found[one])]:
            answers = await asyncio.gather(
                *(self._find_there(caller, one, name, None if device else failures) for one in unsure)
            )
            found.update(
                (one, chats) for one, chats in zip(unsure, answers, strict=True) if chats is not None
            )
        targets = {chat.address: Target(one, chat) for one, chats in found.items() for chat in chats}
        if not targets:
            others = [chat for one in devices for chat in self._at_hand(caller, one)]
            note = self._why_not_found(name, device) + "".join(f"{one} " for one in failures)
            raise addresses.not_found(address, name, others, note)
        return targets[addresses.choose(address, name, [target.chat for target in targets.values()]).address]

    def _find_at_hand(self, caller: Caller, device: str, name: str) -> list[ChatView]:
        return (
            self._local.find(name, caller.viewer).chats
            if device == HERE
            else self._peer_cache.find(device, name)
        )

    def _must_ask(self, device: str, name: str, known: list[ChatView]) -> bool:
        if device == HERE or not self._link.is_online(device):
            return False
        by_id = any(chat.id == name for chat in known)
        return not by_id and not (
            known and self._peer_cache.is_complete(device) and not addresses.branch_of(name)
        )

    async def _find_there(
        self, caller: Caller, device: str, name: str, failures: list[Unreachable] | None = None
    ) -> list[ChatView] | None:
        """With `failures`, it is one device of several, and its error is added there."""
        try:
            listing = (await self.ask(caller, device, FindChat(name), _BRIEFLY_S)).listing or Listing([])
        except PeerhailError as error:
            if failures is not None:
                failures.append(self._unreachable(device, error))
            elif error.code != "device_offline":
                raise
            return None
        return [self._peer_cache.placed(device, chat) for chat in listing.chats]

    def _why_not_found(self, name: str, device: str | None) -> str:
        if device is None and "@" in name:
            return self._no_device(name.rpartition("@")[2]) + " "
        if device and not self._link.is_online(device):
            return "That device is not online, so only the chats that it last announced can be addressed. "
        return ""

    async def by_id(self, caller: Caller, device: str, chat: str) -> Target:
        return await self.resolve(caller, f"{chat}@{device or self._membership.keys.id}")

    def as_known(self, caller: Caller, target: Target) -> ChatView:
        """The latest that the caller may know of the chat, without asking."""
        if target.local:
            viewer = Viewer.PERSON if target.chat.id == caller.chat else caller.viewer
            with suppress(PeerhailError):
                return self._local.view(self._registry.require(target.chat.id, viewer))
            return target.chat
        found = [
            chat for chat in self._peer_cache.find(target.device, target.chat.id) if chat.id == target.chat.id
        ]
        return found[0] if found else self._peer_cache.placed(target.device, target.chat)

    async def refreshed(self, caller: Caller, target: Target) -> Target:
        """The same chat as it is now, as far as its device can be asked."""
        if target.local:
            await self._registry.decided(target.chat.id)
            return Target(HERE, self._local.view(self._registry.require(target.chat.id, caller.viewer)))
        if not self._membership.trusted(target.device):
            raise self._questions.offline(target.device)
        found = await self._find_there(caller, target.device, target.chat.id)
        if found is None:
            return Target(target.device, self.as_known(caller, target))
        if same := [chat for chat in found if chat.id == target.chat.id]:
            return Target(target.device, same[0])
        raise addresses.not_found(target.chat.address, target.chat.id, [])

    async def read(self, caller: Caller, target: Target, turns: int) -> Reading:
        if target.local:
            return await self._local.read(target.chat.id, caller.viewer, turns)
        reading = (
            await self.ask(caller, target.device, ReadChat(target.chat.id, max(0, min(turns, _EVERYTHING))))
        ).reading
        if not reading:
            raise garbled()
        return replace(reading, chat=self._peer_cache.placed(target.device, reading.chat))
