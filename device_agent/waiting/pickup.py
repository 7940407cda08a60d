"""The mail and the turns of a chat that has no harness of ours: it takes messages from its waits."""

from msgspec import Struct
from msgspec.structs import replace

from device_agent.concurrency import first, within
from device_agent.harnesses.base import Parcel
from device_agent.harnesses.script import Listener, Scripts
from device_agent.link.schema import Mail, Message
from device_agent.messages.handover import Handover

_PARCEL = 8  # messages in one result: at their longest, about 10,000 tokens
# Mail that is there is handed over within a commit, unless the hand-over is pausing after a failed try.
_HAND_OVER_S = 35.0


class PickupTurn(Struct, frozen=True):
    messages: list[str] = []  # of the last parcel
    senders: list[str] = []  # their chats, until the turn ends
    reply: str | None = None
    texts: list[str] = []  # for the transcript, in case the agent ends before it hears that they were taken


def _after(said: str | None, more: str | None) -> str | None:
    return "\n\n".join(dict.fromkeys(filter(None, (said, more)))) or None


class Pickup:
    def __init__(self, scripts: Scripts, handover: Handover, listener: Listener, turn: PickupTurn) -> None:
        self._scripts = scripts
        self._handover = handover
        self._listener = listener
        self._out: tuple[object, PickupTurn] | None = None  # a parcel on its way: its request, and its turn
        self.turn = turn

    def sent(self, mail: Mail) -> None:
        if isinstance(mail, Message) and mail.chat in self.turn.senders:
            self.turn = replace(self.turn, reply=_after(self.turn.reply, mail.text))

    def end_turn(self, reply: str | None) -> None:
        self._listener.reply(_after(self.turn.reply, reply))
        self.turn = PickupTurn(self.turn.messages)

    async def take(self, request: object) -> tuple[Parcel, PickupTurn] | None:
        """None when the mail is gone after all: it expired, or failed the last check."""
        chat, handover = self._listener.chat.id, self._handover

        async def taking() -> tuple[Parcel, PickupTurn]:
            parcel = await self._scripts.take(self._listener, _PARCEL)
            letters = parcel.letters
            turn = PickupTurn(
                messages=[letter.id for letter in letters],
                senders=[letter.sender.partition("@")[0] for letter in letters],
                texts=[letter.text for letter in letters],
            )
            self._out = request, turn
            return parcel, turn

        async def gone() -> None:
            await within(_HAND_OVER_S, handover.changed.until(chat, lambda: not handover.has_mail(chat)))

        return await first(taking(), gone())

    def handed(self, *, taken: bool) -> None:
        """Mail counts as delivered only once the pipe has written it to the client."""
        if not self._out:
            return
        (_, turn), self._out = self._out, None
        if taken:
            self.turn = replace(turn, texts=[])
            self._listener.taken()
        else:
            self._listener.give_back()

    def unanswered(self, request: object) -> None:
        if self._out and self._out[0] == request:
            self.handed(taken=False)
