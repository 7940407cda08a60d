"""One parcel, from its posting until the transcript shows what became of it.

Claude Code acknowledges nothing. Its prompt hook is the gate, but no receipt: another hook may yet block the
text. Only a row in the transcript proves that the model has it.
"""

from collections.abc import Callable
from pathlib import Path

from device_agent.concurrency import Alarm
from device_agent.harnesses.base import Parcel
from device_agent.harnesses.claude_code import envelope
from device_agent.harnesses.claude_code.rows import rows
from device_agent.harnesses.kit import jsonl, watching
from device_agent.harnesses.kit.parcels import ParcelOut
from device_agent.model import Why

# An idle chat takes a post in 50 ms and writes its rows every 100 ms. One that stays idle for this long has
# done all that it will.
SETTLE_S = 3.0

_HELD = Why("held", "Claude Code holds messages to that chat for its person (crossSessionInbound).")
_REFUSED = Why("refused", "That chat's Claude Code is set to refuse messages (crossSessionInbound).")
_BLOCKED = Why("refused", "A hook in that chat's Claude Code blocked the message.")


class Delivery(ParcelOut):
    def __init__(
        self, parcel: Parcel, transcript: Path, refuses: Callable[[], bool], done: Callable[[], object]
    ) -> None:
        super().__init__(parcel, done)
        self.text = envelope.sealed(parcel.text)
        self.tail = jsonl.Tail(transcript)
        self.posted = False
        self.taken = False
        self.answered = False  # the model has replied since
        self._held = False
        self._blocked = False
        self._refuses = refuses
        self._silence = Alarm(self._give_up)
        self.cleanup.callback(self._silence.cancel)
        self.cleanup.callback(watching.follow(transcript, self.look))

    def chat_is(self, *, idle: bool) -> None:
        if idle and not self.ended:
            self._silence.set(SETTLE_S)
        else:
            self._silence.cancel()

    def look(self) -> None:
        for row in rows(self.tail.lines()):
            if self.is_in(row.prompt or ""):
                self.taken = True
                self.end(self.parcel.taken)
            elif row.notice.startswith("Held peer message") and envelope.SENDER in row.notice:
                self._held = True
                self.parcel.held(_HELD)
            elif self.admitted and row.notice and row.prevent_continuation:
                self._blocked = True  # or it was some other prompt: a hook can keep the text out of this row
                if self.is_in(row.notice):
                    self.end(lambda: self.parcel.refused(_BLOCKED))

    def _give_up(self) -> None:
        if self.admitted:
            self.conclude()
        elif self._refuses():
            self.end(lambda: self.parcel.refused(_REFUSED))
        elif not self._held:
            self.end(self.parcel.returned)

    def conclude(self) -> None:
        """The turn that admitted it is over, and its rows are written."""
        self.look()
        if self._blocked:
            self.end(lambda: self.parcel.refused(_BLOCKED))
        elif self.answered or not self.tail.path.exists():
            self.end(self.parcel.lost)
        else:
            self.end(self.parcel.returned)  # the turn was interrupted before it began
