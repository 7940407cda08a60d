"""What can be done to this device's chats only: `start`, `fork`, `stop` and `update`."""

from device_agent.cli import prompts, screen
from device_agent.cli.command import ADDRESS, Run, command, level, option
from device_agent.cli.commands.chats import named
from device_agent.text import one_line
lazy from device_agent.cli.command import Option
lazy from device_agent.results import Chat

_PLAN = (
    option("--title TITLE", "the new chat's title"),
    option("--project PATH", "the folder or existing worktree to work in", dest="folder"),
    option("--branch BRANCH", "work in a new worktree, made from this branch"),
    option("--model MODEL", "one of the harness's models"),
    option("--effort EFFORT", "one of the harness's reasoning efforts"),
    level("how much it may change"),
    option("--skip-prompts", "it never asks for permission", dest="skips_prompts", default=None),
    option("--orchestra", "let it run role agents"),
)
_PLANNED = ("title", "folder", "branch", "model", "effort", "access", "skips_prompts", "orchestra")


def show_started(chat: Chat) -> None:
    screen.out(one_line(chat["address"]))
    opening = f" To open it: {chat['open_with']}" if chat["open_with"] else ""
    screen.say(one_line(f"Started {named(chat)}.{opening}"))


@command(
    "start",
    "Start a chat on this device",
    option("TEXT", "its first message, or - to read it from stdin"),
    option("--harness HARNESS", "a connected harness (default: the first)"),
    *_PLAN,
    option("--device DEVICE", "must be this device"),
)
def start(run: Run) -> None:
    text = prompts.text(run.options.text)
    with screen.Spinner("Starting the chat"):
        chat = run.client.start(text, **run.chosen("device", "harness", *_PLANNED))
    run.show(chat, show_started, "chat")


@command(
    "fork",
    "Start a chat that carries another's history",
    ADDRESS,
    option("[TEXT]", "its first message, or - to read it from stdin"),
    *_PLAN,
)
def fork(run: Run) -> None:
    text = run.options.text and prompts.text(run.options.text)
    with screen.Spinner("Forking the chat"):
        chat = run.client.fork(run.options.address, text, **run.chosen(*_PLANNED))
    run.show(chat, show_started, "chat")


@command("stop", "End a chat's running turn", ADDRESS)
def stop(run: Run) -> None:
    result = run.client.stop(run.options.address)
    name = named(result["chat"])
    run.done(result, f"Stopped {name}." if result["stopped"] else f"Nothing was running in {name}.")


def _switch(flag: str, field: str, value: bool, help: str) -> Option:
    return option(flag, help, dest=field, action="store_const", const=value)


@command(
    "update",
    "Rename, pin, archive or hide a chat",
    ADDRESS,
    option("--title TITLE", "its new title"),
    _switch("--pin", "pinned", True, "pin it"),
    _switch("--unpin", "pinned", False, "unpin it"),
    _switch("--archive", "archived", True, "archive it"),
    _switch("--unarchive", "archived", False, "bring it back from the archive"),
    _switch("--private", "private", True, "hide it from other chats and devices"),
    _switch("--no-private", "private", False, "show it to them again"),
)
def update(run: Run) -> None:
    chat = run.client.update(run.options.address, **run.chosen("title", "pinned", "archived", "private"))
    run.done({"chat": chat}, f"Updated {named(chat)}.")
