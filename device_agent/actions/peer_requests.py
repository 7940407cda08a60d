"""Answers other devices' questions, with the same reads that serve this device."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from msgspec.structs import replace

from device_agent.actions import chats, read
from device_agent.actions.wait import LOG as WAIT_LOG
from device_agent.chats.local import LocalChats, check_in_use
from device_agent.chats.peer_cache import PeerCache
from device_agent.chats.registry import Registry
from device_agent.config import Config
from device_agent.errors import PeerhailError
from device_agent.link.membership import Membership
from device_agent.link.schema import Announce, Answer, Ask, FindChat, ListChats, Ping, ReadChat, WaitForChat
from device_agent.model import Finding, Outcome
from device_agent.parts import Part
from device_agent.rules import limits
from device_agent.rules.activity import Activity, Step
from device_agent.rules.caller import Viewer
from device_agent.waiting.watch import LEASE_S, Watch

_LEASES_KEPT = 4096


class PeerRequests(Part):
    _config: Config
    _registry: Registry
    _local: LocalChats
    _peer_cache: PeerCache
    _membership: Membership
    _watch: Watch
    _activity: Activity

    def __post_init__(self) -> None:
        self._leases: dict[object, bool] = {}  # that have run out, and may be renewed

    async def answer(self, device: str, ask: Ask) -> Answer | None:
        viewer = Viewer.REMOTE_PERSON if ask.asker is None else Viewer.CHAT
        match ask.question:
            case Ping():
                return Answer(ask.id)
            case Announce() as news:
                self._peer_cache.take(device, news)
                return None
            case FindChat(name):
                with self._recording(chats.LOG, device, ask) as step:
                    step.target = name
                    await self._local.prepare(name)
                    return Answer(ask.id, listing=self._local.find(name, viewer))
            case ListChats() as wanted:
                with self._recording(chats.LOG, device, ask):
                    page = replace(wanted, count=min(wanted.count, limits.LIST_LENGTH))
                    return Answer(ask.id, listing=await self._local.listing(viewer, page))
            case ReadChat(chat, turns):
                with self._recording(read.LOG, device, ask, chat):
                    return Answer(ask.id, reading=await self._local.read(chat, viewer, turns))
            case WaitForChat() as wait:
                return Answer(ask.id, finding=await self._wait(device, ask, viewer, wait))

    async def _wait(self, device: str, ask: Ask, viewer: Viewer, wait: WaitForChat) -> Finding:
        """A wait leaves one row however often its lease is renewed. The asker's word alone renews none."""
        key = device, ask.asker, wait.chat, wait.message, wait.after
        is_renewal = self._leases.pop(key, False) and wait.again
        await self._registry.decided(wait.chat)
        with nullcontext() if is_renewal else self._recording(WAIT_LOG, device, ask, wait.chat):
            self._check_config()
            check_in_use(self._registry.require(wait.chat, viewer))
        finding = await self._lease(device, viewer, wait)
        if finding.outcome is Outcome.PENDING:
            self._leases[key] = True
            if len(self._leases) > _LEASES_KEPT:
                del self._leases[next(iter(self._leases))]
        return finding

    def _check_config(self) -> None:
        try:
            self._config.checked()
        except PeerhailError as error:
            raise PeerhailError(
                error.code, "That device's config.toml is broken. Run `peerhail status` there."
            ) from None

    async def _lease(self, device: str, viewer: Viewer, wait: WaitForChat) -> Finding:
        try:
            async with asyncio.timeout(LEASE_S):
                return await self._watch.here(device, viewer, wait)
        except TimeoutError:
            return Finding(self._local.view(self._registry.require(wait.chat, viewer)), Outcome.PENDING)

    @contextmanager
    def _recording(self, act: str, device: str, ask: Ask, id: str | None = None) -> Iterator[Step]:
        chat = self._registry.get(id) if id else None
        actor = f"{'person' if ask.asker is None else ask.asker}@{self._membership.name_of(device)}"
        with self._activity.recording(
            Step(act, actor, target=chat.title if chat else id, target_chat=id)
        ) as step:
            self._check_config()
            yield step

    def turned_away(self, device: str) -> None:
        detail = "It asked for something that this device does not offer to others."
        self._activity.add(
            Step("Remote Call Refused", self._membership.name_of(device), refusal="local_only", detail=detail)
        )
