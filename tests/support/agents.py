"""The real agent inside the test's process, with a clock and a harness that the test moves by hand.

That is for the rules, whose edges no real harness can be steered to. tests/harnesses has the real ones.
"""

import asyncio
import itertools
import time
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from broker.protocol.codes import FriendInvite, Invite, SignupCode
from broker.protocol.origin import Endpoint
from device_agent.account.invitations import Invitations
from device_agent.agent import Agent
from device_agent.approvals.approvals import Terms
from device_agent.dispatch.action import ACTIONS
from device_agent.dispatch.dispatcher import Dispatcher
from device_agent.errors import PeerhailError
from device_agent.friends.friendship import Friendship
from device_agent.harnesses.base import Chat, Past
from device_agent.home import Home
from device_agent.model import Ability, Access, Level, Status, Transcript, Turn
from device_agent.rules.caller import Caller
from tests.support.waiting import soon

FULL = Access(Level.FULL)
_ABILITIES = frozenset(Ability) - {Ability.RENAME, Ability.ARCHIVE}
_numbers = itertools.count(1)


@contextmanager
def refused(code, words=None):
    with pytest.raises(PeerhailError, match=words) as caught:
        yield caught
    assert caught.value.code == code, caught.value


class Puppet:
    """A harness whose chats take mail at once and stay busy until the test ends their turn."""

    def __init__(self, folder):
        self.folder = str(folder)
        self.host = None
        self.chats = {}
        self.turns = {}
        self.shown = {}  # by chat: every parcel's text
        self.launches = {}
        self.pasts = {}
        self.parcels = []  # those that wait for the test, while `manual`
        self.manual = False

    def add(self, title, access=FULL, **more):
        id = more.pop("id", f"chat-{next(_numbers)}")
        fields = {"status": Status.IDLE, "can": _ABILITIES, "room": 4, "folder": self.folder} | more
        self.chats[id] = Chat(
            id=id, harness="puppet", title=title, last_activity=time.time(), access=access, **fields
        )
        self.turns[id], self.shown[id] = [], []
        self.host.report(self.chats[id])
        return Caller(id)

    def change(self, chat, **changes):
        self.chats[chat.chat] = replace(self.chats[chat.chat], **changes)
        self.host.report(self.chats[chat.chat])

    def prompt(self, chat, text="go on"):
        self.host.prompted(chat.chat)
        self.turns[chat.chat].append(Turn(text))
        self.change(chat, status=Status.BUSY)

    def finish(self, chat, reply="done", *ending):
        if turns := self.turns[chat.chat]:
            turns[-1] = replace(turns[-1], reply=reply)
        self.host.turn_ended(chat.chat, reply, *ending)
        self.change(chat, status=Status.IDLE)

    def take(self, id, parcel):
        if parcel.admit(self.chats[id].access):
            self.show(id, parcel)
            parcel.taken()

    def show(self, id, parcel):
        self.shown[id].append(parcel.text)
        self.turns[id].append(Turn(parcel.text))
        self.change(Caller(id), status=Status.BUSY)

    def seen_by(self, chat):
        return "\n".join(self.shown[chat.chat])

    async def open(self):
        for chat in self.chats.values():
            self.host.report(chat)

    async def close(self):
        pass

    async def nearest(self, origin):
        return 0 if "identify" in vars(self) else None  # a test has said whose calls these are

    async def identify(self, origin, meta):
        return None

    async def access(self, chat):
        return self.chats[chat.id].access

    async def read(self, chat, turns):
        return Transcript(self.turns[chat.id][-turns:])

    async def past(self, chat):
        return self.pasts.get(chat.id, Past())

    async def deliver(self, chat, parcel):
        if self.manual:
            self.parcels.append(parcel)
        else:
            self.take(chat.id, parcel)

    async def shows(self, chat, message):
        return any(message in text for text in self.shown[chat.id])

    async def stop(self, chat):
        if running := self.chats[chat.id].status is Status.BUSY:
            self.finish(Caller(chat.id), None)
        return running

    async def start(self, launch):
        await asyncio.sleep(0)
        launch.born(id := f"chat-{next(_numbers)}")
        self.launches[id] = launch
        self.add(launch.title, launch.access or FULL, id=id, status=Status.BUSY, folder=launch.folder)
        self.turns[id].append(Turn(launch.prompt))
        return id


class Doing:
    """The actions as methods: the caller, and then the request's arguments in their order or by name."""

    def __init__(self, agent):
        self._dispatcher = agent.parts[Dispatcher]

    def __getattr__(self, name):
        action = ACTIONS[name]

        def perform(caller, *values, **named):
            arguments = dict(zip(action.request.__struct_fields__, values, strict=False)) | named
            return self._dispatcher.perform(action, caller, arguments)

        return perform


class Station:
    """An agent with a puppet harness. The person approves everything, unless `approving` is off."""

    def __init__(self, folder, name):
        self.name = name
        self.home = Home(folder / name)
        self.home.create()
        self.project = folder / f"{name}-project"
        self.project.mkdir()
        self.puppet = Puppet(self.project)
        self.skipped_s = 0
        self.approving = True
        self.agent = None

    async def start(self):
        self.agent = agent = Agent(self.home, lambda: time.time() + self.skipped_s)
        self.do = Doing(agent)
        if not agent.membership.roster:
            await agent.account.rename(self.name)
        self.puppet.host = agent.host
        agent.registry.harnesses["puppet"] = self.puppet
        await self.puppet.open()
        agent.approvals.arrived.listen(
            lambda _: self.approving and agent.background.spawn(self._approve_all())
        )
        await agent.start()
        await agent.link.ready()
        return self

    async def _approve_all(self):
        for approval in self.agent.pending.all():
            if approval.action not in ("take", "run", "result"):
                await self.answer(approval)

    async def answer(self, approval, yes=True, **terms):
        await self.agent.pending.answer(approval.id, yes, Terms(**terms))

    async def asked(self):
        """The oldest request that waits for the person."""
        return (await soon(self.agent.pending.all))[0]

    async def stop(self):
        if agent := self.agent:
            self.agent = None
            await agent.stop()

    async def restart(self):
        await self.stop()
        await self.start()

    def configure(self, text):
        with open(self.home.config, "w") as file:
            file.write(text)

    @property
    def id(self):
        return self.agent.membership.keys.id

    def sent(self, report):
        return self.agent.sending.report(self.agent.outbox.get(report.id))

    async def ended(self, report):
        await soon(lambda: self.sent(report).state.final)
        return self.sent(report)

    async def sign_up(self, broker, url=None):
        return await self.agent.account.create(
            SignupCode(Endpoint(url or broker.url), await broker.signup_secret())
        )

    async def _invite(self, kind, *more):
        return (await self.agent.parts[Invitations].make(kind, self.agent.membership.papers.broker, *more))[0]

    async def join(self, inviter):
        await self.agent.account.join(await inviter._invite(Invite), self.name)
        await self.meets(inviter)

    async def meets(self, other):
        await soon(lambda: self.agent.link.is_online(other.id) and other.agent.link.is_online(self.id))

    async def befriend(self, other):
        await self.agent.parts[Friendship].begin(await other._invite(FriendInvite, self.name), other.name)
