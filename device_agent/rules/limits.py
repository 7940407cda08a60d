"""Every number that limits a chat, and the counting. None is a setting, and the person is never counted."""

import math

from msgspec import Struct

from device_agent.errors import PeerhailError
from device_agent.model import Clock
from device_agent.patience import WAIT_S
from device_agent.store.database import Database

TEXT_LENGTH = 4000  # code points: a message, a first message, a brief or a task
TITLE_LENGTH = 120
LIST_LENGTH = 60
WAITS_AT_ONCE = 1
CHATS_IN_A_WAIT = 32
OPEN_NOTICES = 32  # requests to be told in a message, for one chat
HOPS = 16
DEPTH = 2  # a chat this far below the person's starts no more
OPEN_PROPOSALS = 5
ROLE_AGENTS = 8
PENDING_TASKS = 10
APPROVAL_S = WAIT_S
OPEN_APPROVALS = 32  # for one chat
GRANT_MESSAGES = 50
GRANT_S = 8 * 3600

# A read fits one envelope even if every character takes four bytes.
READ_TURNS = 20
READ_LENGTH = 48_000
READ_FILES = 100

# What stands in for a turn where turns cannot be seen.
BLIND_TURN_S = 600
HOUR_S = 3600


class Limit(Struct, frozen=True):
    counter: str
    count: int
    what: str
    hourly: bool = False


MESSAGES = Limit("messages", 24, "messages sent")
MESSAGES_TO_ONE = Limit("messages to ", 6, "messages to one chat")
STOPS = Limit("stops", 3, "chats stopped")
STARTS = Limit("starts", 4, "chats started")
PROPOSALS = Limit("proposals", 5, "Orchestra proposals")
DEVICE_STARTS = Limit("hour: starts", 20, "chats started by chats on this device", hourly=True)
RECEIVED = Limit("hour: received", 30, "messages that one chat receives from other chats", hourly=True)


def checked_text(text: str, what: str = "message", length: int = TEXT_LENGTH) -> str:
    if not text.strip():
        raise PeerhailError("usage", f"The {what} is empty.")
    if len(text) > length:
        raise PeerhailError(
            "too_long",
            f"The {what} has {len(text):,} characters, and the limit is {length:,}. Shorten it; "
            "nothing was cut.",
        )
    return text


class Tally(Struct, frozen=True):
    """One limit, as it applies to one chat."""

    limit: Limit
    chat: str  # empty for the whole device
    target: str = ""
    shows_turns: bool = True


class Usage:
    """Check and count with no await in between, and calls at the same moment cannot pass a limit together."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self.load()

    def load(self, _: str = "") -> None:
        rows = self._database.rows("SELECT chat FROM usage WHERE counter NOT LIKE 'hour:%'")
        self._in_turn = {chat for (chat,) in rows}

    def check(self, *tallies: Tally) -> None:
        now = self._clock()
        for tally in tallies:
            limit = tally.limit
            window = HOUR_S if limit.hourly else None if tally.shows_turns else BLIND_TURN_S
            oldest = self._database.value(
                """SELECT at FROM usage WHERE chat = ? AND counter = ? AND at > ?
                   ORDER BY at DESC LIMIT 1 OFFSET ?""",
                *(tally.chat, limit.counter + tally.target, now - window if window else 0, limit.count - 1),
            )
            if oldest is None:
                continue
            if not window:
                raise PeerhailError(
                    "rate_limited",
                    f"The limit is {limit.count} {limit.what} in one turn. End this turn first.",
                )
            left = math.ceil(oldest + window - now)
            minutes = math.ceil(left / 60)
            raise PeerhailError(
                "rate_limited",
                f"The limit is {limit.count} {limit.what} in {window // 60} minutes. "
                f"A slot frees in {minutes} minute{'s' * (minutes != 1)}.",
                left,
            )

    def count(self, act: str, *tallies: Tally) -> None:
        for tally in tallies:
            counter = tally.limit.counter + tally.target
            self._database.write(
                "REPLACE INTO usage VALUES (?, ?, ?, ?)", counter, tally.chat, act, self._clock()
            )
            if not tally.limit.hourly:
                self._in_turn.add(tally.chat)

    def refund(self, act: str, *chats: str) -> None:
        for chat in chats:
            self._database.write("DELETE FROM usage WHERE chat = ? AND act = ?", chat, act)

    def end_turn(self, chat: str) -> None:
        if chat in self._in_turn:
            self._in_turn.remove(chat)
            self._database.write("DELETE FROM usage WHERE chat = ? AND counter NOT LIKE 'hour:%'", chat)

    def prune(self) -> None:
        now = self._clock()
        self._database.write(
            "DELETE FROM usage WHERE at < CASE WHEN counter LIKE 'hour:%' THEN ? ELSE ? END",
            now - HOUR_S,
            now - 7 * 86400,
        )
