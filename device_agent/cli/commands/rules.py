"""The person's say: approvals, grants, private folders and the activity log."""

from itertools import groupby
from operator import itemgetter

from device_agent.cli import screen
from device_agent.cli.command import Run, command, duration, level, option, positive
from device_agent.errors import PeerhailError
from device_agent.text import one_line
lazy from device_agent.results import Activity, Approval, Grant

_REQUEST = option("ID", "the request's id, from `peerhail approvals`")
_FOLDER = option("FOLDER", "a folder on this device")


@command("approvals", "List the requests that wait for you")
def approvals(run: Run) -> None:
    run.show(run.client.approvals(), _show_approvals, "approvals")


def _show_approvals(approvals: list[Approval]) -> None:
    """Never cut short: the person approves this exact text."""
    for one in approvals:
        screen.fields(
            [
                ("Request", f"{one['id']} ({one['action']})"),
                ("From", one["chat"]),
                ("Target", one["target"]),
                ("Details", one["details"]),
                ("Lapses", screen.relative(one["expires_at"])),
            ]
        )
        screen.out(f"{screen.quoted(one['text'])}\n\n" if one["text"] else "")
    screen.say("Run `peerhail approve ID` or `peerhail deny ID`." if approvals else "No request is waiting.")


@command(
    "approve",
    "Approve a request",
    _REQUEST,
    option("--project PATH", "for a friend's task: where it runs (default: this folder)", default="."),
    level("for a friend's task: how much it may change (default: read-only)", default="read-only"),
    option("--harness HARNESS", "for a friend's task: what runs it (default: the first connected)"),
)
def approve(run: Run) -> None:
    run.client.approve(run.options.id, **run.chosen("project", "access", "harness"))
    run.done({"id": run.options.id, "approved": True}, "Approved.")


@command("deny", "Deny a request", _REQUEST)
def deny(run: Run) -> None:
    run.client.deny(run.options.id)
    run.done({"id": run.options.id, "approved": False}, "Denied.")


@command(
    "allow",
    "Approve in advance some messages from one chat to another",
    option("FROM", "the address of a chat on this device"),
    option("TO", "the address of the chat that it may message"),
    option("--count N", "how many messages (default: 10, most: 50)", type=positive),
    option("--for D", "for how long (default: 1h, most: 8h)", type=duration, dest="duration"),
    option("--both", "the other way too, when both chats are on this device"),
)
def allow(run: Run) -> None:
    sender, to, terms = getattr(run.options, "from"), run.options.to, run.chosen("count", "duration")
    given = [run.client.allow(sender, to, **terms)]
    if run.options.both:
        try:
            given.append(run.client.allow(to, sender, **terms))
        except PeerhailError as error:
            raise PeerhailError(
                error.code, f"Grant {given[0]['id']} was given, but none for the way back. {error}"
            ) from None
    run.show({"grant": given[0], "grants": given}, lambda _: _show_grants(given))


@command("grants", "List or end grants")
def grants(run: Run) -> None:
    run.show(run.client.grants(), _show_grants, "grants")


def _show_grants(grants: list[Grant]) -> None:
    rows = [
        (one["id"], one["from"], one["to"], str(one["left"]), screen.relative(one["expires_at"]))
        for one in grants
    ]
    screen.table("ID, FROM, TO, LEFT, ENDS", rows, "There are no grants. `peerhail allow FROM TO` gives one.")


@command("grants end", "End a grant now", option("ID", "the grant's id"))
def end_grant(run: Run) -> None:
    run.client.end_grant(run.options.id)
    run.done({"ended": run.options.id}, "The grant has ended.")


@command("private", "List or change the folders whose chats are hidden")
def private(run: Run) -> None:
    run.show(run.client.private_folders(), _show_folders, "folders")


@command("private add", "Hide a folder's chats from other chats and devices", _FOLDER)
def add_private(run: Run) -> None:
    run.show(run.client.private_folders(add=run.options.folder), _show_folders, "folders")


@command("private remove", "Show a folder's chats again", _FOLDER)
def remove_private(run: Run) -> None:
    run.show(run.client.private_folders(remove=run.options.folder), _show_folders, "folders")


def _show_folders(folders: list[str]) -> None:
    screen.table("PRIVATE FOLDER", [[folder] for folder in folders], "No folder is private.")


@command(
    "activity",
    "Show what chats, other devices and you did here",
    option("[ADDRESS]", "only the rows about this chat"),
    option("--count N", "how many of the latest rows (default: 50)", type=positive),
)
def activity(run: Run) -> None:
    run.show(run.client.activity(run.options.address, count=run.options.count), _show_activity, "activity")


def _show_activity(activity: list[Activity]) -> None:
    """A run of like rows shows as its last."""
    rows = []
    for (name, *others, detail), group in groupby(
        activity, itemgetter("name", "actor", "target", "refusal", "detail")
    ):
        *earlier, last = group
        times = f" ×{len(earlier) + 1}" if earlier else ""
        rows.append((screen.relative(last["at"]), name + times, *others, one_line(detail or "")))
    screen.table("WHEN, WHAT, BY, TARGET, REFUSED, DETAIL", rows, "Nothing has happened yet.")
