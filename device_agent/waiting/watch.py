"""Watches one chat, here or on another device, until it has something to report."""

import asyncio
import math
from functools import partial

from msgspec.structs import replace

from broker.protocol.frames import Presence
from broker.protocol.quantities import format_duration
from device_agent.chats.directory import Directory, garbled
from device_agent.chats.local import LocalChats, check_in_use, shareable
from device_agent.chats.peer_cache import PeerCache
from device_agent.chats.registry import Registry
from device_agent.chats.turns import Turns
from device_agent.concurrency import first, within
from device_agent.errors import CUT_SHORT, EARLIER, NO_REPLY, PeerhailError
from device_agent.link.link import Link
from device_agent.link.questions import ANSWER_S
from device_agent.link.schema import WaitForChat
from device_agent.masking import mask
from device_agent.messages.handover import Handover
from device_agent.messages.inbox import Inbox
from device_agent.messages.outbox import Outbox
from device_agent.model import HERE, Clock, Ending, Finding, Outcome, Status, Why
from device_agent.parts import Part
from device_agent.rules.caller import Caller, Target, Viewer

# A remote wait is a lease: the other device forgets it after this long, and we ask again if we still care.
LEASE_S = 60.0
_PAUSE_S = 0.5

_BY_STATUS = {Status.NEEDS_INPUT: Outcome.NEEDS_INPUT, Status.CLOSED: Outcome.CLOSED}
_CLOCK_GRAIN_S = 1.0  # Codex gives a turn's end in whole seconds
_SILENT = Why(NO_REPLY, "The turn ended with no reply.")


def cut_short(cause: str) -> Why:
    return Why(CUT_SHORT, f"The turn was cut short, so this is not its whole answer: {mask(cause)}.")


def _earlier(age_s: float, cut: str | None) -> Why:
    when = f"{format_duration(max(0, age_s))} ago, before this wait began"
    return Why(
        EARLIER, f"This is an earlier reply, from a turn that {'was cut short' if cut else 'ended'} {when}."
    )


class Watch(Part):
    _clock: Clock
    _link: Link
    _registry: Registry
    _local: LocalChats
    _peer_cache: PeerCache
    _directory: Directory
    _handover: Handover
    _turns: Turns
    _inbox: Inbox
    _outbox: Outbox

    def check_in_reach(self, target: Target) -> None:
        """A device that is only reconnecting, or that this one cannot see for now, is waited for."""
        if target.local or not self._link.session:
            return
        if self._link.last_seen(target.device).presence is Presence.OFFLINE:
            raise PeerhailError(
                "device_offline",
                f"Cannot reach {target.chat.device}: it is offline. A message would wait for it.",
            )

    async def anywhere(self, caller: Caller, target: Target, wait: WaitForChat) -> Finding:
        if wait.message and (sent := self._outbox.get(wait.message)):
            if sent.state.failed:
                return Finding(self._directory.as_known(caller, target), Outcome.UNDELIVERED, why=sent.why)
            if sent.state.final:
                wait = replace(wait, delivered=True)
        if target.local:
            return await self.here(HERE, caller.viewer, wait)
        if wait.message:
            return await first(
                self._undelivered(target, wait.message), self._there(caller, target.device, wait)
            )
        return await self._there(caller, target.device, wait)

    async def here(self, peer: str, viewer: Viewer, wait: WaitForChat) -> Finding:
        """Goes by the state of things, not by events, so a wait that is asked again has missed nothing."""
        finding = await self._handover.changed.until(wait.chat, lambda: self._look(peer, viewer, wait))
        if not (wait.message or finding.outcome is Outcome.NEEDS_INPUT):
            finding = await self._with_last_reply(finding, viewer, wait)
        (reply,) = await shareable(finding.reply)
        await self._local.cleared(wait.chat, viewer)
        return replace(finding, reply=reply)

    async def _with_last_reply(self, finding: Finding, viewer: Viewer, wait: WaitForChat) -> Finding:
        progress, is_new = self._turns.progress(wait.chat), finding.chat.turns_ended > wait.after
        ending = Ending(progress.cut, progress.ended_at or None)
        if not (is_new and (reply := self._turns.last_reply(wait.chat))):
            # When the next turn has begun already, the one that ended is the one before it.
            begun = finding.chat.status.at_work and progress.running
            transcript = await self._local.transcript(wait.chat, viewer, 2)
            last = -2 if begun and transcript.turns[1:] else -1
            reply = transcript.turns[last].reply if transcript.turns else None
            if transcript.endings:
                ending = transcript.endings[last]
                # A command that the person runs in the chat makes it busy, and leaves no turn.
                is_new &= begun or (ending.at or math.inf) > progress.began_at - _CLOCK_GRAIN_S
        if is_new:
            return replace(finding, reply=reply, why=cut_short(ending.cut) if ending.cut else None)
        age_s = self._clock() - (ending.at or finding.chat.last_activity.timestamp())
        return replace(finding, reply=reply, why=_earlier(age_s, ending.cut) if reply else None)

    async def first_turn(self, chat: str) -> Finding:
        """Of a chat that the agent started for one answer."""
        return await self.here(HERE, Viewer.PERSON, WaitForChat(chat, message=None, after=0, for_reply=True))

    def _look(self, peer: str, viewer: Viewer, wait: WaitForChat) -> Finding | None:
        if viewer is not Viewer.PERSON and (chat := self._registry.get(wait.chat)) and chat.undecided:
            return None
        chat = self._registry.require(wait.chat, viewer)
        check_in_use(chat)
        status = chat.live.status
        if wait.message:
            item = self._inbox.get(peer, wait.message)
            if not item and wait.delivered:
                raise PeerhailError(
                    "not_found",
                    "The message was delivered, but its reply is no longer kept. The chat can be read.",
                )
            if item and item.mail.chat == chat.id and item.state.final and not item.in_turn:
                if item.state.failed:
                    return Finding(self._local.view(chat), Outcome.UNDELIVERED, why=item.why)
                is_missing = item.reply is None and chat.live.answers
                why = cut_short(item.cut) if item.cut else _SILENT if is_missing else None
                return Finding(self._local.view(chat), Outcome.FINISHED, item.reply, why)
            found = None if wait.for_reply else _BY_STATUS.get(status)
        elif self._turns.ended_count(chat.id) > wait.after:
            found = Outcome.FINISHED
        elif wait.for_reply:
            found = Outcome.CLOSED if status is Status.CLOSED else None
        elif status is Status.IDLE:
            found = None if self._handover.owes_turn(chat.id) else Outcome.FINISHED
        else:
            found = _BY_STATUS.get(status)
        return Finding(self._local.view(chat), found) if found else None

    async def _undelivered(self, target: Target, message: str) -> Finding:
        def look() -> Finding | None:
            sent = self._outbox.get(message)
            return (
                Finding(target.chat, Outcome.UNDELIVERED, why=sent.why)
                if sent and sent.state.failed
                else None
            )

        return await self._outbox.changed.until(message, look)

    async def _there(self, caller: Caller, device: str, wait: WaitForChat) -> Finding:
        while True:
            try:
                finding = (await self._directory.ask(caller, device, wait, LEASE_S + ANSWER_S)).finding
            except PeerhailError as error:
                if error.code != "device_offline":
                    raise
                await self._back(device)
            else:
                if not finding:
                    raise garbled()
                if finding.outcome is not Outcome.PENDING:
                    return replace(finding, chat=self._peer_cache.placed(device, finding.chat))
            wait = replace(wait, again=True)

    async def _back(self, device: str) -> None:
        """Until the device is online, or for a lease: it may have been revoked meanwhile."""
        if self._link.is_online(device):
            await asyncio.sleep(_PAUSE_S)
        online = partial(self._link.is_online, device)
        await within(
            LEASE_S, first(self._link.seen.until(device, online), self._link.changed.until("", online))
        )
