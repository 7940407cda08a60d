"""Sending, and what became of it: `send` and `messages`."""

from device_agent.cli import prompts, screen
from device_agent.cli.command import ADDRESS, Run, command, duration, option, positive
from device_agent.client.chats import FAILED, check_timeout
from device_agent.errors import CUT_SHORT, EXIT_FAILED, EXIT_REFUSED, NO_REPLY, PeerhailError
from device_agent.text import one_line
lazy from device_agent.results import Report

# For a message on its way, when the agent has no more to say of it.
_MEANINGS = {
    "queued": "It is kept on this device, and goes on by itself.",
    "relayed": "The broker has it, and the other device has not confirmed it yet.",
    "received": "The chat's device has it, and the chat has not taken it yet.",
}
_WAIT = option("--wait", "wait for the reply, and print it")
_TIMEOUT = option(
    "--timeout D", "with --wait: give up after this long (default and most: 15m)", type=duration
)


@command(
    "send",
    "Send a message to a chat",
    ADDRESS,
    option("TEXT", "the message, or - to read it from stdin"),
    _WAIT,
    _TIMEOUT,
    option("--ttl D", "how long it may wait for the chat (default: 24h, most: 7d)", type=duration),
)
def send(run: Run) -> int:
    options = run.options
    check_timeout(options.timeout, wait=options.wait)
    report = run.client.send(options.address, prompts.text(options.text), ttl=options.ttl)
    return conclude(run, _with_reply(run, report) if options.wait else report)


def _with_reply(run: Run, report: Report) -> Report:
    try:
        with screen.Spinner(f"Waiting for the reply of {report['to']}. {report['reason'] or ''}"):
            return run.client.reply_to(report, timeout=run.options.timeout)
    except KeyboardInterrupt:
        screen.say(f"The message was sent. {_resume(report)}")
        raise


def _resume(report: Report) -> str:
    return f"`peerhail messages {report['id']} --wait` resumes the wait."


def _fate(report: Report) -> str:
    reason = report["reason"] or _MEANINGS.get(report["state"], "")
    return one_line(f"Message {report['id']} to {report['to']}: {report['state']}. {reason}")


def conclude(run: Run, report: Report, result: object = None) -> int:
    """Shows a report, or with --json the `result` that holds it, and returns the exit code."""
    result = result or report
    if report["state"] in FAILED:
        error = PeerhailError(report["code"] or report["state"], _fate(report), report["retry_after_s"])
        screen.failure(error, run.as_json, result)
        return EXIT_FAILED if report["state"] == "unconfirmed" else EXIT_REFUSED
    if report.get("timed_out"):
        error = PeerhailError("timeout", f"No reply came in time. {_fate(report)} {_resume(report)}")
        return screen.failure(error, run.as_json, result)
    if report["code"] in (CUT_SHORT, NO_REPLY):
        if report["reply"] and not run.as_json:
            screen.out(report["reply"])
        return screen.failure(PeerhailError(report["code"], _fate(report)), run.as_json, result)
    run.show(result, lambda _: _show_report(report))
    return 0


def _show_report(report: Report) -> None:
    if "timed_out" not in report:
        screen.out(_fate(report))
    elif report["reply"]:
        screen.out(report["reply"])
    else:
        screen.say(f"{_fate(report)} The chat gave no words in reply.")


@command(
    "messages",
    "Show what became of sent messages",
    option("[ID]", "only this message"),
    option("--count N", "how many of the latest (default: 1000)", type=positive),
    _WAIT,
    _TIMEOUT,
)
def messages(run: Run) -> int:
    options = run.options
    if options.wait and not options.id:
        raise PeerhailError("usage", "--wait needs a message's id. `peerhail messages` lists them.")
    check_timeout(options.timeout, wait=options.wait)
    reports = run.client.messages(options.id, count=options.count)
    if options.wait:
        report = _with_reply(run, reports[0])
        return conclude(run, report, {"messages": [report]})
    run.show(reports, _show_reports, "messages")
    return 0


def _show_reports(reports: list[Report]) -> None:
    rows = [
        (
            one["id"],
            one["to"],
            one["state"],
            screen.relative(one["sent_at"]),
            screen.brief(one["text"], 40),
            ("Overdue. " if one["overdue"] else "") + (one["reason"] or ""),
        )
        for one in reports
    ]
    screen.table("ID, TO, STATE, SENT, TEXT, REASON", rows, "No message has been sent from this device.")
