"""Turns the words of a command line into options. Only the command that runs is imported and built."""

import argparse
import os
import sys
lazy from difflib import get_close_matches
lazy from typing import Any, NoReturn

from device_agent.cli.command import COMMANDS
from device_agent.errors import PeerhailError
lazy from broker.protocol.version import __version__

# The help's headings, and under each the modules of cli/commands with the commands that they hold.
_CONTENTS: dict[str, dict[str, tuple[str, ...]]] = {
    "Chats": {
        "chats": ("chats", "read", "wait"),
        "messages": ("send", "messages"),
        "changes": ("start", "fork", "stop", "update"),
        "listen": ("listen",),
        "orchestra": ("orchestra",),
    },
    "Your say": {"rules": ("approvals", "approve", "deny", "allow", "grants", "private", "activity")},
    "This device": {
        "agent": ("up", "down", "status"),
        "tools": ("connect", "disconnect", "mcp", "console", "doctor", "completion"),
        "service": ("service",),
    },
    "The account": {
        "account": ("invite", "join", "leave", "move", "recover", "admin-token"),
        "devices": ("devices", "ping"),
        "friends": ("friends",),
    },
}
MODULES = {name: module for part in _CONTENTS.values() for module, names in part.items() for name in names}

# Where the number of words is open, argparse by default takes none that follow an option.
_OPEN_ENDED = ("fork", "wait")

_ABOUT = "Lets the AI coding chats on your computers list, read, message and wait for each other."


# peerhail speaks English only, and argparse's search for translations would cost a command 3 ms.
argparse._ = str  # type: ignore[attr-defined]


def _formatter(prog: str) -> argparse.HelpFormatter:
    """Left to find the width itself, argparse imports shutil, which costs a tenth of a command's time."""
    columns = os.get_terminal_size(1).columns if os.isatty(1) else 0
    return argparse.HelpFormatter(prog, max_help_position=28, width=min(columns or 100, 110) - 2)


class Parser(argparse.ArgumentParser):
    def __init__(self, **details: Any) -> None:
        super().__init__(**details, formatter_class=_formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise PeerhailError("usage", f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _load(name: str) -> str:
    """The command's summary."""
    __import__(f"device_agent.cli.commands.{MODULES[name]}")
    return COMMANDS[name].summary


def _fill(parser: argparse.ArgumentParser, name: str) -> argparse.ArgumentParser:
    command = COMMANDS[name]
    parser.description = f"{command.summary}."
    parser.set_defaults(action=command.action)
    for flag, details in command.options:
        parser.add_argument(flag, **details)
    parser.add_argument("--json", action="store_true", help="print JSON")
    if parts := [one for one in COMMANDS if one.startswith(f"{name} ")]:
        group = parser.add_subparsers(title="commands", metavar="[COMMAND]")
        for part in parts:
            _fill(group.add_parser(part.split()[-1], help=COMMANDS[part].summary), part)
    return parser


def whole_parser() -> argparse.ArgumentParser:
    """Every command, for shell completion."""
    parser = Parser(prog="peerhail", description=_ABOUT)
    parser.add_argument("--version", action="store_true", help="print the version")
    group = parser.add_subparsers()
    for name in MODULES:
        _fill(group.add_parser(name, help=_load(name)), name)
    return parser


def _overview() -> str:
    lines = ["usage: peerhail COMMAND [--json] [--help]", "", _ABOUT, "Begin with `peerhail up`."]
    for heading, part in _CONTENTS.items():
        lines += [
            "",
            f"{heading}:",
            *(f"  {name:13}{_load(name)}" for names in part.values() for name in names),
        ]
    ending = "`peerhail COMMAND --help` explains one, and `peerhail --version` prints the version."
    return "\n".join([*lines, "", ending])


def _unknown(name: str) -> PeerhailError:
    close = get_close_matches(name.lower(), MODULES, 1)
    hint = f"Did you mean `peerhail {close[0]}`?" if close else "See `peerhail --help`."
    return PeerhailError("usage", f"There is no command {name!r}. {hint}")


def _answer(text: str) -> NoReturn:
    print(text, flush=True)
    sys.exit(0)


def parse(words: list[str]) -> argparse.Namespace:
    name, *rest = words or ["help"]
    if name == "--json" and not rest:
        raise PeerhailError("usage", "Name a command. See `peerhail --help`.")
    if name == "--json" or (name == "help" and rest):
        return parse([*rest, "--help"] if name == "help" else rest)
    if name in ("help", "--help", "-h"):
        _answer(_overview())
    if name == "--version":
        _answer(f'{{"version": "{__version__}"}}' if "--json" in rest else f"peerhail {__version__}")
    if name not in MODULES:
        raise _unknown(name)
    _load(name)
    parser = _fill(Parser(prog=f"peerhail {name}"), name)
    options, extra = parser.parse_known_args(rest)
    if extra and name in _OPEN_ENDED:
        options, extra = parser.parse_known_intermixed_args(rest)
    if any("peerhail-" in word.lower() for word in extra):
        parser.error("a code is read from a prompt or stdin, since other users can see a command's arguments")
    if extra:
        parser.error(f"unexpected {extra[0]!r} (put quotes around text with spaces, and -- before a dash)")
    return options
