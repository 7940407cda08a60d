"""Everything that the command reads: text and secrets from stdin, and answers from a person."""

import os
import sys
lazy import select
lazy import termios
lazy import tty

from device_agent.cli import screen
from device_agent.errors import PeerhailError
from device_agent.text import one_line
lazy from device_agent.cli.command import Run

# Far above any message or code, so that the agent can name the real limit, and yet an endless pipe ends.
_STDIN_LENGTH = 1 << 20
# The lines of one paste come closer together than this, also over a slow connection.
_PASTE_GAP_S = 0.3
_END_OF_INPUT, _ERASE_LINE, _ERASE = "\x04", "\x15", "\x7f\b"


def _stdin() -> str:
    try:
        with open(0, encoding="utf-8-sig", closefd=False) as stream:
            text = stream.read(_STDIN_LENGTH + 1)
    except UnicodeDecodeError:
        raise PeerhailError(
            "usage", "The input is not UTF-8 text. Save it as UTF-8, and try again."
        ) from None
    if len(text) > _STDIN_LENGTH:
        raise PeerhailError("too_long", f"The input has over {_STDIN_LENGTH:,} characters. Send less.")
    return text


def text(argument: str) -> str:
    """`-` stands for stdin."""
    if argument != "-":
        return argument
    if os.isatty(0):
        screen.say("Type the text, and end it with Ctrl-D on a line of its own.")
    return _stdin()


def secret(what: str) -> str:
    if not os.isatty(0):
        return _stdin()
    # Not a line at a time: a terminal cuts long lines, and a code's second line would go to the shell.
    before = termios.tcgetattr(0)
    tty.setcbreak(0, termios.TCSANOW)
    try:
        screen.say(f"Paste {what}, then press Enter. It is not shown.")
        return _paste()
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)


def _paste() -> str:
    """Until a line has ended and no more follows."""
    typed = ""
    while len(typed) < _STDIN_LENGTH:
        if typed.endswith(("\n", "\r")) and not select.select([0], [], [], _PASTE_GAP_S)[0]:
            break
        # A code is ASCII, and what is around it does not count.
        for key in os.read(0, 4096).decode("ascii", "replace") or _END_OF_INPUT:
            if key == _END_OF_INPUT:
                return typed
            typed = "" if key == _ERASE_LINE else typed[:-1] if key in _ERASE else typed + key
    return typed


def choose(question: str, choices: tuple[str, ...], default: str) -> str:
    """A choice may be cut down to its first letters."""
    shown = "/".join(choice.upper() if choice == default else choice for choice in choices)
    while True:
        print(one_line(question), f"[{shown}] ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise KeyboardInterrupt
        answer = line.strip().lower() or default
        if chosen := next((choice for choice in choices if choice.startswith(answer)), None):
            return chosen


def agree(question: str, *, default: bool) -> bool:
    return choose(question, ("yes", "no"), "yes" if default else "no") == "yes"


def confirm(run: Run, consequence: str) -> None:
    """For what cannot be undone. Without a person to ask, it takes --yes."""
    if run.options.yes:
        return
    if not run.interactive:
        raise PeerhailError("usage", f"{consequence} To go ahead, add --yes.")
    if not agree(f"{consequence} Go ahead?", default=False):
        raise PeerhailError("not_approved", "Nothing was changed.")
