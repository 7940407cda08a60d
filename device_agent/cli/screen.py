"""Everything that the command prints: data on stdout, talk on stderr.

Whatever passes through here is made inert, so no caller has to know which text came from a chat.
"""

import io
import json
import sys
lazy from collections.abc import Sequence
lazy from datetime import UTC, datetime
lazy from typing import TextIO

lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.padding import Padding
lazy from rich.status import Status
lazy from rich.table import Table
lazy from rich.text import Text

from device_agent.text import inert, one_line
lazy from broker.protocol.quantities import format_duration
lazy from device_agent.errors import PeerhailError

# A cell that is one of these words, in a column of states, gets its colour.
_COLOURS = {
    **dict.fromkeys(("online", "idle", "delivered", "finished", "done", "ok"), "green"),
    **dict.fromkeys(("reconnecting", "needs-input", "held", "pending", "review"), "yellow"),
    **dict.fromkeys(("busy", "running"), "cyan"),
    **dict.fromkeys(("refused", "expired", "unconfirmed", "undelivered", "declined", "failed"), "red"),
    **dict.fromkeys(("offline", "closed", "unknown"), "dim"),
}
_STATE_COLUMNS = ("STATUS", "STATE", "PRESENCE", "RESULT")
# These are copied into other commands, so a narrow terminal wraps the others.
_WHOLE_COLUMNS = ("ID", *_STATE_COLUMNS)
# Wrapped any narrower, a column cannot be read. The first says what its row is about, and gets more.
_NARROWEST, _NARROWEST_FIRST = 16, 40
_GAP = 2


def prepare() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # What is piped is UTF-8, as input is. A terminal gets what it says that it can show.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def _write(stream: TextIO, text: str) -> None:
    stream.write(text if text.endswith("\n") else f"{text}\n")
    stream.flush()


def document(value: object) -> None:
    """Exact, and in ASCII, so that it too holds no control code."""
    _write(sys.stdout, json.dumps(value))


def out(text: str) -> None:
    _write(sys.stdout, inert(text))


def say(text: str) -> None:
    _write(sys.stderr, inert(text))


def failure(error: PeerhailError, as_json: bool, result: object = None) -> int:
    """Returns the exit code. `result` is what the command has to show although it failed."""
    if as_json:
        document({**(result if isinstance(result, dict) else {}), "error": error.as_json()})
    else:
        say(f"peerhail: {error} [{error.code}]")
    return error.exit_code


def quoted(text: str) -> str:
    """Set in from the margin, so that no line of it can pass for one of ours."""
    return "\n".join(f"  | {line}" for line in inert(text).removesuffix("\n").split("\n"))


def brief(text: str, length: int = 60) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def relative(time: str | None) -> str:
    """An RFC 3339 time as "5m ago" or "in 2h"."""
    if not time:
        return ""
    seconds = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    if abs(seconds) < 2:
        return "now"
    return f"{format_duration(seconds)} ago" if seconds > 0 else f"in {format_duration(-seconds)}"


def fields(rows: Sequence[tuple[str, str | None]]) -> None:
    """One label and value a line. A row with no value is left out."""
    width = max(len(label) for label, _ in rows) + 2
    out("\n".join(f"{label:{width}}{one_line(value)}" for label, value in rows if value))


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(headings: str, rows: Sequence[Sequence[str | None]], empty: str) -> None:
    """`headings` are separated by commas. A column with nothing in it is left out."""
    if not rows:
        say(empty)
        return
    cells = [[inert(cell or "").replace("\n", " ").replace("\t", " ") for cell in row] for row in rows]
    columns = [column for column in zip(headings.split(", "), *cells, strict=True) if any(column[1:])]
    if sys.stdout.isatty():
        _draw(columns)
        return
    padded = [[cell.ljust(width) for cell in one] for one in columns for width in [max(map(len, one))]]
    out("\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True)))


def _draw(columns: list[tuple[str, ...]]) -> None:
    """Where the columns do not fit, each row becomes its first cell, with the others set in below it."""
    drawn = Table(box=None, pad_edge=False, header_style="bold")
    texts: list[list[Text]] = []
    needed = -_GAP
    for heading, *cells in columns:
        widest, whole = max(map(cell_len, (heading, *cells))), heading in _WHOLE_COLUMNS
        least = widest if whole else min(widest, _NARROWEST if texts else _NARROWEST_FIRST)
        needed += least + _GAP
        drawn.add_column(heading, overflow="fold", no_wrap=least == widest)
        colours = _COLOURS if heading in _STATE_COLUMNS else {}
        texts.append([Text(cell, colours.get(cell, "")) for cell in cells])
    console = _console()
    if needed <= console.width:
        for row in zip(*texts, strict=True):
            drawn.add_row(*row)
        console.print(drawn)
        return
    for first, *others in zip(*texts, strict=True):
        console.print(first, style="bold")
        console.print(Padding.indent(Text("  ").join(filter(None, others)), 4))


class Spinner:
    """Shows on a terminal while its block runs."""

    def __init__(self, words: str) -> None:
        self._status: Status | None = None
        if sys.stderr.isatty():
            self._status = _console(stderr=True).status(Text(one_line(words)))

    def __enter__(self) -> None:
        if self._status:
            self._status.start()

    def __exit__(self, *exception: object) -> None:
        if self._status:
            self._status.stop()
