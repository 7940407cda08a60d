"""Puts the agent's parts together, and makes every subscription between them."""

import asyncio
import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

from broker.protocol import frames
from broker.protocol.roster import Roster
from device_agent import actions, launcher
from device_agent.account.account import Account
from device_agent.account.admin_token import AdminToken
from device_agent.account.devices import Devices
from device_agent.account.hosting import Hosting
from device_agent.account.invitations import Invitations
from device_agent.actions.peer_requests import PeerRequests
from device_agent.api.server import Server
from device_agent.approvals.approvals import Approvals
from device_agent.approvals.notifications import Notifications
from device_agent.approvals.pending import Pending
from device_agent.approvals.stalls import Stalls
from device_agent.chats.announcer import Announcer
from device_agent.chats.peer_cache import PeerCache
from device_agent.chats.registry import Registry
from device_agent.chats.tracing import Tracer
from device_agent.chats.turns import Turns
from device_agent.checkouts.checkouts import Checkouts
from device_agent.concurrency import Background, Shutdown
from device_agent.config import Config
from device_agent.console.server import Console
from device_agent.control.adapters import Adapters
from device_agent.control.harness_host import HarnessHost
from device_agent.control.orchestra import Orchestra
from device_agent.errors import PeerhailError
from device_agent.friends.friendship import Friendship
from device_agent.friends.task_running import TaskRunning
from device_agent.friends.task_sending import TaskSending
from device_agent.friends.tasks import Tasks
from device_agent.home import Home
from device_agent.link.envelopes import Envelopes
from device_agent.link.friends import Friends
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.partings import Partings
from device_agent.link.questions import Questions
from device_agent.link.schema import (
    Answer,
    Ask,
    Message,
    Notice,
    Parting,
    Receipt,
    Rejected,
    Resend,
    Result,
    Stale,
    Task,
    UnknownMail,
)
from device_agent.mcp.mentions import Mentions
from device_agent.messages.admission import Admission
from device_agent.messages.handover import Handover
from device_agent.messages.inbox import Inbox
from device_agent.messages.outbox import Outbox
from device_agent.messages.sending import Sending
from device_agent.messages.transfer import Transfer
from device_agent.model import Clock
from device_agent.parts import Parts
from device_agent.rules.activity import Activity
from device_agent.rules.grants import Grants
from device_agent.rules.limits import Usage
from device_agent.store.database import Database
from device_agent.waiting.bookmarks import Bookmarks
from device_agent.waiting.follows import Follows

log = logging.getLogger(__name__)

_TIDY_S = 3600
_FIRST_TIDY_S = 60  # not at once, so that the start is quick


class Agent:
    def __init__(self, home: Home, clock: Clock = time.time) -> None:
        actions.declare_all()
        self.home = home
        self.config = Config(Path(home.config))
        self.database = Database(home.database)
        self.parts = parts = Parts({Home: home, Clock: clock, Config: self.config, Database: self.database})
        self.background = parts[Background]
        self.shutdown = parts[Shutdown]
        self.hosting = parts[Hosting]
        self.membership = parts[Membership]
        self.link = parts[Link]
        self.friends = parts[Friends]
        self.envelopes = parts[Envelopes]
        self.transfer = parts[Transfer]
        self.inbox = parts.add(self.transfer.inbox)
        self.outbox = parts.add(self.transfer.outbox)
        self.account = parts[Account]
        self.registry = parts[Registry]
        self.turns = parts[Turns]
        self.peer_cache = parts[PeerCache]
        self.activity = parts[Activity]
        self.approvals = parts[Approvals]
        self.admission = parts[Admission]
        self.handover = parts[Handover]
        self.sending = parts[Sending]
        self.follows = parts[Follows]
        self.host = parts[HarnessHost]
        self.adapters = parts[Adapters]
        self.pending = parts.add(Pending(self.approvals, self.admission, parts[Stalls], parts[TaskRunning]))
        self.server = parts[Server]
        self._route_calls()
        self._follow_link()
        self._follow_chats()
        self._follow_disk()
        self._refresh_views()

    def _route_calls(self) -> None:
        """From the broker's frames to the parts that act on what another device says."""
        parts, envelopes, transfer, handover = self.parts, self.envelopes, self.transfer, self.handover
        questions, peers = parts[Questions], parts[PeerRequests]
        self.link.handle(frames.Mail, envelopes.arrive)
        self.link.handle(frames.Live, envelopes.arrive)
        self.link.handle(frames.Knocked, parts[Invitations].knocked)
        self.link.handle(Roster, self.friends.learn)
        envelopes.handle(Message, transfer.accept)
        envelopes.handle(Task, transfer.accept)
        envelopes.handle(Result, transfer.accept)
        envelopes.handle(UnknownMail, transfer.accept)
        envelopes.handle(Receipt, self.outbox.receipt)
        envelopes.handle(Resend, transfer.resend)
        envelopes.handle(Ask, partial(questions.asked, peers.answer))
        envelopes.handle(Answer, questions.answered)
        envelopes.handle(Stale, questions.stale)
        envelopes.handle(Rejected, envelopes.rejected)
        envelopes.handle(Parting, parts[Friendship].parted)
        envelopes.turned_away.listen(peers.turned_away)
        envelopes.not_understood.listen(transfer.not_understood)
        transfer.receive(Message, self.admission.arrive, handover.expect)
        transfer.receive(Notice, handover.expect)
        transfer.receive(Task, parts[TaskRunning].task_arrived, handover.expect)
        transfer.receive(Result, parts[TaskSending].result_arrived)
        transfer.receive(UnknownMail, transfer.refuse_unknown)

    def _follow_link(self) -> None:
        parts, link, transfer = self.parts, self.link, self.transfer
        questions, absent = parts[Questions], self.peer_cache.doubt_absent
        link.changed.listen(
            parts[Partings].repeat,
            self._link_changed,
            transfer.link_changed,
            questions.all_disturbed,
            absent,
            self.sending.reconsider,
        )
        link.seen.listen(transfer.peer_seen, questions.disturbed, absent, self.sending.reconsider)
        link.store_lost.listen(lambda _: self.outbox.store_lost())
        questions.reachable.listen(parts[Announcer].greet)
        self.account.leaving.listen(self.friends.take_leave)
        self.membership.changed.listen(self._membership_changed)
        self.membership.departed.listen(questions.disturbed, self.peer_cache.part_with, transfer.part_with)
        self.friends.departed.listen(
            parts[TaskSending].part_with, parts[TaskRunning].part_with, transfer.part_with
        )

    def _link_changed(self, _: str) -> None:
        """Redis may have lost what a device has told the broker, so each connection tells it again."""
        parts, spawn = self.parts, self.background.spawn
        if self.link.session:
            spawn(self.friends.catch_up())
            spawn(parts[AdminToken].declare_again())
            spawn(self.account.finish_revoking())
            spawn(parts[Invitations].expect_again())
        else:
            spawn(self.hosting.revive())

    def _membership_changed(self, _: str) -> None:
        if not self.membership.roster:
            self.parts[Partings].forget_all()
            self.friends.remove_all()

    def _follow_chats(self) -> None:
        parts, registry, handover = self.parts, self.registry, self.handover
        announcer, stalls, orchestra = parts[Announcer], parts[Stalls], parts[Orchestra]
        parts[Checkouts].moved.listen(registry.folder_moved)
        registry.privacy.changed.listen(registry.judge_again)
        registry.privacy.wanted.listen(parts[Tracer].want)
        registry.changed.listen(
            announcer.chat_changed, handover.poke, stalls.chat_changed, orchestra.chat_changed
        )
        self.config.changed.listen(announcer.reconsider)
        self.turns.changed.listen(handover.poke)
        self.inbox.changed.listen(handover.poke)
        self.outbox.failed.listen(self.sending.failed)
        self.host.interruptions.listen(orchestra.stop_agents)
        stalls.began.listen(self.follows.stalled)
        self.approvals.arrived.listen(parts[Notifications].announce)

    def _follow_disk(self) -> None:
        """When the disk loses writes, memory must not promise them. Each shelf has reloaded by then."""
        self.database.rolled_back.listen(
            self.membership.load,
            # A later acknowledgement would cover the mail that was lost. A new connection brings it again.
            lambda _: self.link.session and self.link.session.abort(),
            self.transfer.forget_receipts,
            self.registry.roll_back,
            self.parts[Usage].load,
            self.handover.doubt_all,
        )

    def _refresh_views(self) -> None:
        """No topic of the console is one that a read changes, but for `activity`, which sets off no read.

        So pages that are open on two devices cannot keep each other reading.
        """
        for part in (self.registry, self.peer_cache, self.membership, self.friends, self.config):
            part.changed.listen(self.parts[Mentions].outdate)
        for signal, *topics in (
            (self.registry.changed, "chats"),
            (self.turns.changed, "chats"),
            (self.peer_cache.changed, "chats"),
            (self.link.changed, "devices", "chats", "mail"),
            (self.link.seen, "devices", "chats", "mail"),
            (self.membership.changed, "devices", "chats"),
            (self.config.changed, "devices"),
            (self.friends.changed, "friends", "requests"),
            (self.approvals.changed, "requests"),
            (self.inbox.changed, "mail", "requests"),
            (self.outbox.changed, "mail"),
            (self.activity.changed, "activity"),
        ):
            signal.listen(partial(self.parts[Console].note, tuple(topics)))

    async def start(self) -> None:
        """Chats are found before the link opens, or mail for them would be refused as for no chat."""
        launcher.write(self.home)
        await self.adapters.open()
        self.follows.resume()
        self.parts[TaskRunning].resume()
        self.background.spawn(self._go_online())
        self.background.spawn(self._keep_tidy())

    async def _go_online(self) -> None:
        if self.hosting.options:
            try:
                await self.hosting.start()
            except PeerhailError as error:
                log.error("%s", error)
        self.link.start()

    async def _keep_tidy(self) -> None:
        await asyncio.sleep(_FIRST_TIDY_S)
        while True:
            try:
                self.tidy()
            except PeerhailError as error:
                log.error("%s", error)
            await asyncio.sleep(_TIDY_S)

    def tidy(self) -> None:
        """Keeps what is on disk bounded."""
        self.handover.sweep()
        self.turns.prune(self.registry.get)
        kinds: Any = (Outbox, Inbox, Usage, Grants, Bookmarks, Activity, Registry, Devices, Orchestra, Tasks)
        for kind in kinds:
            self.parts[kind].prune()
        self.hosting.prune()
        self.host.transcripts.prune()

    async def stop(self) -> None:
        await self.adapters.close()
        self.parts[Announcer].flush()
        self.transfer.close()
        self.database.commit()
        await self.link.stop()
        await self.background.close()
        await self.hosting.stop()
        self.handover.close()
        self.database.close()
