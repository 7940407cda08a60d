"""The words of tool results. Whatever another chat or device had a say in goes through `labels`."""

from collections.abc import Sequence
from operator import attrgetter

from broker.protocol.quantities import format_duration
from device_agent.account.devices import DeviceView
from device_agent.chats.directory import Survey
from device_agent.control.orchestra import RoleResult
from device_agent.errors import CUT_SHORT, EARLIER, PeerhailError
from device_agent.families import family_order
from device_agent.messages.admission import CLOSED
from device_agent.messages.sending import Report
from device_agent.model import Ability, ChatView, Finding, Outcome, Reading, State, Status, Why
from device_agent.rules.activity import Act
from device_agent.rules.labels import DATA, named, quoted
from device_agent.waiting.waits import Waited

_FROM_OTHERS = f"What is quoted comes from other chats. {DATA}"
_FILES_SHOWN = 5
_CODE_LENGTH = 24

# For the codes whose own message does not always say what to do.
_ADVICE = {
    "access_ceiling": "Do not look for another way. Tell the person, who can do it themselves.",
    "device_offline": "A message to it can still be sent, and waits for it.",
    "disabled": "Do not try again. Tell the person if it matters.",
    "expired": "It was not delivered. Send it again if it still matters.",
    "hop_limit": "End your turn, and leave the next step to the person.",
    "rate_limited": "Do not try again at once.",
    "refused": "Do not send it again. Tell the person.",
    "unconfirmed": "It may have arrived. Check with read_chat before you send it again.",
}

_STATES = {
    State.QUEUED: "It is on this device's disk, and has not arrived yet.",
    State.RELAYED: "The broker has it; it has not arrived yet.",
    State.RECEIVED: "It is on the target's device, and has not been taken yet.",
    State.HELD: "It waits for the person at the target's device.",
    State.DELIVERED: "It was taken.",
}

_OUTCOMES = {
    Outcome.FINISHED: "has finished",
    Outcome.NEEDS_INPUT: "needs input from the person",
    Outcome.CLOSED: "is closed",
    Outcome.UNDELIVERED: "will not get your message",
    Outcome.PENDING: "has not finished",
}

_REPLIES: dict[str | None, str] = {EARLIER: "An earlier reply", CUT_SHORT: "What it had said by then"}


def _code(code: str) -> str:
    """Another device may have chosen it."""
    return code if code.isascii() and code.isidentifier() and len(code) < _CODE_LENGTH else "refused"


def _lines(*lines: str | None) -> str:
    return "\n".join(filter(None, lines))


def refusal(act: Act, error: PeerhailError) -> str:
    code = _code(error.code)
    verdict = "not known" if code == "unconfirmed" else "NO, refused"
    return _lines(f"{act}: {verdict} ({code}).", quoted(error.message), _ADVICE.get(code))


def chat(view: ChatView) -> str:
    return f"{named(view.title)} (address {named(view.address)})"


def _row(view: ChatView, now: float) -> str:
    texts = {
        "harness": view.harness,
        "project": view.project,
        "branch": view.branch,
        "checkout": view.checkout,
        "started by": view.parent,
    }
    files = ", ".join(map(named, view.uncommitted_files[:_FILES_SHOWN]))
    when = "mid-turn" if Ability.MID_TURN in view.can else "between turns"
    when = "only once the person resumes it" if view.status is Status.CLOSED else when
    facts = [
        view.status,
        f"active {format_duration(max(0, now - view.last_activity.timestamp()))} ago",
        f"access {view.known_access or 'unknown'}",
        *(f"{name} {named(text)}" for name, text in texts.items() if text),
        f"{view.uncommitted_count} uncommitted ({files})" if view.uncommitted_count else "",
        f"takes messages {when}" if Ability.MESSAGE in view.can else "takes no messages",
        *(flag for flag in ("pinned", "archived", "orchestra") if getattr(view, flag)),
    ]
    return f"{chat(view)}: {'; '.join(filter(None, facts))}"


def _device(view: DeviceView) -> str:
    state = "this one" if view.is_self else f"{view.presence}{', as last heard' * view.stale}"
    return f"{named(view.name)} ({state})"


def listing(found: Survey, devices: Sequence[DeviceView], friends: Sequence[str], now: float) -> str:
    nested = family_order(found.chats, attrgetter("device", "id", "parent"))
    return _lines(
        f"{Act.LIST}: {len(found.chats)}, newest first. {_FROM_OTHERS}"
        if found.chats
        else f"{Act.LIST}: none.",
        *(f"{'  ' * depth}- {_row(view, now)}" for depth, view in nested),
        f"{found.more} more are not shown. Filter by device or project." if found.more else None,
        *(f"Device {named(one.device)} did not answer: {named(one.reason)}" for one in found.unreachable),
        f"Devices: {', '.join(map(_device, devices))}",
        f"Friends: {', '.join(map(named, friends))}" if friends else None,
    )


def reading(found: Reading, now: float) -> str:
    turns = [
        f"Prompt:\n{quoted(turn.prompt)}\n" + (f"Reply:\n{quoted(turn.reply)}" if turn.reply else "No reply.")
        for turn in found.turns
    ]
    return _lines(
        f"{Act.READ}: {_row(found.chat, now)}",
        _FROM_OTHERS,
        *(turns or ["It has no turns to show."]),
        f"Files touched: {', '.join(map(named, found.files))}" if found.files else None,
    )


def sent(act: Act, report: Report, next_step: str) -> str:
    if report.state.failed:
        raise PeerhailError(report.code or report.state, report.reason or f"It ended as {report.state}.")
    return _lines(
        f"{act}: {report.state}, to {named(report.to)} (id {report.id}). {_STATES[report.state]}",
        report.reason and quoted(report.reason),
        None if report.state.final else "Do not send it again: you are told if it fails.",
        next_step,
    )


def way_to_reply(report: Report, *, notify: bool) -> str:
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


def _caveat(why: Why | None) -> str | None:
    return f"Reason ({_code(why.code)}):\n{quoted(why.message)}" if why else None


def _finding(finding: Finding) -> str:
    view, code = finding.chat, finding.why.code if finding.why else None
    status = f" ({view.status})" * (finding.outcome is Outcome.PENDING)
    waits_for_person = finding.outcome in (Outcome.NEEDS_INPUT, Outcome.CLOSED) and view.open_with
    return _lines(
        f"{chat(view)} {'was cut short' if code == CUT_SHORT else _OUTCOMES[finding.outcome]}{status}.",
        f"The person can open it with {named(view.open_with or '')}." if waits_for_person else None,
        _caveat(finding.why),
        finding.reply and f"{_REPLIES.get(code, 'Its reply')}:\n{quoted(finding.reply)}",
    )


def waited(found: Waited, mail: str | None) -> str:
    """`mail` is under its labels already."""
    if mail:
        ending = "mail has come for you."
    elif found.mail:
        ending = "mail has come for you. It follows this result, or else the end of your turn."
    else:
        ending = "the time ran out." if found.timed_out else "done."
    pending = found.timed_out or any(finding.outcome is Outcome.PENDING for finding in found.findings)
    return _lines(
        f"{Act.WAIT}: {ending}",
        _FROM_OTHERS if found.findings else None,
        *map(_finding, found.findings),
        mail,
        "Wait again to go on; nothing is missed in between." if pending else None,
    )


def started(act: Act, view: ChatView) -> str:
    return _lines(
        f"{act}: {chat(view)}" + (f", in {named(view.checkout)}." if view.checkout else "."),
        view.open_with and f"The person can open it with {named(view.open_with)}.",
        "Tell the person which chat you started, and carry on. You get a message when its work ends.",
    )


def roles(found: Sequence[RoleResult]) -> str:
    open_ones = [one for one in found if one.outcome is Outcome.PENDING]
    return _lines(
        f"{Act.ROLE}: {len(found) - len(open_ones)} of {len(found)} ended. {_FROM_OTHERS}",
        *(
            _lines(
                f"Agent {named(one.agent)} in role {named(one.role)} {_OUTCOMES[one.outcome]}.",
                _caveat(one.why),
                one.reply and quoted(one.reply),
            )
            for one in found
        ),
        "To collect the rest, call run_role with their ids as `agents`." if open_ones else None,
    )
