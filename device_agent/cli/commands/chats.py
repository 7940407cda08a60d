"""Looking at chats: `chats`, `read` and `wait`."""

import os
from operator import itemgetter

from device_agent.cli import screen
from device_agent.cli.command import ADDRESS, TIMEOUT, Run, command, option, positive
from device_agent.errors import CUT_SHORT, PeerhailError
from device_agent.families import family_order
from device_agent.text import legible, one_line
lazy from device_agent.results import Chat, Listing, Reading, Waited

_NO_CHATS = "No chats. Run `peerhail connect HARNESS` and open one there, or run `peerhail listen NAME`."
_NO_MATCH = "No chat matches. `peerhail chats` lists them all."


def named(chat: Chat) -> str:
    return one_line(f"{chat['title']}@{chat['device']}")


def _project(text: str) -> str:
    return legible(os.path.realpath(text) if text.split("/")[0] in (".", "..") else text)


@command(
    "chats",
    "List the chats on every device",
    option("--device DEVICE", "only this device's"),
    option("--project PROJECT", "only this project's: its name, or its checkout's path", type=_project),
    option("--archived", "show archived chats"),
    option("--all", "show more than the latest 60"),
)
def chats(run: Run) -> None:
    filters = run.chosen("device", "project", "archived")
    empty = _NO_MATCH if any(filters.values()) else _NO_CHATS
    run.show(run.client.chats(**filters, all=run.options.all), lambda listing: _show_listing(listing, empty))


def _notes(chat: Chat) -> str:
    notes = {
        "pinned": chat["pinned"],
        "archived": chat["archived"],
        "private": chat["private"],
        "orchestra": chat["orchestra"],
        f"{chat['access']}": chat["access"] not in (None, "full"),
        "no prompts": chat["skips_prompts"],
        f"{chat['uncommitted_count']} uncommitted": chat["uncommitted_count"],
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def _show_listing(listing: Listing, empty: str) -> None:
    rows = [
        (
            ("  " * (depth - 1) + "└ " if depth else "") + named(chat),
            chat["status"],
            chat["harness"],
            " on ".join(filter(None, (chat["project"], chat["branch"]))),
            screen.relative(chat["last_activity"]),
            chat["id"],
            _notes(chat),
        )
        for depth, chat in family_order(listing["chats"], itemgetter("device", "id", "parent"))
    ]
    screen.table("CHAT, STATUS, HARNESS, PROJECT, ACTIVE, ID, NOTES", rows, empty)
    for one in listing["unreachable"]:
        screen.say(one_line(f"No list came from {one['device']}. {one['reason']}"))
    if listing["more"]:
        screen.say(f"{listing['more']} more. `peerhail chats --all` shows them.")


@command(
    "read",
    "Show a chat's latest turns and the files that it touched",
    ADDRESS,
    option("--turns N", "how many turns (default: 3)", type=positive),
)
def read(run: Run) -> None:
    run.show(run.client.read(run.options.address, turns=run.options.turns), _show_reading)


def _show_reading(reading: Reading) -> None:
    chat = reading["chat"]
    parts = [one_line(f"{named(chat)}: {chat['harness']}, {chat['status']}")]
    for turn in reading["turns"]:
        reply = f"\nReply:\n{screen.quoted(turn['reply'])}" if turn["reply"] else ""
        parts.append(f"Prompt:\n{screen.quoted(turn['prompt'])}{reply}")
    if reading["files"]:
        parts.append("\n  ".join(["Files touched:", *map(one_line, reading["files"])]))
    screen.out("\n\n".join(parts))
    if not reading["turns"]:
        screen.say("It has no turns yet.")


@command(
    "wait",
    "Wait until chats finish or need input",
    option("ADDRESS...", "the chats to wait for"),
    option("--all", "wait for every one, not for the first"),
    TIMEOUT,
)
def wait(run: Run) -> int:
    with screen.Spinner(f"Waiting for {', '.join(run.options.address)}"):
        waited = run.client.wait(*run.options.address, **run.chosen("all", "timeout"))
    error = None
    if waited["timed_out"]:
        error = PeerhailError("timeout", "The wait timed out. Run it again to go on waiting.")
    elif cut := [named(chat) for chat in waited["chats"] if chat["code"] == CUT_SHORT]:
        error = PeerhailError(CUT_SHORT, f"The turn of {', '.join(cut)} was cut short.")
    if not (run.as_json and error):
        run.show(waited, _show_waited)
    return screen.failure(error, run.as_json, waited) if error else 0


def _show_waited(waited: Waited) -> None:
    for chat in waited["chats"]:
        screen.out(one_line(f"{named(chat)}: {chat['outcome']}. {chat['reason'] or ''}"))
        if chat["reply"]:
            screen.out(screen.quoted(chat["reply"]))
    if waited["mail"]:
        screen.say("The wait ended early, because a message came for this chat.")
