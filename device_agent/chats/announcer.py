"""Tells the account's online devices which chats this one has, as they change."""

from device_agent.chats.local import LocalChats
from device_agent.chats.peer_cache import KEPT
from device_agent.chats.registry import Audience, Registry
from device_agent.concurrency import Alarm
from device_agent.config import Config
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.questions import Questions
from device_agent.link.schema import Announce
from device_agent.model import ChatView
from device_agent.parts import Part
from device_agent.rules.caller import Viewer

# A change that bears on addressing or on the ceiling goes at once. Status and the like are gathered.
_GATHER_S = 0.5
_PER_ENVELOPE = 40


class Announcer(Part):
    _config: Config
    _membership: Membership
    _link: Link
    _questions: Questions
    _registry: Registry
    _local: LocalChats

    def __post_init__(self) -> None:
        self._told: dict[str, ChatView] = {}
        self._newcomers: set[str] = set()
        self._alarm = Alarm(self.flush)

    def reconsider(self, _: str) -> None:
        self._alarm.set()

    def greet(self, device: str) -> None:
        self._newcomers.add(device)
        self._alarm.set()

    def chat_changed(self, id: str) -> None:
        chat, told = self._registry.get(id), self._told.get(id)
        shown = chat if chat and chat.audience is Audience.ALL and not chat.archived else None
        if shown and told and (shown.title, shown.live.access) == (told.title, told.known_access):
            self._alarm.set(_GATHER_S)
        elif shown or told:
            self._alarm.set()

    def flush(self) -> None:
        self._alarm.cancel()
        online = [member.id for member in self._membership.peers() if self._link.is_online(member.id)]
        newcomers, self._newcomers = self._newcomers, set()
        if not online:
            return
        # What is remembered is shown to that device's chats too, so it must be fit for them.
        shared = self._config.settings.thread_tools.enabled
        listing = self._local.recent(Viewer.REMOTE_PERSON, KEPT if shared else 0)
        now = {chat.id: chat for chat in listing.chats}
        changed = [chat for chat in listing.chats if self._told.get(chat.id) != chat]
        gone = [id for id in self._told if id not in now]
        self._told = now
        for device in online:
            if device in newcomers:
                self._tell(device, listing.chats, None, shared and not listing.more)
            elif changed or gone:
                self._tell(device, changed, gone, shared and not listing.more)

    def _tell(self, device: str, chats: list[ChatView], gone: list[str] | None, complete: bool) -> None:
        for at in range(0, len(chats) or 1, _PER_ENVELOPE):
            self._questions.tell(
                device, Announce(chats[at : at + _PER_ENVELOPE], [] if at else gone, complete)
            )
