"""Puts the agent's parts together. The one place that knows them all."""

import asyncio
import logging
import time
from pathlib import Path

from device_agent import launcher
from device_agent.account.account import Account
from device_agent.account.devices import Devices
from device_agent.account.hosting import Hosting
from device_agent.account.invitations import Invitations
from device_agent.actions.peer_requests import PeerRequests
from device_agent.approvals.approvals import Approvals
from device_agent.approvals.notifications import Notifications
from device_agent.approvals.stalls import Stalls
from device_agent.chats.announcer import Announcer
from device_agent.chats.changes import Changes
from device_agent.chats.coordinator import Coordinator
from device_agent.chats.directory import Directory
from device_agent.chats.local import LocalChats
from device_agent.chats.peer_cache import PeerCache
from device_agent.chats.registry import Registry
from device_agent.chats.tracing import Tracer
from device_agent.chats.turns import Turns
from device_agent.checkouts.checkouts import Checkouts
from device_agent.concurrency import Background
from device_agent.config import Config
from device_agent.control.adapters import Adapters
from device_agent.control.harness_host import HarnessHost
from device_agent.control.installations import Installations
from device_agent.control.orchestra import Orchestra
from device_agent.control.starts import Starts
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
from device_agent.link.questions import Questions
from device_agent.link.schema import Message, Notice, Result, Task
from device_agent.messages.admission import Admission
from device_agent.messages.handover import Handover
from device_agent.messages.replies import Replies
from device_agent.messages.sending import Sending
from device_agent.messages.transfer import Transfer
from device_agent.model import Clock
from device_agent.rules.activity import Activity
from device_agent.rules.grants import Grants
from device_agent.rules.limits import Usage
from device_agent.store.database import Database
from device_agent.waiting.bookmarks import Bookmarks
from device_agent.waiting.follows import Follows
from device_agent.waiting.waits import Waits
from device_agent.waiting.watch import Watch

log = logging.getLogger(__name__)

_TIDY_S = 3600
_FIRST_TIDY_S = 60  # not at once, so that the start is quick


class Agent:
    def __init__(self, home: Home, clock: Clock = time.time) -> None:
        self.home = home
        self.clock = clock
        self.config = Config(Path(home.config))
        self.database = Database(home.database)
        self.background = Background()
        self.hosting = Hosting(home, self.database)
        self.stopping = asyncio.Event()
        self._build_link()
        self._build_chats()
        self._connect_parts()

    def _build_link(self) -> None:
        database, clock, background = self.database, self.clock, self.background
        self.membership = membership = Membership(database, Path(self.home.keys))
        self.link = link = Link(membership)
        self.friends = friends = Friends(database, membership, link, background)
        self.envelopes = envelopes = Envelopes(database, membership, friends, link, background)
        self.transfer = Transfer(database, clock, membership, link, envelopes)
        self.questions = Questions(database, clock, membership, link, envelopes, background)
        self.account = Account(database, clock, membership, link, background)
        self.invitations = Invitations(clock, membership, link, self.account, friends, background)
        self.friendship = Friendship(membership, friends, envelopes)

    def _build_chats(self) -> None:
        database, clock, config, background = self.database, self.clock, self.config, self.background
        membership, link, transfer, inbox = self.membership, self.link, self.transfer, self.transfer.inbox
        checkouts = Checkouts(background)
        self.registry = registry = Registry(database, clock, config, checkouts)
        self.tracer = tracer = Tracer(registry, checkouts, background)
        self.usage = usage = Usage(database, clock)
        self.turns = turns = Turns(database, clock, usage)
        replies = Replies(inbox, registry, background)
        self.activity = activity = Activity(database, clock)
        self.approvals = approvals = Approvals(clock, registry)
        self.grants = Grants(database, clock)
        self.local = local = LocalChats(membership, registry, checkouts, tracer, turns)
        self.peer_cache = peer_cache = PeerCache(database, membership, link)
        self.announcer = Announcer(config, membership, link, self.questions, registry, local)
        self.directory = directory = Directory(membership, link, self.questions, registry, local, peer_cache)
        self.admission = admission = Admission(
            database, clock, membership, inbox, registry, usage, approvals, activity
        )
        self.devices = Devices(clock, membership, link, admission)
        self.handover = handover = Handover(
            database, clock, inbox, registry, admission, turns, replies, background
        )
        self.sending = sending = Sending(
            database,
            clock,
            link=link,
            transfer=transfer,
            registry=registry,
            directory=directory,
            admission=admission,
            turns=turns,
            usage=usage,
            approvals=approvals,
            grants=self.grants,
        )
        watch = Watch(clock, link, transfer, registry, local, peer_cache, directory, handover, turns)
        self.bookmarks = bookmarks = Bookmarks(database, clock, transfer.outbox, registry, directory, turns)
        self.follows = follows = Follows(
            database,
            clock,
            registry=registry,
            turns=turns,
            admission=admission,
            handover=handover,
            sending=sending,
            watch=watch,
            bookmarks=bookmarks,
            background=background,
        )
        self.waits = Waits(registry, directory, handover, watch, bookmarks, follows)
        self.stalls = Stalls(clock, registry, approvals, background)
        self.remote = PeerRequests(config, registry, local, peer_cache, admission, watch, activity)
        installations = Installations(database, config)
        starts = Starts(membership, installations, registry, turns, usage, approvals, sending, background)
        self.orchestra = Orchestra(
            database,
            clock,
            config=config,
            registry=registry,
            usage=usage,
            approvals=approvals,
            starts=starts,
            watch=watch,
            background=background,
        )
        self.tasks = tasks = Tasks(database, clock, self.friends, transfer, approvals)
        self.task_sending = TaskSending(
            clock,
            tasks=tasks,
            friends=self.friends,
            inbox=inbox,
            registry=registry,
            usage=usage,
            approvals=approvals,
            sending=sending,
        )
        self.task_running = TaskRunning(
            database,
            clock,
            tasks=tasks,
            friends=self.friends,
            transfer=transfer,
            approvals=approvals,
            starts=starts,
            watch=watch,
            background=background,
        )
        self.coordinator = Coordinator(
            config=config,
            registry=registry,
            local=local,
            directory=directory,
            sending=sending,
            waits=self.waits,
            bookmarks=bookmarks,
            follows=follows,
            changes=Changes(registry, usage, approvals),
            starts=starts,
            orchestra=self.orchestra,
            tasks=self.task_sending,
            activity=activity,
        )
        self.host = HarnessHost(self.home, config, database, registry, checkouts, turns, replies, approvals)
        self.adapters = Adapters(self.host, installations, registry, sending)

    def _connect_parts(self) -> None:
        self.transfer.receive(Message, self.admission.arrive, self.handover.expect)
        self.transfer.receive(Notice, self.handover.expect)
        self.transfer.receive(Task, self.task_running.task_arrived, self.handover.expect)
        self.transfer.receive(Result, self.task_sending.result_arrived)
        self.host.interruptions.listen(self.orchestra.stop_agents)
        self.stalls.began.listen(self.follows.stalled)
        self.questions.answerer = self.remote.answer
        self.envelopes.turned_away.listen(self.remote.turned_away)
        self.approvals.arrived.listen(Notifications(self.config, self.background).announce)
        self.account.leaving.listen(lambda _: self.friendship.take_leave())
        self.membership.departed.listen(self.transfer.part_with)
        self.friends.departed.listen(self.transfer.part_with)
        self.link.changed.listen(lambda _: self.link.session or self.background.spawn(self.hosting.revive()))

    async def start(self) -> None:
        """Chats are found before the link opens, or mail for them would be refused as for no chat."""
        launcher.write(self.home)
        await self.adapters.open()
        self.follows.resume()
        self.task_running.resume()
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
        parts = (
            self.transfer.outbox,
            self.transfer.inbox,
            self.usage,
            self.grants,
            self.bookmarks,
            self.activity,
            self.registry,
            self.devices,
            self.orchestra,
            self.tasks,
            self.host.transcripts,
            self.hosting,
        )
        for part in parts:
            part.prune()

    async def stop(self) -> None:
        await self.adapters.close()
        self.announcer.flush()
        self.transfer.close()
        self.database.commit()
        await self.link.stop()
        await self.background.close()
        await self.hosting.stop()
        self.handover.close()
        self.database.close()
