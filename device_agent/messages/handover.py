"""Takes mail from the inbox to its chat: one parcel at a time for each chat, each sender's in order.

Mail is marked as handed, on disk, before a harness sees it. So after a crash we know which hand-overs are
in doubt, and ask the harness what became of them before anything else goes to that chat.
"""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial
from itertools import islice

from msgspec.structs import replace

from device_agent.chats.registry import LocalChat, Registry
from device_agent.chats.turns import Turns
from device_agent.concurrency import Alarm, Background, Signal
from device_agent.link.membership import Membership
from device_agent.link.schema import Mail, Message
from device_agent.messages.admission import Admission
from device_agent.messages.inbox import Inbox, Received
from device_agent.messages.parcel import OpenParcel, hops_of
from device_agent.messages.replies import Replies, is_away
from device_agent.model import Clock, State, Status, Why
from device_agent.parts import Part
from device_agent.store.database import Database

log = logging.getLogger(__name__)

# The pause before a parcel that came back goes out again; it doubles while they keep coming back.
_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 30.0
_PAGE = 64

_UNKNOWN = Why(
    "unconfirmed", "The hand-over was interrupted, and nothing shows whether the chat got the message."
)


class Handover(Part):
    _database: Database
    _clock: Clock
    _inbox: Inbox
    _membership: Membership
    _registry: Registry
    _admission: Admission
    _turns: Turns
    _replies: Replies
    _background: Background

    def __post_init__(self) -> None:
        self._out: dict[str, OpenParcel] = {}
        self._resting: set[str] = set()
        self._pauses: dict[str, float] = {}
        # Chats with mail in doubt, and whether we have asked already while the chat was closed.
        self._in_doubt = dict.fromkeys(self._inbox.open_chats(), False)
        self._due: set[str] = set()
        self._round = Alarm(self._serve_due)
        self._expiry = Alarm(self._expire)
        self.changed = Signal()  # by chat: the chat, its mail or its turn
        self._expiry.set()

    def expect(self, item: Received, mail: Mail) -> None:
        self._expiry.set(mail.expires_at - self._clock())

    def has_mail(self, chat: str) -> bool:
        return self.newest_mail(chat) is not None

    def owes_turn(self, chat: str) -> bool:
        """It has mail to take, or has taken some in a turn that has not ended, whatever its status says."""
        return self.has_mail(chat) or bool(self._inbox.in_turn(chat))

    def newest_mail(self, chat: str) -> int | None:
        """The number of the latest of the first few messages that the chat could take."""
        return max((item.number for item in islice(self._ready(chat), _PAGE)), default=None)

    def _ready(self, chat: str) -> Iterator[Received]:
        """Open mail, but for what is held and whatever its sender wrote after it."""
        blocked: set[tuple[str, str | None]] = set()
        after = 0
        while page := self._inbox.waiting(chat, _PAGE, after):
            for item in page:
                author = item.mail.author if isinstance(item.mail, Message) else None
                sender = item.peer, author.chat if author else None
                if item.state is State.HELD:
                    blocked.add(sender)
                elif sender not in blocked:
                    yield item
            if len(page) < _PAGE:
                return
            after = page[-1].number

    def poke(self, chat: str) -> None:
        self._due.add(chat)
        self._round.set()
        self.changed.fire(chat)

    def _serve_due(self) -> None:
        due, self._due = self._due, set()
        for id in due:
            chat = self._registry.get(id)
            closed = not chat or chat.live.status is Status.CLOSED
            if closed and (parcel := self._out.get(id)):
                parcel.lost()
            if closed and self._inbox.in_turn(id):
                self._in_doubt.setdefault(id, False)  # or a later turn's reply would pass for this one's
            if not chat or id in self._out or id in self._resting:
                continue
            if id in self._in_doubt:
                if not (is_away(chat) and self._in_doubt[id]):
                    self._resting.add(id)
                    self._background.spawn(self._settle_doubts(chat))
            elif not (closed or chat.undecided) and (items := list(islice(self._ready(id), chat.live.room))):
                self._hand_over(chat, items)

    def _hand_over(self, chat: LocalChat, items: list[Received]) -> None:
        # A chat that sent a notice back for its access has shown that the reported one cannot be relied on.
        live = replace(chat.live, access=None) if self._pauses.get(chat.id, 0) > 1 else chat.live
        parts = self._inbox, self._membership, self._admission, self._turns
        parcel = OpenParcel(live, items, self._clock(), *parts, partial(self._ended, chat.id))
        self._out[chat.id] = parcel
        for item in items:
            self._inbox.hand(item)
        self._database.after_commit(lambda: self._background.spawn(self._deliver(chat, parcel)))

    async def _deliver(self, chat: LocalChat, parcel: OpenParcel) -> None:
        try:
            if not parcel.ended:
                await self._registry.harness(chat).deliver(chat.live, parcel)
        except Exception:
            log.exception("a hand-over to a %s chat failed", chat.live.harness)
            parcel.lost()

    def _ended(self, chat: str, outcome: State | None) -> None:
        if self._out.pop(chat).thinned:
            self._pauses.pop(chat, None)  # it came back for the mail's sake, not the chat's
        if outcome is None:
            self._in_doubt[chat] = False
        if outcome in (State.RECEIVED, None):
            self._expiry.set()
            self._rest(chat)
        else:
            self._pauses.pop(chat, None)
            self.poke(chat)

    def _rest(self, chat: str) -> None:
        pause = self._pauses[chat] = min(2 * self._pauses.get(chat, _FIRST_PAUSE_S / 2), _LONGEST_PAUSE_S)
        self._resting.add(chat)
        self._background.spawn(self._resume(chat, pause))

    async def _resume(self, chat: str, after_s: float) -> None:
        await asyncio.sleep(after_s)
        self._resting.discard(chat)
        self.poke(chat)

    def doubt_all(self, _: str) -> None:
        """The disk lost writes, so what we remember of any hand-over may be ahead of it."""
        for parcel in list(self._out.values()):
            parcel.lost()
        for chat in self._inbox.open_chats():
            self._in_doubt[chat] = False
            if chat not in self._resting:
                self._rest(chat)

    async def _settle_doubts(self, chat: LocalChat) -> None:
        try:
            settled = await self._look_for_mail(chat, is_away(chat))
            settled &= await self._replies.recover(chat.id)
        except Exception:
            log.exception("could not learn what a %s chat has taken", chat.live.harness)
            self._rest(chat.id)
            return
        if settled:
            del self._in_doubt[chat.id]
        else:
            self._in_doubt[chat.id] = True
        self._resting.discard(chat.id)
        self._expiry.set()
        self.poke(chat.id)

    async def _look_for_mail(self, chat: LocalChat, closed: bool) -> bool:
        """Mail not marked as handed is looked for too, until some is missing: the disk may be a backup."""
        settled, suspicious = True, True
        for item in self._inbox.waiting(chat.id, -1):
            if not (item.handed or suspicious):
                continue
            shown = await self._registry.harness(chat).shows(chat.live, item.mail.id)
            if shown:
                self._inbox.set(item, State.DELIVERED)
                self._turns.took(chat.live, hops_of(item.mail))
            elif not item.handed:
                suspicious = False
            elif shown is False:
                self._inbox.set(item, State.RECEIVED)
            elif closed:
                settled = False  # it may be able to say once it runs again
            else:
                self._inbox.set(item, State.UNCONFIRMED, _UNKNOWN)
        return settled

    def _expire(self) -> None:
        if (soonest := self._inbox.expire()) is not None:
            self._expiry.set(soonest - self._clock())

    def sweep(self) -> None:
        self._expire()
        for item in self._inbox.overdue():
            if item.mail.chat not in self._out:
                self._inbox.set(item, State.UNCONFIRMED, _UNKNOWN)

    def close(self) -> None:
        self._round.cancel()
        self._expiry.cancel()
