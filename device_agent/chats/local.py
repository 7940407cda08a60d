"""The reads of this device's chats: the same code for the person, a local chat and another device."""

from itertools import islice

from broker.protocol.names import fold
from device_agent.chats import limits
from device_agent.chats.checkouts import Checkouts
from device_agent.chats.masking import mask
from device_agent.chats.registry import LocalChat, Registry, Viewer
from device_agent.chats.turns import Turns
from device_agent.errors import PeerhailError
from device_agent.link.calls import ListChats
from device_agent.link.membership import Membership
from device_agent.model import ChatView, Listing, Reading, Turn, moment
from device_agent.text import clip

_PATH_LENGTH = 300


def check_in_use(chat: LocalChat | ChatView) -> None:
    if chat.archived:
        raise PeerhailError(
            "archived", "That chat is archived. It can be listed and unarchived, and nothing else."
        )


def shareable(text: str | None, length: int = limits.READ_LENGTH) -> str | None:
    """Masked first, so that no cut leaves half a secret that is no longer recognised."""
    return text and clip(mask(text), length)


class LocalChats:
    def __init__(
        self, membership: Membership, registry: Registry, checkouts: Checkouts, turns: Turns
    ) -> None:
        self._membership = membership
        self._registry = registry
        self._checkouts = checkouts
        self._turns = turns

    def view(self, chat: LocalChat) -> ChatView:
        live, facts, device = chat.live, chat.facts, self._membership.name
        place = self._checkouts.place(live.folder) if live.folder else None
        changes = self._checkouts.changes(place.checkout if place else None)
        return ChatView(
            id=live.id,
            address=f"{live.id}@{device}",
            title=chat.title,
            device=device,
            harness=live.harness,
            project=place.project if place else None,
            status=live.status,
            branch=place.branch if place else None,
            checkout=str(place.checkout or place.folder) if place else None,
            uncommitted_files=changes.files,
            uncommitted_count=changes.count,
            access=live.access.level if live.access else None,
            skips_prompts=bool(live.access and live.access.skips_prompts),
            parent=facts.parent,
            pinned=facts.pinned,
            archived=chat.archived,
            private=chat.private,
            orchestra=facts.orchestra,
            role=facts.role,
            can=sorted(live.can),
            open_with=live.open_with,
            last_activity=moment(live.last_activity),
            turns_ended=self._turns.ended_count(live.id),
        )

    def recent(self, viewer: Viewer, count: int) -> Listing:
        """With no wait for git."""
        chats, total = self._registry.recent(viewer, archived=False)
        return Listing([self.view(chat) for chat in islice(chats, count)], max(0, total - count))

    async def listing(self, viewer: Viewer, wanted: ListChats, without: str | None = None) -> Listing:
        skip, count = wanted.skip, wanted.count
        chats, total = self._registry.recent(viewer, archived=wanted.archived, without=without)
        if wanted.project:
            kept = [chat for chat in chats if self._in_project(chat, wanted.project)]
            chats, total = iter(kept), len(kept)
        page = list(islice(chats, skip, skip + count))
        await self._checkouts.refresh({chat.live.folder for chat in page if chat.live.folder})
        return Listing([self.view(chat) for chat in page], max(0, total - skip - count))

    def _in_project(self, chat: LocalChat, project: str) -> bool:
        if not chat.live.folder:
            return False
        place = self._checkouts.place(chat.live.folder)
        paths = (str(place.folder), str(place.checkout), str(place.repository))
        return project.rstrip("/") in paths or fold(project) == fold(place.project)

    def find(self, name: str, viewer: Viewer) -> Listing:
        found = self._registry.matching(name, viewer)
        found.sort(key=lambda chat: (chat.id != name, chat.archived, -chat.live.last_activity))
        return Listing(
            [self.view(chat) for chat in found[: limits.LIST_LENGTH]], max(0, len(found) - limits.LIST_LENGTH)
        )

    async def read(self, id: str, viewer: Viewer, turns: int) -> Reading:
        chat = self._registry.require(id, viewer)
        check_in_use(chat)
        if not 0 < turns <= limits.READ_TURNS:
            raise PeerhailError(
                "too_long" if turns > 0 else "usage", f"A read takes 1 to {limits.READ_TURNS} turns."
            )
        transcript = await self._registry.harness(chat).read(chat.live, turns)
        latest = transcript.turns[-turns:]
        share = limits.READ_LENGTH // max(1, len(latest))
        shown = []
        for turn in latest:
            prompt = shareable(turn.prompt, max(share // 3, share - len(turn.reply or ""))) or ""
            shown.append(Turn(prompt, shareable(turn.reply, max(share // 2, share - len(prompt)))))
        files = [file[-_PATH_LENGTH:] for file in transcript.files[-limits.READ_FILES :]]
        return Reading(self.view(self._registry.require(id, viewer)), shown, files)
