"""Waits for chats to finish, or for the reply to one message."""

import time

from msgspec.structs import asdict, replace

from device_agent.actions.targets import Targets
from device_agent.chats.directory import Directory
from device_agent.dispatch import wording
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.errors import CUT_SHORT, EARLIER, PeerhailError
from device_agent.messages.sending import Report, Sending
from device_agent.model import ChatView, Outcome, Value
from device_agent.patience import WAIT_S, checked_timeout
from device_agent.rules import limits
from device_agent.rules.activity import Step
from device_agent.rules.caller import Caller
from device_agent.rules.labels import named, quoted
from device_agent.waiting.follows import Follows
from device_agent.waiting.waits import Waits

LOG = "Waited for Reply"

_REPLIES: dict[str | None, str] = {EARLIER: "An earlier reply", CUT_SHORT: "What it had said by then"}


class WaitedChat(ChatView, frozen=True, kw_only=True):
    outcome: Outcome
    reply: str | None
    reason: str | None  # the message failed, or the reply is not the whole answer that was awaited
    code: str | None


class WaitedView(Value, frozen=True):
    chats: list[WaitedChat]  # in the order asked for
    timed_out: bool
    mail: bool  # it ended early, because a message came for the waiter


@action(Who.ACTOR, log=LOG, about="addresses", reads=True, slow=True)
async def wait(
    caller: Caller,
    step: Step,
    targets: Targets,
    waits: Waits,
    *,
    addresses: tuple[str, ...] = (),
    all: bool = False,
    timeout: float = WAIT_S,
) -> WaitedView:
    """A chat may name no address, and wait for mail alone."""
    awaited = await targets.several(caller, addresses, step)
    if not (awaited or caller.chat):
        raise PeerhailError("usage", "Name at least one chat to wait for.")
    waited = await waits.wait(caller, awaited, every=all, timeout_s=checked_timeout(timeout))
    chats = [
        WaitedChat(
            **asdict(one.chat),
            outcome=one.outcome,
            reply=one.reply,
            reason=one.why.message if one.why else None,
            code=one.why.code if one.why else None,
        )
        for one in waited.findings
    ]
    return WaitedView(chats, waited.timed_out, waited.mail)


@action(Who.ACTOR, log=LOG, about="id", reads=True, client=False)
async def await_reply(
    caller: Caller,
    step: Step,
    directory: Directory,
    sending: Sending,
    waits: Waits,
    *,
    id: str,
    timeout: float | None = None,
) -> Report:
    """The message's report, with the reply of the turn that took it. Safe to ask again at any time."""
    sent = sending.sent(caller, id)
    target = step.aim(await directory.by_id(caller, sent.peer, sent.mail.chat))
    waited = await waits.wait(caller, [target], every=True, timeout_s=checked_timeout(timeout), message=id)
    return replace(await sending.report_after(caller, id, waited.findings[0]), timed_out=waited.timed_out)


@action(Who.CHAT, log=LOG, about="addresses", writes=True, client=False)
async def tell_later(
    caller: Caller, step: Step, targets: Targets, follows: Follows, *, addresses: tuple[str, ...]
) -> list[ChatView]:
    """In place of a wait: the calling chat gets a message when each of these has finished."""
    if not addresses:
        raise PeerhailError("usage", "With notify, name at least one chat.")
    followed = await targets.several(caller, addresses, step)
    await follows.in_place_of_wait(caller.chat or "", followed)
    return [target.chat for target in followed]


@tool(wait, "addresses as chats", "all", "timeout")
async def wait_for_chats(
    call: ToolCall[WaitedView], *, notify: bool = False, reply: str | None = None
) -> str:
    """Wait until any (or all) chats finish or need input; returns replies. Ends early on mail for you;
    no chats: mail only. timeout: seconds, max 900. notify: return now, be told later."""
    setting, pickup = call.setting, call.setting.pickup
    if notify:
        later = {"addresses": call.arguments["addresses"]}
        names = ", ".join(map(wording.chat, await call.dispatcher.perform(tell_later, setting.caller, later)))
        return f"{LOG}: not waiting. You get a message when each of these has finished: {names}."
    if pickup:
        pickup.end_turn(reply and limits.checked_text(reply, "reply"))
        setting.turn = pickup.turn
    timeout = call.arguments["timeout"]
    deadline = time.monotonic() + timeout - setting.elapsed_s
    left = max(0, timeout - setting.elapsed_s) if setting.elapsed_s else timeout
    while True:
        waited = await call.run(timeout=left)
        if not (pickup and waited.mail):
            return _in_words(waited)
        if taken := await pickup.take(setting.request):
            parcel, setting.turn = taken
            setting.holds_mail = True
            return _in_words(waited, parcel.text)
        left = max(0, deadline - time.monotonic())
        if not left or any(one.outcome is not Outcome.PENDING for one in waited.chats):
            return _in_words(replace(waited, mail=False, timed_out=not left))


def _in_words(waited: WaitedView, mail: str | None = None) -> str:
    """`mail` is under its labels already."""
    if mail:
        ending = "mail has come for you."
    elif waited.mail:
        ending = "mail has come for you. It follows this result, or else the end of your turn."
    else:
        ending = "the time ran out." if waited.timed_out else "done."
    pending = waited.timed_out or any(chat.outcome is Outcome.PENDING for chat in waited.chats)
    return wording.lines(
        f"{LOG}: {ending}",
        wording.FROM_OTHERS if waited.chats else None,
        *map(_finding, waited.chats),
        mail,
        "Wait again to go on; nothing is missed in between." if pending else None,
    )


def _finding(chat: WaitedChat) -> str:
    outcome = "was cut short" if chat.code == CUT_SHORT else wording.OUTCOMES[chat.outcome]
    status = f" ({chat.status})" * (chat.outcome is Outcome.PENDING)
    waits_for_person = chat.outcome in (Outcome.NEEDS_INPUT, Outcome.CLOSED) and chat.open_with
    return wording.lines(
        f"{wording.chat(chat)} {outcome}{status}.",
        f"The person can open it with {named(chat.open_with or '')}." if waits_for_person else None,
        wording.caveat(chat.code, chat.reason),
        chat.reply and f"{_REPLIES.get(chat.code, 'Its reply')}:\n{quoted(chat.reply)}",
    )
