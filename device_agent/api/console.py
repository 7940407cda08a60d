"""Opens the console, and gives it the views that no command prints."""

from datetime import datetime
from functools import cache
from itertools import islice

from device_agent.agent import Agent
from device_agent.api.methods import Call, Who, method
from device_agent.chats.peer_cache import KEPT
from device_agent.console import prompts
from device_agent.console.prompts import Part, Sender
from device_agent.harnesses import script
from device_agent.link.schema import Mail, Message
from device_agent.masking import mask
from device_agent.messages.inbox import Received
from device_agent.messages.outbox import Sent
from device_agent.model import HERE, State, Turn, Value, moment
from device_agent.rules.caller import Viewer
lazy from device_agent.console.server import Console

_SHOWN = 50  # of a chat's messages, and of its activity rows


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


@cache
def _console(agent: Agent) -> Console:
    return Console(agent)


@method(Who.PERSON)
async def console(call: Call, one_use: bool = False) -> dict[str, object]:
    """The address holds the key. Both stay the same until the agent stops.

    One for `one_use` opens one page, and is for a browser's command line, which other users can read.
    """
    return {"url": _console(call.agent).door.url(one_use=one_use)}


@method(Who.PERSON)
async def recent_chats(call: Call, archived: bool = False) -> dict[str, object]:
    """Every device's recent chats, and this one's pinned ones however old. No other device is asked."""
    agent = call.agent
    chats = {chat.address: chat for chat in agent.directory.at_hand(call.caller)}
    local, total = agent.registry.recent(Viewer.PERSON, archived=archived)
    older = [chat for chat in agent.registry.pinned() if archived or not chat.archived]
    if archived:
        older += islice((chat for chat in local if chat.archived), KEPT)
    chats |= {view.address: view for view in map(agent.local.view, older)}
    shown = sum(chat.device == agent.membership.name for chat in chats.values())
    return {"chats": list(chats.values()), "more": total - shown}


@method(Who.PERSON)
async def conversation(call: Call, chat: str, device: str, turns: int = 10) -> dict[str, object]:
    """A read, with each prompt split into its messages."""
    agent = call.agent
    reading = await agent.coordinator.read(call.caller, f"{chat}@{device}", turns)
    if reading.chat.harness == script.NAME:
        split = _attribute(reading.turns, _passages(agent, chat, agent.directory.device(device)))
    else:
        split = [prompts.split(turn.prompt) for turn in reading.turns]
    shown = [{"parts": parts, "reply": turn.reply} for parts, turn in zip(split, reading.turns, strict=True)]
    return {"turns": shown, "files": reading.files}


@method(Who.PERSON)
async def traffic(call: Call, chat: str, device: str) -> dict[str, object]:
    """What this device knows of a chat's messages and activity. No other device is asked."""
    agent = call.agent
    return {
        "messages": _passages(agent, chat, agent.directory.device(device)),
        "activity": agent.activity.latest(_SHOWN, chat),
    }


def _attribute(turns: list[Turn], passages: list[Passage]) -> list[list[Part]]:
    """A script's prompts are bare message texts, in which anything like a label would be the sender's own.

    So its senders come from this device's records, matched by text from the newest back.
    """
    taken = [one for one in passages if one.incoming and one.state is State.DELIVERED]
    split = []
    for turn in reversed(turns):
        found = next((one for one in reversed(taken) if mask(one.text) == turn.prompt), None)
        if found:
            taken.remove(found)
        split.append([Part(turn.prompt, found.sender, found.id) if found else Part(turn.prompt)])
    return split[::-1]


def _passages(agent: Agent, chat: str, device: str) -> list[Passage]:
    """Those to the chat, then those from it, each oldest first."""
    outbox = agent.transfer.outbox
    if device != HERE:
        return [_sent(agent, one, incoming=True) for one in outbox.latest_to(_SHOWN, device, chat)]
    passages = [_received(agent, one) for one in agent.transfer.inbox.latest(chat, _SHOWN)]
    passages += (_sent(agent, one, incoming=False) for one in outbox.latest(_SHOWN, chat))
    return passages


def _sender(mail: Mail, device: str | None) -> Sender:
    if not isinstance(mail, Message):
        return Sender("peerhail")
    return Sender("chat", mail.author.title, device) if mail.author else Sender("person", None, device)


def _received(agent: Agent, item: Received) -> Passage:
    return Passage(
        id=item.mail.id,
        incoming=True,
        sender=_sender(item.mail, None if item.peer == HERE else agent.admission.device_name(item.peer)),
        text=item.mail.text,
        state=item.state,
        reason=item.why.message if item.why else None,
        sent_at=moment(item.mail.sent_at),
    )


def _sent(agent: Agent, sent: Sent, *, incoming: bool) -> Passage:
    report = agent.sending.report(sent)
    return Passage(
        id=report.id,
        incoming=incoming,
        sender=_sender(sent.mail, agent.membership.name if incoming else None),
        to=None if incoming else report.to,
        text=report.text,
        state=report.state,
        reason=report.reason,
        overdue=report.overdue,
        sent_at=report.sent_at,
    )
