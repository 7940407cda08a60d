"""Sends a message, and tells what became of sent ones."""

from device_agent.chats.directory import Directory
from device_agent.dispatch import wording
from device_agent.dispatch.action import Count, Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.errors import PeerhailError
from device_agent.link.schema import WaitForChat
from device_agent.messages.admission import CLOSED
from device_agent.messages.outbox import Outbox
from device_agent.messages.sending import Report, Sending
from device_agent.rules import limits
from device_agent.rules.activity import Step
from device_agent.rules.caller import Caller
from device_agent.waiting.bookmarks import Bookmarks
from device_agent.waiting.follows import Follows

LOG = "Message Sent"


# Sending waits for the disk itself, so that a message and its post can share a commit.
@action(Who.ACTOR, log=LOG, about="address", slow=True, console=True)
async def send(
    caller: Caller,
    step: Step,
    directory: Directory,
    sending: Sending,
    bookmarks: Bookmarks,
    follows: Follows,
    *,
    address: str,
    text: str,
    ttl: float | None = None,
    notify: bool = False,
) -> Report:
    """With `notify`, the sending chat gets a notice when the turn that takes this has ended."""
    target = step.aim(await directory.resolve(caller, address))
    try:
        report = await sending.send(caller, target, limits.checked_text(text), ttl)
    except PeerhailError:
        bookmarks.outdo(caller, target)
        raise
    step.detail = report.id
    if report.state.failed:
        step.refusal = report.code
        bookmarks.outdo(caller, target)
    elif caller.chat or not report.state.final:
        bookmarks.put(caller, target, WaitForChat(target.chat.id, report.id, 0, for_reply=False))
        if notify and caller.chat:
            follows.for_message(caller.chat, target, report.id)
    return report


@tool(send, "address as chat", "text", "notify")
async def send_message(call: ToolCall[Report], sending: Sending) -> str:
    """Message a chat. Get its reply with wait_for_chats, or set notify to be told later."""
    report, setting = await call.run(), call.setting
    result = wording.sent(LOG, report, _way_to_reply(report, notify=call.arguments["notify"]))
    if (pickup := setting.pickup) and pickup.turn.senders:
        pickup.sent(sending.sent(setting.caller, report.id).mail)
        setting.turn = pickup.turn
    return result


def _way_to_reply(report: Report, *, notify: bool) -> str:
    if notify:
        return "You get a message when it has answered."
    if report.code == CLOSED.code:
        return (
            "No reply comes until the person resumes that chat, and a wait would only say that it is closed. "
            "Tell the person, or wait_for_chats with notify to be told when it has answered."
        )
    if report.reason:
        return "No reply comes before that. wait_for_chats with notify tells you when it has answered."
    return "wait_for_chats returns its reply."


@action(Who.IDENTIFIED, key="messages")
async def messages(
    caller: Caller, sending: Sending, outbox: Outbox, *, id: str | None = None, count: Count = 1000
) -> list[Report]:
    """What became of sent messages, oldest first. A chat sees only its own."""
    sent = [sending.sent(caller, id)] if id else outbox.latest(count, caller.chat)
    return [sending.report(one) for one in sent]
