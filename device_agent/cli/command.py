"""How a function becomes a command, and what it is given when it runs."""

import argparse
import os
import sys
lazy from collections.abc import Callable
lazy from typing import Any

from device_agent.cli import screen
from device_agent.client import Client
lazy from broker.protocol.quantities import parse_duration

type Action = Callable[[Run], int | None]
type Option = tuple[str, dict[str, Any]]

LEVELS = ("read-only", "workspace-write", "full")


class Run:
    def __init__(self, options: argparse.Namespace, as_json: bool) -> None:
        self.options = options
        self.as_json = as_json
        self.client = Client()

    @property
    def interactive(self) -> bool:
        """Whether a person is there to answer a question."""
        return not self.as_json and os.isatty(0) and sys.stderr.isatty()

    def chosen(self, *names: str) -> dict[str, Any]:
        """These options, as keyword arguments for the client's method of the same words."""
        return {name: getattr(self.options, name) for name in names}

    def show[T](self, result: T, view: Callable[[T], object], key: str | None = None) -> None:
        """With --json, the result itself, under `key` if there is one."""
        if self.as_json:
            screen.document({key: result} if key else result)
        else:
            view(result)

    def done(self, result: object, words: str) -> None:
        """For a command whose result a person needs only a sentence about."""
        self.show(result, lambda _: screen.say(words))


class Command:
    def __init__(self, summary: str, options: tuple[Option, ...], action: Action) -> None:
        self.summary = summary
        self.options = options
        self.action = action


# By the words that run it: "devices", "devices rename".
COMMANDS: dict[str, Command] = {}


def command(name: str, summary: str, *options: Option) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        COMMANDS[name] = Command(summary, options, action)
        return action

    return register


def option(spelling: str, help: str, **details: Any) -> Option:
    """`spelling` is as the usage line has it: "ADDRESS", "[ID]", "ADDRESS...", "--wait" or "--ttl D"."""
    name, _, value = spelling.partition(" ")
    if "choices" in details or name.strip("[]") == "ID":
        details["type"] = _keyword
    if name.startswith("--"):
        return name, {"help": help, **({"metavar": value} if value else {"action": "store_true"}), **details}
    bare = name.strip("[].")
    many = {"nargs": "?"} if name.startswith("[") else {"nargs": "+"} if name.endswith("...") else {}
    return bare.lower(), {"help": help, "metavar": bare, **many, **details}


def _keyword(text: str) -> str:
    return text.strip().lower()


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


def level(help: str, spelling: str = "--access LEVEL", **details: Any) -> Option:
    return option(spelling, f"{help}; one of {', '.join(LEVELS)}", choices=LEVELS, **details)


ADDRESS = option("ADDRESS", "CHAT or CHAT@DEVICE, where CHAT is an id, a whole title or branch:NAME")
TIMEOUT = option("--timeout D", "give up after this long (default and most: 15m)", type=duration)
NAME = option("--name NAME", "this device's name (default: its host name)")
YES = option("--yes", "do not ask first")
