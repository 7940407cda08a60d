"""One parcel on its way into a chat: what the adapter is given, and what each outcome does to the mail."""

from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import Struct, field

from device_agent.chats.turns import Turns
from device_agent.harnesses.base import Chat, Letter
from device_agent.link.membership import Membership
from device_agent.link.schema import Mail, Message, Notice
from device_agent.messages.admission import Admission
from device_agent.messages.inbox import Inbox, Received
from device_agent.model import HERE, Access, State, Why, new_id
from device_agent.rules import ceiling, labels


def hops_of(mail: Mail) -> int | None:
    """None for the person's message."""
    if isinstance(mail, Message):
        return mail.author.hops if mail.author else None
    return mail.hops if isinstance(mail, Notice) else 0


class OpenParcel(Struct, dict=True, eq=False):
    """`_done` is told how it ended: `delivered`, `received` when it came back, or None when nobody knows."""

    chat: Chat
    _items: list[Received]
    _now: float
    _inbox: Inbox
    _membership: Membership
    _admission: Admission
    _turns: Turns
    _done: Callable[[State | None], None]
    id: str = field(default_factory=new_id)
    ended: bool = False
    thinned: bool = False  # the last check took some of its mail out

    @cached_property
    def text(self) -> str:
        return "\n".join(labels.wrap(item.mail.id, *self._labelled(item), self.id) for item in self._items)

    @cached_property
    def letters(self) -> Sequence[Letter]:
        return [self._letter(item) for item in self._items]

    def _address(self, item: Received, message: Message) -> str:
        return f"{message.author.chat if message.author else 'person'}@{self._membership.name_of(item.peer)}"

    def _letter(self, item: Received) -> Letter:
        if isinstance(item.mail, Message):
            return Letter(item.mail.id, item.mail.text, self._address(item, item.mail))
        heading, quote = self._labelled(item)
        return Letter(
            item.mail.id, heading if quote is None else f"{heading}\n{labels.quoted(quote)}", "peerhail"
        )

    def _labelled(self, item: Received) -> tuple[str, str | None]:
        mail = item.mail
        if not isinstance(mail, Message):
            quote = _quote(mail, self.chat.access)
            lead_in = f" Its last reply follows. {labels.DATA}" if quote else ""
            return labels.OPENINGS["peerhail"] + mail.text + lead_in, quote
        device = None if item.peer == HERE else self._membership.name_of(item.peer)
        age = self._now - mail.sent_at
        if not mail.author:
            return labels.from_person(device, age), mail.text
        address = self._address(item, mail)
        label = labels.from_chat(mail.author.title, address, device, age, shows_turns=self.chat.shows_turns)
        return label, mail.text

    def admit(self, access: Access | None) -> bool:
        if self.ended:
            return False
        passed = [item for item in self._items if self._admission.lets_in(item, access)]
        # A notice was worded for the access that the chat had then. Next time it is worded anew.
        outdated = any(
            _quote(item.mail, self.chat.access) and not _quote(item.mail, access) for item in passed
        )
        if len(passed) == len(self._items) and not outdated:
            return True
        self.thinned, self._items = len(passed) < len(self._items), passed
        self.returned()
        return False

    def held(self, why: Why) -> None:
        if not self.ended:
            for item in self._items:
                self._inbox.set(item, State.HELD, why, handed=True)

    def taken(self) -> None:
        if self._end(State.DELIVERED):
            for item in self._items:
                self._inbox.set(item, State.DELIVERED)
                self._turns.took(self.chat, hops_of(item.mail))

    def returned(self) -> None:
        if self._end(State.RECEIVED):
            for item in self._items:
                self._inbox.set(item, State.RECEIVED)

    def refused(self, why: Why) -> None:
        if self._end(State.REFUSED):
            for item in self._items:
                self._admission.refuse(item, why)

    def lost(self) -> None:
        self._end(None)

    def _end(self, outcome: State | None) -> bool:
        if self.ended:
            return False
        self.ended = True
        self._done(outcome)
        return True


def _quote(mail: Mail, access: Access | None) -> str | None:
    """A narrower chat's words do not enter a wider one, not even inside a notice."""
    if not isinstance(mail, Notice) or (mail.quoted and ceiling.is_wider(access, mail.quoted.access)):
        return None
    return mail.quote
