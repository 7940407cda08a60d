"""The reads of this device's chats: the same code for the person, a local chat and another device."""

import asyncio
import os
from itertools import islice
from pathlib import Path

from broker.protocol.names import fold
from device_agent.chats import addresses
from device_agent.chats.registry import LocalChat, Registry
from device_agent.chats.tracing import Tracer
from device_agent.chats.turns import Turns
from device_agent.checkouts.checkouts import Checkouts
from device_agent.errors import PeerhailError
from device_agent.link.membership import Membership
from device_agent.link.schema import ListChats
from device_agent.masking import mask
from device_agent.model import ChatView, Listing, Reading, Transcript, Turn, moment
from device_agent.parts import Part
from device_agent.rules import limits
from device_agent.rules.caller import Viewer
from device_agent.text import clip, legible

_PATH_LENGTH = 300
_MASKED_AT_ONCE = 2000  # characters, which take less time than the way to a thread and back


def check_in_use(chat: LocalChat | ChatView) -> None:
    if chat.archived:
        raise PeerhailError(
            "archived", "That chat is archived. It can be listed and unarchived, and nothing else."
        )


async def shareable(*texts: str | None) -> list[str | None]:
    """Masked, and within one read's length together. Each takes the room that the shorter ones leave.

    Masked first, so that no cut leaves half a secret that is no longer recognised.
    """

    def masked() -> list[str | None]:
        return [text and mask(text) for text in texts]

    is_long = sum(len(text or "") for text in texts) > _MASKED_AT_ONCE
    whole = await asyncio.to_thread(masked) if is_long else masked()
    room = longest = limits.READ_LENGTH
    for done, length in enumerate(sorted(len(text or "") for text in whole)):
        if length > (longest := room // (len(whole) - done)):
            break
        room -= length
    return [text and clip(text, longest) for text in whole]


class LocalChats(Part):
    _membership: Membership
    _registry: Registry
    _checkouts: Checkouts
    _tracer: Tracer
    _turns: Turns

    def view(self, chat: LocalChat) -> ChatView:
        live, facts, device = chat.live, chat.facts, self._membership.name
        place = self._checkouts.place(live.folder) if live.folder else None
        changes = self._checkouts.changes(place.checkout if place else None)
        hides_parent = facts.parent and not chat.private and self._registry.is_private(facts.parent)
        return ChatView(
            id=live.id,
            address=f"{live.id}@{device}",
            title=chat.title,
            device=device,
            harness=live.harness,
            project=place.project if place else None,
            status=live.status,
            branch=place.branch if place else None,
            checkout=place.shown if place else None,
            uncommitted_files=self._public_files(chat, changes.files, place.checkout if place else None),
            uncommitted_count=changes.count,
            access=live.access.level if live.access else None,
            skips_prompts=bool(live.access and live.access.skips_prompts),
            parent=None if hides_parent else facts.parent,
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

    def _public_files(self, chat: LocalChat, files: list[str], base: Path | str | None) -> list[str]:
        """A public chat's checkout can have a private folder inside it."""
        privacy = self._registry.privacy
        if chat.private or not (files and privacy.in_use):
            return files
        return [file for file in files if not privacy.conceals(os.path.normpath(Path(base or "", file)))]

    async def refresh(self, id: str) -> None:
        """Before a view that is to be right about a chat that may be new."""
        await self._registry.decided(id)
        if (chat := self._registry.get(id)) and chat.live.folder:
            await self._checkouts.refresh_places([chat.live.folder])

    async def prepare(self, name: str) -> None:
        """Before `find`."""
        await self._tracer.catch_up()
        if addresses.branch_of(name):
            await self._checkouts.refresh_places(self._registry.folders())

    def recent(self, viewer: Viewer, count: int) -> Listing:
        """With no wait for git."""
        chats, total = self._registry.recent(viewer, archived=False)
        return Listing([self.view(chat) for chat in islice(chats, count)], max(0, total - count))

    async def listing(self, viewer: Viewer, wanted: ListChats, without: str | None = None) -> Listing:
        await self._tracer.catch_up()
        if wanted.project:
            await self._checkouts.refresh_places(self._registry.folders())
        page, more = self._page(viewer, wanted, without)
        await self._checkouts.refresh({chat.live.folder for chat in page if chat.live.folder})
        if self._registry.privacy.in_use:  # one may have become private meanwhile
            page, more = self._page(viewer, wanted, without)
        return Listing([self.view(chat) for chat in page], more)

    def _page(self, viewer: Viewer, wanted: ListChats, without: str | None) -> tuple[list[LocalChat], int]:
        chats, total = self._registry.recent(viewer, archived=wanted.archived, without=without)
        if project := wanted.project:
            folders = {folder for folder in self._registry.folders() if self._in_project(folder, project)}
            kept = [chat for chat in chats if chat.live.folder in folders]
            chats, total = iter(kept), len(kept)
        end = wanted.skip + wanted.count
        return list(islice(chats, wanted.skip, end)), max(0, total - end)

    def _in_project(self, folder: str, project: str) -> bool:
        place = self._checkouts.place(folder)
        paths = [legible(str(path)) for path in (place.folder, place.checkout, place.repository) if path]
        return project.rstrip("/") in paths or fold(project) == fold(place.project)

    def find(self, name: str, viewer: Viewer) -> Listing:
        found = self._registry.matching(name, viewer)
        found.sort(
            key=lambda chat: (chat.id != name, chat.archived, chat.live.is_closed, -chat.live.last_activity)
        )
        return Listing(
            [self.view(chat) for chat in found[: limits.LIST_LENGTH]], max(0, len(found) - limits.LIST_LENGTH)
        )

    async def cleared(self, id: str, viewer: Viewer) -> LocalChat:
        """The last step before a chat's words are shown. Raises if the viewer may not see them after all."""
        if viewer is not Viewer.PERSON:
            await self._tracer.trace_now(id)
            await self._registry.decided(id)
        return self._registry.require(id, viewer)

    async def transcript(self, id: str, viewer: Viewer, turns: int) -> Transcript:
        """As its harness has it: neither masked nor cleared."""
        chat = self._registry.require(id, viewer)
        check_in_use(chat)
        try:
            return await self._registry.harness(chat).read(chat.live, turns)
        except PeerhailError:
            if viewer is not Viewer.PERSON:
                await self.cleared(id, viewer)  # an error can name a file
            raise

    async def read(self, id: str, viewer: Viewer, turns: int) -> Reading:
        if not 0 < turns <= limits.READ_TURNS:
            raise PeerhailError(
                "too_long" if turns > 0 else "usage", f"A read takes 1 to {limits.READ_TURNS} turns."
            )
        await self.refresh(id)
        transcript = await self.transcript(id, viewer, turns)
        texts = await shareable(
            *(text for turn in transcript.turns[-turns:] for text in (turn.prompt, turn.reply))
        )
        chat = await self.cleared(id, viewer)
        shown = [Turn(prompt or "", reply) for prompt, reply in zip(texts[::2], texts[1::2], strict=True)]
        files = self._public_files(chat, transcript.files[-limits.READ_FILES :], chat.live.folder)
        return Reading(self.view(chat), shown, [file[-_PATH_LENGTH:] for file in files])
