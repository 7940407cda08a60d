"""The sender's half of delivery: mail is kept and repeated until it has a final receipt."""

import json
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from broker.protocol.wire import encode
from device_agent.concurrency import Signal
from device_agent.errors import PeerhailError
from device_agent.link.schema import Mail, Receipt, decode_mail
from device_agent.messages import sequence
from device_agent.model import HERE, Clock, State, Why
from device_agent.store.database import Database

MAX_OPEN = 100_000
_HISTORY_S = 30 * 86400
_HISTORY_ROWS = 100_000

_GAVE_UP = Why("unconfirmed", "The device has not answered in the 30 days since the message expired.")
_COLUMNS = "peer, mail, from_chat, shown_to, state, why"
_NEXT = "SELECT next_out FROM counters WHERE peer = ?1"
_FLOOR = "SELECT min(seq) FROM outbox WHERE peer = ?1 AND ended_at IS NULL"

decode_why = msgspec.msgpack.Decoder(Why).decode


class Sent(Struct, frozen=True):
    peer: str
    mail: Mail
    from_chat: str | None
    shown_to: str
    state: State
    why: Why | None


def _sent(row: Any) -> Sent:
    peer, mail, from_chat, shown_to, state, why = row
    return Sent(peer, decode_mail(mail), from_chat, shown_to, State(state), why and decode_why(why))


class Outbox:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._db = database
        self._clock = clock
        self.changed = Signal()  # by message id
        self.failed = Signal()  # likewise, once, when it ends undelivered

    def add[M: Mail](self, peer: str, mail: M, *, from_chat: str | None, shown_to: str) -> M:
        """Keeps `mail`, and returns it with its place in the sequence."""
        ((seq, floor),) = self._db.rows(f"SELECT ({_NEXT}), ({_FLOOR})", peer)
        seq = seq or 1
        floor = floor or seq
        if seq - floor >= MAX_OPEN and self.open_count(peer) >= MAX_OPEN:
            raise PeerhailError("rate_limited", f"{MAX_OPEN:,} messages already wait for that device.")
        self._raise_counter(peer, seq + 1)
        mail = replace(mail, seq=seq, floor=floor)
        due_at = None if peer == HERE else 0
        self._db.write(
            """INSERT INTO outbox (id, peer, seq, chat, mail, from_chat, shown_to, state, due_at)
               VALUES (?,?,?,?,?,?,?,?,?)""",
            *(mail.id, peer, seq, mail.chat, encode(mail), from_chat, shown_to, State.QUEUED, due_at),
        )
        self.changed.fire(mail.id)
        return mail

    def get(self, id: str) -> Sent | None:
        return next(map(_sent, self._db.rows(f"SELECT {_COLUMNS} FROM outbox WHERE id = ?", id)), None)

    def progress(self, id: str) -> tuple[str, bool, bool]:
        """Its peer, whether it has left the queue, and whether it has ended or has a reason."""
        query = (
            "SELECT peer, state != 'queued', ended_at IS NOT NULL OR why IS NOT NULL FROM outbox WHERE id = ?"
        )
        return next(iter(self._db.rows(query, id)), (HERE, False, True))

    def latest(self, count: int, from_chat: str | None = None) -> list[Sent]:
        """Oldest first, and without the agent's own notices."""
        return self._latest(count, "from_chat = ?", from_chat) if from_chat else self._latest(count, "1")

    def latest_to(self, count: int, peer: str, chat: str) -> list[Sent]:
        """To a chat on another device. One here has its inbox."""
        return self._latest(count, "peer != '' AND peer = ? AND chat = ?", peer, chat)

    def _latest(self, count: int, where: str, *values: str) -> list[Sent]:
        query = f"SELECT {_COLUMNS} FROM outbox WHERE shown_to != '' AND {where} ORDER BY number DESC LIMIT ?"
        return [_sent(row) for row in reversed(self._db.rows(query, *values, count))]

    def open_count(self, peer: str | None = None) -> int:
        query = "SELECT count(*) FROM outbox WHERE ended_at IS NULL AND (?1 IS NULL OR peer = ?1)"
        return int(self._db.value(query, peer))

    def open_peers(self) -> list[str]:
        return [peer for (peer,) in self._db.rows("SELECT DISTINCT peer FROM outbox WHERE ended_at IS NULL")]

    def next_due(self) -> float | None:
        due: float | None = self._db.value("SELECT min(due_at) FROM outbox WHERE due_at IS NOT NULL")
        return due

    def take_due(self, count: int, is_away: Callable[[str], bool]) -> dict[str, list[Mail]]:
        """The mail to transmit now, by peer and in order, each with today's floor."""
        now = self._clock()
        rows = self._db.rows(
            """SELECT number, peer, mail, attempts FROM outbox WHERE due_at <= ?
               ORDER BY due_at, number LIMIT ?""",
            now,
            count,
        )
        due: dict[str, list[Mail]] = {}
        for number, peer, stored, attempts in sorted(rows):
            self._db.write(
                "UPDATE outbox SET attempts = attempts + 1, tried_at = ?, due_at = ? WHERE number = ?",
                *(now, now + sequence.retry_delay(attempts, away=is_away(peer)), number),
            )
            due.setdefault(peer, []).append(decode_mail(stored))
        for peer, mails in due.items():
            floor = self._floor(peer)
            mails[:] = [replace(mail, floor=floor) for mail in mails]
        return due

    def relayed(self, ids: list[str]) -> None:
        self._update_queued(ids, "state = ?2, why = NULL", State.RELAYED)

    def bounced(self, ids: list[str], why: Why) -> None:
        self._update_queued(ids, "why = ?2", encode(why))
        attempts = self._db.value("SELECT attempts FROM outbox WHERE id = ?", ids[0]) or 1
        due = self._clock() + sequence.bounce_delay(attempts)
        for id in ids:
            self._db.write("UPDATE outbox SET due_at = ? WHERE id = ? AND ended_at IS NULL", due, id)

    def _update_queued(self, ids: list[str], change: str, value: object) -> None:
        for (id,) in self._db.write(
            f"""UPDATE outbox SET {change}
                WHERE id IN (SELECT value FROM json_each(?1)) AND state = 'queued' RETURNING id""",
            *(json.dumps(ids), value),
        ):
            self.changed.fire(id)

    def explain(self, peer: str, why: Why) -> None:
        """Says why mail that has left for the peer has no receipt. Its receipt takes that away."""
        query = "UPDATE outbox SET why = ? WHERE peer = ? AND ended_at IS NULL AND state = 'relayed'"
        for (id,) in self._db.write(f"{query} RETURNING id", encode(why), peer):
            self.changed.fire(id)

    def receipt(self, peer: str, receipt: Receipt) -> None:
        query = f"SELECT state, revision, ({_NEXT}) FROM outbox WHERE peer = ?1 AND id = ?2"
        rows = self._db.rows(query, peer, receipt.id)
        if not rows or receipt.next > rows[0][2]:
            self._raise_counter(peer, receipt.next)
        if rows and sequence.supersedes(receipt, State(rows[0][0]), rows[0][1]):
            self._set(receipt.id, receipt.state, receipt.why, receipt.revision)

    def resend(self, peer: str, expected: int) -> None:
        """The receiver saw a gap. If what it lacks is final here, only a rising floor can close the gap."""
        first = self._db.value(
            "SELECT min(seq) FROM outbox WHERE peer = ? AND ended_at IS NULL AND seq >= ?", peer, expected
        )
        if first is not None and first in (expected, self._floor(peer)):
            tried = self._db.value(
                "SELECT tried_at FROM outbox WHERE peer = ? AND ended_at IS NULL AND seq = ?", peer, first
            )
            self._db.write(
                """UPDATE outbox SET due_at = ?1
                   WHERE peer = ?2 AND ended_at IS NULL AND seq >= ?3 AND due_at > ?1""",
                *(min(tried or 0, self._clock()) + sequence.RESEND_PACE_S, peer, first),
            )

    def hurry(self, peer: str | None = None, *, only_queued: bool = False) -> None:
        """Makes open mail due now: one peer's, or everyone's."""
        self._db.write(
            """UPDATE outbox SET due_at = 0, attempts = min(attempts, 1)
               WHERE due_at IS NOT NULL AND (?1 IS NULL OR peer = ?1) AND (NOT ?2 OR state = 'queued')""",
            peer,
            only_queued,
        )

    def store_lost(self) -> None:
        """What the broker said it had stored, it may have no longer."""
        for (id,) in self._db.write(
            "UPDATE outbox SET state = 'queued' WHERE due_at IS NOT NULL AND state = 'relayed' RETURNING id"
        ):
            self.changed.fire(id)
        self.hurry()

    def abandon(self, peer: str, why: Why) -> None:
        """No receipt will come from this peer.

        Mail that ever left may have been taken, so it is not `refused`.
        """
        for id, tried_at in self._db.rows(
            "SELECT id, tried_at FROM outbox WHERE peer = ? AND ended_at IS NULL", peer
        ):
            self._set(id, State.REFUSED if tried_at is None else State.UNCONFIRMED, why)

    def prune(self) -> None:
        now = self._clock()
        for id, stored in self._db.rows("SELECT id, mail FROM outbox WHERE due_at IS NOT NULL"):
            if now > decode_mail(stored).expires_at + sequence.GIVE_UP_S:
                self._set(id, State.UNCONFIRMED, _GAVE_UP)
        self._db.write(
            """DELETE FROM outbox WHERE ended_at IS NOT NULL
               AND (ended_at < ? OR number <= (SELECT max(number) FROM outbox) - ?)""",
            now - _HISTORY_S,
            _HISTORY_ROWS,
        )

    def _set(self, id: str, state: State, why: Why | None, revision: int = 0) -> None:
        self._db.write(
            """UPDATE outbox SET state = ?1, why = ?2, revision = ?3, ended_at = ?4,
               due_at = CASE WHEN ?4 IS NULL THEN due_at END WHERE id = ?5""",
            *(state, why and encode(why), revision, self._clock() if state.final else None, id),
        )
        self.changed.fire(id)
        if state.failed:
            self.failed.fire(id)

    def _floor(self, peer: str) -> int | None:
        floor: int | None = self._db.value(_FLOOR, peer)
        return floor

    def _raise_counter(self, peer: str, to: int) -> None:
        self._db.write(
            """INSERT INTO counters (peer, next_out) VALUES (?1, ?2)
               ON CONFLICT DO UPDATE SET next_out = ?2 WHERE next_out < ?2""",
            peer,
            to,
        )
