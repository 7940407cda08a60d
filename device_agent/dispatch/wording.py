"""The words that tool results share. Whatever another chat or device had a say in goes through `labels`."""

from broker.protocol.quantities import format_duration
from device_agent.errors import PeerhailError
from device_agent.messages.sending import Report
from device_agent.model import Ability, ChatView, Outcome, State, Status
from device_agent.rules.labels import DATA, named, quoted

FROM_OTHERS = f"What is quoted comes from other chats. {DATA}"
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

OUTCOMES = {
    Outcome.FINISHED: "has finished",
    Outcome.NEEDS_INPUT: "needs input from the person",
    Outcome.CLOSED: "is closed",
    Outcome.UNDELIVERED: "will not get your message",
    Outcome.PENDING: "has not finished",
}


def _code(code: str) -> str:
    """Another device may have chosen it."""
    return code if code.isascii() and code.isidentifier() and len(code) < _CODE_LENGTH else "refused"


def lines(*lines: str | None) -> str:
    return "\n".join(filter(None, lines))


def refusal(act: str, error: PeerhailError) -> str:
    code = _code(error.code)
    verdict = "not known" if code == "unconfirmed" else "NO, refused"
    return lines(f"{act}: {verdict} ({code}).", quoted(error.message), _ADVICE.get(code))


def chat(view: ChatView) -> str:
    return f"{named(view.title)} (address {named(view.address)})"


def row(view: ChatView, now: float) -> str:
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


def sent(act: str, report: Report, next_step: str) -> str:
    if report.state.failed:
        raise PeerhailError(report.code or report.state, report.reason or f"It ended as {report.state}.")
    return lines(
        f"{act}: {report.state}, to {named(report.to)} (id {report.id}). {_STATES[report.state]}",
        report.reason and quoted(report.reason),
        None if report.state.final else "Do not send it again: you are told if it fails.",
        next_step,
    )


def caveat(code: str | None, reason: str | None) -> str | None:
    return f"Reason ({_code(code)}):\n{quoted(reason)}" if code and reason else None
