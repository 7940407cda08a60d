"""Puts the agent's parts together. The one place that knows them all."""

import asyncio
import logging
import time
from pathlib import Path

from device_agent import launcher
from device_agent.chats.activity import Activity
from device_agent.chats.adapters import Adapters
from device_agent.chats.announcer import Announcer
from device_agent.chats.approvals import Approvals
from device_agent.chats.bookmarks import Bookmarks
from device_agent.chats.changes import Changes
from device_agent.chats.checkouts import Checkouts
from device_agent.chats.coordinator import Coordinator
from device_agent.chats.courier import Courier
from device_agent.chats.devices import Devices
from device_agent.chats.directory import Directory
from device_agent.chats.follows import Follows
from device_agent.chats.grants import Grants
from device_agent.chats.harness_host import HarnessHost
from device_agent.chats.installations import Installations
from device_agent.chats.limits import Usage
from device_agent.chats.local import LocalChats
from device_agent.chats.orchestra import Orchestra
from device_agent.chats.reception import Reception
from device_agent.chats.registry import Registry
from device_agent.chats.remembered import Remembered
from device_agent.chats.remote import Remote
from device_agent.chats.replies import Replies
from device_agent.chats.sending import Sending
from device_agent.chats.stalls import Stalls
from device_agent.chats.starts import Starts
from device_agent.chats.task_running import TaskRunning
from device_agent.chats.task_sending import TaskSending
from device_agent.chats.tasks import Tasks
from device_agent.chats.tracing import Tracer
from device_agent.chats.turns import Turns
from device_agent.chats.waits import Waits
from device_agent.chats.watch import Watch
from device_agent.concurrency import Background
from device_agent.config import Config
from device_agent.errors import PeerhailError
from device_agent.home import Home
from device_agent.hosting import Hosting
from device_agent.link.account import Account
from device_agent.link.calls import Message, Notice, Result, Task
from device_agent.link.carrier import Carrier
from device_agent.link.exchange import Exchange
from device_agent.link.friends import Friends
from device_agent.link.friendship import Friendship
from device_agent.link.invitations import Invitations
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.questions import Questions
from device_agent.model import Clock
from device_agent.notifications import Notifications
from device_agent.store.database import Database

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
        self.exchange = exchange = Exchange(database, membership, friends, link, background)
        self.carrier = Carrier(database, clock, membership, link, exchange)
        self.questions = Questions(database, clock, membership, link, exchange, background)
        self.account = Account(database, clock, membership, link, background)
        self.invitations = Invitations(clock, membership, link, self.account, friends, background)
        self.friendship = Friendship(membership, friends, exchange)

    def _build_chats(self) -> None:
        database, clock, config, background = self.database, self.clock, self.config, self.background
        membership, link, carrier, inbox = self.membership, self.link, self.carrier, self.carrier.inbox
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
        self.remembered = remembered = Remembered(database, membership, link)
        self.announcer = Announcer(config, membership, link, self.questions, registry, local)
        self.directory = directory = Directory(membership, link, self.questions, registry, local, remembered)
        self.reception = reception = Reception(
            database, clock, membership, inbox, registry, usage, approvals, activity
        )
        self.devices = Devices(clock, membership, link, reception)
        self.courier = courier = Courier(
            database, clock, inbox, registry, reception, turns, replies, background
        )
        self.sending = sending = Sending(
            database,
            clock,
            link=link,
            carrier=carrier,
            registry=registry,
            directory=directory,
            reception=reception,
            turns=turns,
            usage=usage,
            approvals=approvals,
            grants=self.grants,
        )
        watch = Watch(clock, link, carrier, registry, local, remembered, directory, courier, turns)
        self.bookmarks = bookmarks = Bookmarks(database, clock, carrier.outbox, registry, directory, turns)
        self.follows = follows = Follows(
            database,
            clock,
            registry=registry,
            turns=turns,
            reception=reception,
            courier=courier,
            sending=sending,
            watch=watch,
            bookmarks=bookmarks,
            background=background,
        )
        self.waits = Waits(registry, directory, courier, watch, bookmarks, follows)
        self.stalls = Stalls(clock, registry, approvals, background)
        self.remote = Remote(config, registry, local, remembered, reception, watch, activity)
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
        self.tasks = tasks = Tasks(database, clock, self.friends, carrier, approvals)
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
            carrier=carrier,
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
        self.carrier.receive(Message, self.reception.arrive, self.courier.expect)
        self.carrier.receive(Notice, self.courier.expect)
        self.carrier.receive(Task, self.task_running.task_arrived, self.courier.expect)
        self.carrier.receive(Result, self.task_sending.result_arrived)
        self.host.interruptions.listen(self.orchestra.stop_agents)
        self.stalls.began.listen(self.follows.stalled)
        self.questions.answerer = self.remote.answer
        self.exchange.turned_away.listen(self.remote.turned_away)
        self.approvals.arrived.listen(Notifications(self.config, self.background).announce)
        self.account.leaving.listen(lambda _: self.friendship.take_leave())
        self.membership.departed.listen(self.carrier.part_with)
        self.friends.departed.listen(self.carrier.part_with)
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
        self.courier.sweep()
        self.turns.prune(self.registry.get)
        parts = (
            self.carrier.outbox,
            self.carrier.inbox,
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
        self.carrier.close()
        self.database.commit()
        await self.link.stop()
        await self.background.close()
        await self.hosting.stop()
        self.courier.close()
        self.database.close()
