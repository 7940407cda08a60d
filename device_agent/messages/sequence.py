"""The decisions of delivery, with no I/O. docs/delivery.md states the six rules that they serve.

Invariants, for one sender and one receiver:
- The receiver's `next` never falls, and mail is accepted only at `next`: once, and in order.
- The sender keeps and repeats mail until a final receipt, so the broker never holds the only copy.
- A final state never changes.
"""

from enum import Enum, auto

from device_agent.link.schema import Receipt
from device_agent.model import State

DEFAULT_TTL_S = 86400
MAX_TTL_S = 7 * 86400

# Only the receiver can say `expired`. One that stays silent this long past the expiry is given up on.
GIVE_UP_S = 30 * 86400

# A run of gaps asks for a resend many times over; they are served at most this often.
RESEND_PACE_S = 1.0


class Arrival(Enum):
    ACCEPT = auto()
    REPEAT = auto()  # gets its current receipt again
    GAP = auto()  # something before it is missing: ask for a resend
    FORGOTTEN = auto()  # its place was passed, and nothing shows by what


def arrival(seq: int, expected: int, *, known: bool) -> Arrival:
    """`expected` is the receiver's `next`, already raised to the sender's floor."""
    if known:
        return Arrival.REPEAT
    if seq == expected:
        return Arrival.ACCEPT
    return Arrival.GAP if seq > expected else Arrival.FORGOTTEN


def supersedes(receipt: Receipt, state: State, revision: int) -> bool:
    if state.final or receipt.state in (State.QUEUED, State.RELAYED):
        return False
    return receipt.state.final or receipt.revision > revision


def retry_delay(attempts: int, *, away: bool) -> float:
    """The slow timer. A recipient that is away sets off a resend by coming back, so more copies in its
    mailbox would help nothing."""
    return 6 * 3600.0 if away else min(3600.0, 10.0 * 2.0 ** min(attempts, 10))


def bounce_delay(attempts: int) -> float:
    return min(60.0, 2.0 ** min(attempts - 1, 6))
