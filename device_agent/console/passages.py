"""The messages to and from a chat, as the console shows them."""

from datetime import datetime

from device_agent.console.prompts import Sender, Stretch
from device_agent.link.membership import Membership
from device_agent.link.schema import Mail, Message
from device_agent.masking import mask
from device_agent.messages.inbox import Inbox, Received
from device_agent.messages.outbox import Outbox, Sent
from device_agent.messages.sending import Sending
from device_agent.model import HERE, State, Turn, Value, moment
from device_agent.parts import Part

SHOWN = 50  # of a chat's messages, and of its activity rows


class Passage(Value, frozen=True, kw_only=True):
    """A message to or from a chat, and how far it has come."""

    id: str
    incoming: bool
    sender: Sender
    to: str | None = None  # set when the chat sent it
    text: str
    state: State
    reason: str | None
    overdue: bool = False
    sent_at: datetime


def attribute(turns: list[Turn], passages: list[Passage]) -> list[list[Stretch]]:
    """A script's prompts are bare message texts, in which anything like a label would be the sender's own.

    So its senders come from this device's records, matched by text from the newest back.
    """
    taken = [one for one in passages if one.incoming and one.state is State.DELIVERED]
    split = []
    for turn in reversed(turns):
        found = next((one for one in reversed(taken) if mask(one.text) == turn.prompt), None)
        if found:
            taken.remove(found)
        split.append([Stretch(turn.prompt, found.sender, found.id) if found else Stretch(turn.prompt)])
    return split[::-1]


def _sender(mail: Mail, device: str | None) -> Sender:
    if not isinstance(mail, Message):
        return Sender("peerhail")
    return Sender("chat", mail.author.title, device) if mail.author else Sender("person", None, device)


class Passages(Part):
    membership: Membership
    inbox: Inbox
    outbox: Outbox
    sending: Sending

    def of(self, chat: str, device: str) -> list[Passage]:
        """Those to the chat, then those from it, each oldest first."""
        if device != HERE:
            return [self._sent(one, incoming=True) for one in self.outbox.latest_to(SHOWN, device, chat)]
        passages = [self._received(one) for one in self.inbox.latest(chat, SHOWN)]
        passages += (self._sent(one, incoming=False) for one in self.outbox.latest(SHOWN, chat))
        return passages

    def _received(self, item: Received) -> Passage:
        return Passage(
            id=item.mail.id,
            incoming=True,
            sender=_sender(item.mail, None if item.peer == HERE else self.membership.name_of(item.peer)),
            text=item.mail.text,
            state=item.state,
            reason=item.why.message if item.why else None,
            sent_at=moment(item.mail.sent_at),
        )

    def _sent(self, sent: Sent, *, incoming: bool) -> Passage:
        report = self.sending.report(sent)
        return Passage(
            id=report.id,
            incoming=incoming,
            sender=_sender(sent.mail, self.membership.name if incoming else None),
            to=None if incoming else report.to,
            text=report.text,
            state=report.state,
            reason=report.reason,
            overdue=report.overdue,
            sent_at=report.sent_at,
        )
