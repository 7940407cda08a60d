"""Runs every finder over a text, and puts the mask in place of what they find."""

from device_agent.masking import key_blocks, named_values, places, tokens, urls
from device_agent.masking.literals import MASK
from device_agent.masking.window import REACH, Span, Window

_FINDERS = (tokens.find, key_blocks.find, named_values.find, urls.find, places.find)

# A mask changes what stands beside it, which can bring another secret to light. So a text is masked until it
# settles, but only so often, to keep the time linear.
_MOST_PASSES = 5


def mask(text: str) -> str:
    for _ in range(_MOST_PASSES):
        if (masked := _masked(text)) is None:
            break
        text = masked
    return text


def _masked(text: str) -> str | None:
    """None if there is nothing to mask."""
    parts: list[str] = []
    spans: list[Span] = []
    start = copied = 0
    while start < len(text):
        window = Window(text, start)
        for find in _FINDERS:
            for span in find(window):
                if not _cuts_a_mask(text, span):
                    spans.append(span)
        start = window.stop
        if not spans:
            continue
        pieces = []
        waiting = []
        for first, last in _merged(spans):
            if first <= start < last - REACH:
                start = last - REACH  # or every window would follow a very long secret to its end again
            if last < start - REACH or start >= len(text):
                pieces += [text[copied:first], MASK]
                copied = last
            else:
                waiting.append((first, last))  # what the next window finds may overlap it
        spans = waiting
        parts.append("".join(pieces))
    return "".join([*parts, text[copied:]]) if parts else None


def _cuts_a_mask(text: str, span: Span) -> bool:
    first, last = span
    return any(MASK in text[max(0, at - len(MASK) + 1) : at + len(MASK)] for at in (first, last - 1))


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
