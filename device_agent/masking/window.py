"""Searching a piece at a time: `re` holds the GIL for a whole call, and an event loop waits beside it."""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]

SIZE = 8192
# How far from a window's edge a pattern may look.
REACH = 4096


@cache
def regex(pattern: str) -> re.Pattern[str]:
    """Compiled on first use, since most texts need few of the patterns."""
    return re.compile(pattern, re.VERBOSE | re.ASCII)


class Window:
    """Answers for the matches that begin in `text[start:stop]`, wherever they end."""

    __slots__ = ("limit", "lower", "start", "stop", "text")

    def __init__(self, text: str, start: int) -> None:
        self.text = text
        self.start = start
        self.stop = start + SIZE
        self.limit = self.stop + REACH
        # For finding the words that tell which patterns are worth running, which stand early in a match.
        # By way of ASCII, because `str.lower` makes some letters longer, which would shift the offsets.
        self.lower = text[start : self.stop + 512].encode("ascii", "replace").lower().decode()

    def matches(self, pattern: str) -> Iterator[re.Match[str]]:
        for found in regex(pattern).finditer(self.text, self.start, self.limit):
            if found.start() >= self.stop:
                return
            yield found


def run_end(text: str, at: int, run: str) -> int:
    """Where the repetition `run`, which also matches nothing, stops matching."""
    while (found := regex(run).match(text, at, at + SIZE)) and found.end() > at:
        at = found.end()
    return at


def line_before(text: str, at: int, length: int = 200) -> str:
    return text[max(0, at - length) : at].rpartition("\n")[2]
