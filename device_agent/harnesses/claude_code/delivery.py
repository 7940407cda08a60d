"""One parcel, from its posting until the transcript shows what became of it.

Claude Code acknowledges nothing. Its prompt hook is the gate, but no receipt: another hook may yet block the
text. Only a row in the transcript proves that the model has it. Giving a parcel up is always safe before the
gate, which turns away any text but that of the parcel that is out.
"""

from collections.abc import Callable
from pathlib import Path

from device_agent.concurrency import Alarm
from device_agent.harnesses.base import Parcel
from device_agent.harnesses.claude_code import envelope, transcripts
from device_agent.harnesses.kit import watching
from device_agent.model import Access, Why

# An idle chat takes a post in 50 ms and writes its rows every 100 ms. One that stays idle for this long has
# done all that it will.
SETTLE_S = 3.0

_HELD = Why("held", "Claude Code holds messages to that chat for its person (crossSessionInbound).")
_REFUSED = Why("refused", "That chat's Claude Code is set to refuse messages (crossSessionInbound).")
_BLOCKED = Why("refused", "A hook in that chat's Claude Code blocked the message.")


class Delivery:
    def __init__(
        self, parcel: Parcel, transcript: Path, refuses: Callable[[], bool], done: Callable[[], object]
    ) -> None:
        self.parcel = parcel
        self.text = envelope.sealed(parcel.text)
        self.offset = transcripts.size(transcript)
        self.posted = False
        self.admitted = False
        self.answered = False  # the model has replied since
        self._held = False
        self._blocked = False
        self._transcript = transcript
        self._position = self.offset
        self._refuses = refuses
        self._done = done
        self._silence = Alarm(self._give_up)
        self._unwatch = watching.follow(transcript, self.look)
        self._ended = False

    def is_in(self, text: str) -> bool:
        return f' parcel="{self.parcel.id}">' in text

    def admit(self, access: Access | None) -> bool:
        if self.admitted:
            return False
        self.admitted = self.parcel.admit(access)
        if not self.admitted:
            self.end(self.parcel.returned)
        return self.admitted

    def chat_is(self, *, idle: bool) -> None:
        if idle and not self._ended:
            self._silence.set(SETTLE_S)
        else:
            self._silence.cancel()

    def look(self) -> None:
        rows, self._position = transcripts.rows_after(self._transcript, self._position)
        for row in rows:
            if self.is_in(row.prompt or ""):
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
        elif self.answered or not self._transcript.exists():
            self.end(self.parcel.lost)
        else:
            self.end(self.parcel.returned)  # the turn was interrupted before it began

    def end(self, outcome: Callable[[], object]) -> None:
        if not self._ended:
            self._ended = True
            self._silence.cancel()
            self._unwatch()
            outcome()
            self._done()
