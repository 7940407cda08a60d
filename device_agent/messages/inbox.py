"""The receiver's half of delivery: mail is accepted once and in order, and every change is receipted."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from broker.protocol.wire import encode
from device_agent.concurrency import Signal
from device_agent.link.schema import Mail, Receipt, Resend, decode_mail
from device_agent.messages import sequence
from device_agent.messages.outbox import decode_why
from device_agent.messages.sequence import Arrival
from device_agent.model import Clock, State, Why
from device_agent.store.database import Database

# Past its floor, a final receipt is still kept this long, for the sake of the reply beside it.
_HISTORY_S = 7 * 86400
_HISTORY_ROWS = 100_000

EXPIRED = Why("expired", "The chat did not take the message before it expired.")
_FORGOTTEN = Why(
    "unconfirmed", "The receiving device has passed this message's place, and has no record of it."
)
_COLUMNS = "number, peer, mail, state, why, handed, released, in_turn, reply, cut"


class Received(Struct, frozen=True):
    number: int
    peer: str
    mail: Mail
    state: State
    why: Why | None = None
    handed: bool = False
    released: bool = False
    in_turn: bool = False
    reply: str | None = None
    cut: str | None = None  # why the reply is not whole


def _received(row: Any) -> Received:
    number, peer, mail, state, why, handed, released, in_turn, reply, cut = row
    flags = bool(handed), bool(released), bool(in_turn)
    return Received(
        number, peer, decode_mail(mail), State(state), why and decode_why(why), *flags, reply, cut
    )


class Inbox:
    """`tell` is given each receipt as it is written. It must not let one leave before the next commit."""

    def __init__(
        self, database: Database, clock: Clock, tell: Callable[[str, Receipt | Resend], None]
    ) -> None:
        self._db = database
        self._clock = clock
        self._tell = tell
        self.changed = Signal()  # by chat

    def accept(self, peer: str, mail: Mail) -> Received | None:
        """The mail as stored, if it is new and its turn has come."""
        expected = max(mail.floor, self._expected(peer))
        known = self._db.rows(
            "SELECT state, revision, why FROM inbox WHERE peer = ? AND id = ?", peer, mail.id
        )
        arrival = sequence.arrival(mail.seq, expected, known=bool(known))
        self._db.write(
            """INSERT INTO counters (peer, next_in, floor_in) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET next_in = ?2, floor_in = max(floor_in, ?3)""",
            *(peer, expected + (arrival is Arrival.ACCEPT), mail.floor),
        )
        match arrival:
            case Arrival.ACCEPT:
                return self._store(peer, mail)
            case Arrival.REPEAT:
                state, revision, why = known[0]
                self._tell(peer, Receipt(mail.id, State(state), revision, expected, why and decode_why(why)))
            case Arrival.GAP:
                self._tell(peer, Resend(expected))
            case Arrival.FORGOTTEN:
                self._tell(peer, Receipt(mail.id, State.UNCONFIRMED, 0, expected, _FORGOTTEN))
        return None

    def _expected(self, peer: str) -> int:
        return self._db.value("SELECT next_in FROM counters WHERE peer = ?", peer) or 0

    def _store(self, peer: str, mail: Mail) -> Received:
        ((number,),) = self._db.write(
            """INSERT INTO inbox (peer, id, seq, chat, mail, state, expires_at)
               VALUES (?,?,?,?,?,?,?) RETURNING number""",
            *(peer, mail.id, mail.seq, mail.chat, encode(mail), State.RECEIVED, mail.expires_at),
        )
        self._tell(peer, Receipt(mail.id, State.RECEIVED, 1, mail.seq + 1))
        self.changed.fire(mail.chat)
        return Received(number, peer, mail, State.RECEIVED)

    def set(self, item: Received, state: State, why: Why | None = None, *, handed: bool = False) -> None:
        """Moves open mail to `state`, and says so to its sender. Mail that has ended stays as it is."""
        rows = self._db.write(
            """UPDATE inbox
               SET state = ?, why = ?, handed = ?, in_turn = ?, ended_at = ?, revision = revision + 1
               WHERE number = ? AND ended_at IS NULL
               RETURNING revision, (SELECT next_in FROM counters WHERE peer = ?)""",
            *(state, why and encode(why), handed, state is State.DELIVERED and bool(item.mail.chat)),
            *(self._clock() if state.final else None, item.number, item.peer),
        )
        for revision, expected in rows:
            self._tell(item.peer, Receipt(item.mail.id, state, revision, expected, why))
            self.changed.fire(item.mail.chat)

    def hand(self, item: Received) -> None:
        """From here on, the mail may be in its chat without our knowing."""
        self._db.write("UPDATE inbox SET handed = 1 WHERE number = ?", item.number)

    def release(self, item: Received) -> None:
        self._db.write("UPDATE inbox SET released = 1 WHERE number = ?", item.number)
        self.set(item, State.RECEIVED)

    def abandon(self, peer: str, why: Why) -> None:
        """The peer will ask for no receipt again, so none need be kept for it."""
        for item in self.open_mail(peer):
            if not item.handed:
                self.set(item, State.REFUSED, why)
        self._db.write("UPDATE counters SET floor_in = next_in WHERE peer = ?", peer)

    def end_turn(
        self, chat: str, reply: str | None, cut: str | None = None, only: Received | None = None
    ) -> None:
        self._db.write(
            """UPDATE inbox SET in_turn = 0, reply = ?1, cut = ?4
               WHERE chat = ?2 AND in_turn AND (?3 IS NULL OR number = ?3)""",
            *(reply, chat, only and only.number, cut),
        )
        self.changed.fire(chat)

    def _select(self, where: str, *values: object) -> list[Received]:
        return [
            _received(row) for row in self._db.rows(f"SELECT {_COLUMNS} FROM inbox WHERE {where}", *values)
        ]

    def get(self, peer: str, id: str) -> Received | None:
        return next(iter(self._select("peer = ? AND id = ?", peer, id)), None)

    def waiting(self, chat: str, count: int, after: int = 0) -> list[Received]:
        """A chat's open mail, oldest first."""
        return self._select(
            "chat = ? AND ended_at IS NULL AND number > ? ORDER BY number LIMIT ?", chat, after, count
        )

    def open_mail(self, peer: str | None = None) -> list[Received]:
        return self._select("ended_at IS NULL AND (?1 IS NULL OR peer = ?1) ORDER BY chat, number", peer)

    def held(self) -> list[Received]:
        """What waits for the person here, as opposed to in a harness."""
        return self._select("state = 'held' AND NOT handed ORDER BY number")

    def open_count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM inbox WHERE ended_at IS NULL"))

    def open_chats(self) -> list[str]:
        """The chats with mail that waits, or whose turn with some has not been seen to end."""
        query = "SELECT chat FROM inbox WHERE ended_at IS NULL UNION SELECT chat FROM inbox WHERE in_turn"
        return [chat for (chat,) in self._db.rows(query)]

    def in_turn(self, chat: str) -> list[Received]:
        return self._select("chat = ? AND in_turn", chat)

    def latest(self, chat: str, count: int) -> list[Received]:
        return self._select("chat = ? ORDER BY number DESC LIMIT ?", chat, count)[::-1]

    def expire(self) -> float | None:
        """Ends the mail whose time is up, and returns when the next one's will be."""
        unhanded = "ended_at IS NULL AND NOT handed"
        for item in self._select(f"{unhanded} AND expires_at <= ?", self._clock()):
            self.set(item, State.EXPIRED, EXPIRED)
        soonest: float | None = self._db.value(f"SELECT min(expires_at) FROM inbox WHERE {unhanded}")
        return soonest

    def overdue(self) -> list[Received]:
        """Mail past its expiry, whose hand-over still has no known outcome."""
        return self._select("ended_at IS NULL AND handed AND expires_at <= ?", self._clock())

    def prune(self) -> None:
        self._db.write(
            """DELETE FROM inbox WHERE ended_at IS NOT NULL
               AND (ended_at < ? OR number <= (SELECT max(number) FROM inbox) - ?)
               AND seq < (SELECT floor_in FROM counters WHERE counters.peer = inbox.peer)""",
            self._clock() - _HISTORY_S,
            _HISTORY_ROWS,
        )
