"""Devices, friends and recent chats as resources, which harnesses show in their `@` menu."""

import hashlib
import re
import unicodedata

from msgspec import Struct

from device_agent.account.devices import Devices
from device_agent.chats.directory import Directory
from device_agent.concurrency import Alarm, Signal
from device_agent.config import Config
from device_agent.errors import PeerhailError
from device_agent.link.friends import Friends
from device_agent.model import ChatView
from device_agent.parts import Part
from device_agent.rules.caller import Caller
from device_agent.rules.labels import defused, named
from device_agent.text import one_line

CHATS = 8
_SLUG_LENGTH = 40
# Chats change with every message, and the menu need not: this keeps its upkeep off that path.
_SETTLE_S = 0.5
_ANY_CHAT = Caller("any")  # sees what every chat may see


class Mention(Struct, frozen=True):
    uri: str
    name: str
    description: str
    text: str


def _mention(kind: str, name: str, key: str, description: str, text: str) -> Mention:
    """Menus filter on the URI, so it holds the name. Its end stays the same through a rename."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall("[a-z0-9]+", letters))[:_SLUG_LENGTH].rstrip("-") or kind
    mark = hashlib.sha256(f"{kind} {key}".encode()).hexdigest()[:8]
    return Mention(f"peerhail://{kind}/{slug}/{mark}", defused(one_line(name)), description, text)


def _chat(chat: ChatView) -> Mention:
    text = (
        f"The person means the chat {named(chat.title)}. Its address is {named(chat.address)}. "
        "Give that to read_chat, send_message or wait_for_chats."
    )
    description = f"Chat {named(chat.title)} on {named(chat.device)}"
    return _mention("chat", chat.title, chat.address, description, text)


def _device(id: str, name: str) -> Mention:
    text = (
        f"The person means their device {named(name)}. Give that as `device` to list_chats to see its chats, "
        f"whose addresses end in {named('@' + name)}."
    )
    return _mention("device", name, id, f"Device {named(name)}", text)


def _friend(account: str, name: str) -> Mention:
    text = f"The person means their friend {named(name)}. Give that as `friend` to send_task."
    return _mention("friend", name, account, f"Friend {named(name)}", text)


class Mentions(Part):
    """One for all sessions, so that a change is worked out once, and only if some session asks."""

    _config: Config
    _devices: Devices
    _friends: Friends
    _directory: Directory

    def __post_init__(self) -> None:
        self._known: tuple[list[Mention], list[ChatView]] | None = None
        self._was_asked = False
        self.changed = Signal()  # something has that the menu might show
        self._settled = Alarm(self.changed.fire)

    def outdate(self, _: str) -> None:
        self._known = None
        if self._was_asked:
            self._settled.set(_SETTLE_S)

    def _all(self) -> tuple[list[Mention], list[ChatView]]:
        self._was_asked = True
        if not self._config.settings.thread_tools.enabled:
            return [], []
        if not self._known:
            places = [_device(device.id, device.name) for device in self._devices.all()]
            places += [_friend(friend.account, friend.name) for friend in self._friends.all()]
            self._known = places, [chat for chat in self._directory.at_hand(_ANY_CHAT) if not chat.archived]
        return self._known

    def menu(self, own: str | None) -> list[Mention]:
        places, chats = self._all()
        others = [chat for chat in chats[: CHATS + 1] if chat.id != own]
        return [*map(_chat, others[:CHATS]), *places]

    def find(self, uri: str) -> Mention:
        """Also a chat that has left the menu since it was picked."""
        places, chats = self._all()
        mark = uri.rpartition("/")[2]
        for mention in (*places, *map(_chat, chats)):
            if mention.uri.endswith(f"/{mark}"):
                return mention
        raise PeerhailError(
            "not_found", "That chat, device or friend is gone. list_chats shows what there is."
        )
