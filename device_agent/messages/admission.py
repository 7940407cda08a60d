"""The receiving checks. A local message and a remote one meet the same ones, on arrival and again
just before the chat takes them."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from device_agent.approvals.approvals import Approvals, Terms
from device_agent.chats.local import check_in_use
from device_agent.chats.registry import Registry
from device_agent.errors import PeerhailError
from device_agent.link.membership import Membership
from device_agent.link.schema import Author, Message
from device_agent.masking import mask
from device_agent.messages.inbox import EXPIRED, Inbox, Received
from device_agent.messages.transfer import GONE
from device_agent.model import HERE, WIDEST, Ability, Access, Clock, State, Value, Why, moment
from device_agent.parts import Part
from device_agent.rules import ceiling, limits
from device_agent.rules.activity import Activity, Step
from device_agent.rules.caller import Approval, Viewer
from device_agent.rules.limits import Tally, Usage
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

CLOSED = Why("closed", "The chat is not running. It gets the message when it is resumed.")
_HELD = Why("held", "It waits for the person on the receiving device.")
_DENIED = Why("refused", "The person on the receiving device declined it.")
_HELD_PREFIX = "held-"


Reception = Literal["accept", "hold", "refuse"]


class Policy(Value, frozen=True):
    """How this device treats another. Kept by id, since a device can change its own name."""

    messages: Reception = "accept"
    cap: Access = WIDEST


_DEFAULT = Policy()


class Admission(Part):
    _database: Database
    _clock: Clock
    _membership: Membership
    _inbox: Inbox
    _registry: Registry
    _usage: Usage
    _approvals: Approvals
    _activity: Activity

    def __post_init__(self) -> None:
        self.policies = Shelf(self._database, "policy", Policy)

    def policy(self, device: str) -> Policy:
        return self.policies.get(device, _DEFAULT)

    def sender(self, peer: str, author: Author | None) -> str:
        return f"{author.title if author else 'person'}@{self._membership.name_of(peer)}"

    def credit(self, peer: str, author: Author | None) -> Access:
        return (author.access if author else WIDEST).within(self.policy(peer).cap)

    def check(self, peer: str, chat: str, text: str, author: Author | None) -> None:
        """Raises what would refuse the message on arrival.

        Access that is not known yet waits for the last check.
        """
        limits.checked_text(text)
        if author:
            check_hops(author.hops)
        if access := self._check_way_in(peer, chat, author):
            ceiling.check(self.credit(peer, author), access)
        if author:
            self._usage.check(Tally(limits.RECEIVED, chat))

    def _check_way_in(self, peer: str, id: str, author: Author | None) -> Access | None:
        if peer != HERE and not self._membership.trusted(peer):
            raise GONE.error()
        if self.policy(peer).messages == "refuse":
            raise PeerhailError("refused", "The receiving device refuses messages from this one.")
        viewer = Viewer.CHAT if author else Viewer.PERSON if peer == HERE else Viewer.REMOTE_PERSON
        if viewer is not Viewer.PERSON and self._is_undecided(id):
            return None
        chat = self._registry.require(id, viewer)
        check_in_use(chat)
        if Ability.MESSAGE not in chat.live.can:
            raise PeerhailError(
                "unsupported", "That chat can be read, but its harness gives no way to message it."
            )
        return chat.live.access

    def _is_undecided(self, id: str) -> bool:
        """Mail then waits, and says nothing of the chat, until it is known whether that is private."""
        return bool((chat := self._registry.get(id)) and chat.undecided)

    def arrive(self, item: Received, message: Message) -> None:
        step = Step(
            "Message Received",
            self.sender(item.peer, message.author),
            target_chat=message.chat,
            detail=message.id,
        )
        try:
            self.check(item.peer, message.chat, message.text, message.author)
        except PeerhailError as error:
            step.refusal, step.detail = error.code, error.message
            self._inbox.set(item, State.REFUSED, Why.of(error))
        else:
            chat = self._registry.require(message.chat)
            step.target = chat.title
            if message.author:
                self._usage.count(message.id, Tally(limits.RECEIVED, message.chat))
            if not self._hold(item) and chat.live.is_closed and not chat.undecided:
                self._inbox.set(item, State.RECEIVED, CLOSED)
        if item.peer != HERE:
            self._activity.add(step)

    def _hold(self, item: Received) -> bool:
        if item.released or self.policy(item.peer).messages != "hold":
            return False
        self._inbox.set(item, State.HELD, _HELD)
        self._approvals.announce("A message from another device is held")
        return True

    def lets_in(self, item: Received, access: Access | None) -> bool:
        """The last check. When it fails, the mail has been moved to the state that says why."""
        mail = item.mail
        if mail.expires_at <= self._clock():
            self._inbox.set(item, State.EXPIRED, EXPIRED)
            return False
        if not isinstance(mail, Message):
            return True
        if self._is_undecided(mail.chat):
            self._inbox.set(item, State.RECEIVED)
            return False
        try:
            self._check_way_in(item.peer, mail.chat, mail.author)
            ceiling.check(self.credit(item.peer, mail.author), access)
        except PeerhailError as error:
            self.refuse(item, Why.of(error))
            return False
        return not self._hold(item)

    def refuse(self, item: Received, why: Why) -> None:
        # A harness's last words can hold its key.
        self._inbox.set(item, State.REFUSED, replace(why, message=mask(why.message)))
        self._usage.refund(item.mail.id, item.mail.chat)

    def _held(self) -> Iterator[tuple[str, Received, Message]]:
        for item in self._inbox.held():
            if isinstance(item.mail, Message):
                yield f"{_HELD_PREFIX}{item.number}", item, item.mail

    def pending(self) -> Iterator[Approval]:
        for id, item, message in self._held():
            chat = self._registry.get(message.chat)
            yield Approval(
                id=id,
                action="take",
                chat=self.sender(item.peer, message.author),
                target=chat.title if chat else message.chat,
                text=message.text,
                asked_at=moment(message.sent_at),
                expires_at=moment(message.expires_at),
            )

    async def answer(self, id: str, yes: bool, terms: Terms) -> bool:
        item = next((item for held, item, _ in self._held() if held == id), None)
        if item and yes:
            self._inbox.release(item)
        elif item:
            self.refuse(item, _DENIED)
        return item is not None


def check_hops(hops: int) -> None:
    if hops > limits.HOPS:
        raise PeerhailError(
            "hop_limit",
            f"Chats have answered each other {limits.HOPS} times with no prompt from the person, "
            "so this looks like a loop. Stop, and tell the person where things stand.",
        )
