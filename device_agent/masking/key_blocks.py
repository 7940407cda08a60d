"""Private keys, which run over many lines. A block is masked whole, with the lines that frame it."""

from collections.abc import Iterator

from device_agent.masking.window import REACH, Span, Window, regex

_KIND = r"(?:[A-Z0-9 ]{0,24}PRIVATE[ ]KEY(?:[ ]BLOCK)?|OpenVPN[ ]Static[ ]key[ ]V1)"
_BEGIN = rf"----[- ]BEGIN[ ]{_KIND}[- ]----"
_END = rf"----[- ]END[ ]{_KIND}[- ]----"
_PUTTY = r"Private-Lines:[ ]\d{1,3}\s{1,9}([A-Za-z0-9+/=]{16,}(?:\r?\n[ ]{0,16}[A-Za-z0-9+/=]{4,64}(?!\S))*)"

_STEP = rf"""
    # What comes between two lines of a key in a quotation, a comment, a diff, a listing or a program.
    (?P<gap>(?:
        (?:\n|\\{{1,4}}n) (?:[ ]{{0,8}}\d{{1,6}}[\t→:|] | [\w./-]{{1,80}}[:-]\d{{1,6}}[:-])?
        | \\{{1,4}}[rt\n"] | &\#(?:10|13|xA|xD); | <br[ ]?/?> | \b[b](?=["'])
        | [\s>"'`,\#*|;.…] | [+](?=[\s"']) | //[ ] | (?<=\n)[+] | -(?!---[- ][BE])
    ){{0,200}}+)
    (?: (?P<end>{_END})
      | (?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,200}}
      | (?P<line>(?:[A-Za-z0-9+/=]|\\/){{1,{REACH // 2}}}+) (?P<alone>(?=[ \t]*(?:[\r\n\\"'`…]|\.\.\.|\Z)))? )
"""
_WORD = r"[A-Z]?[a-z]{1,15} | [A-Z]{1,3} | \d{1,3} | [+/=]+"
_LONG_LINE = 32

# Matched on the reversed text before an end line whose beginning was cut away.
_BODY_BACKWARD = r"""
    (?:[\s>]|[nr]\\){1,40}+
    (?P<body>[A-Za-z0-9+/=]{1,76} (?:(?:[\s>]|[nr]\\){1,40}+[A-Za-z0-9+/=]{32,}(?!\\))+)
"""


def find(window: Window) -> Iterator[Span]:
    text = window.text
    if "private-lines" in window.lower:
        yield from (found.span(1) for found in window.matches(_PUTTY))
    if "private key" not in window.lower and "static key" not in window.lower:
        return
    for begin in window.matches(_BEGIN):
        if last := _block_end(text, begin.end()):
            yield begin.start(), last
    earliest = max(0, window.start - REACH)
    for end in window.matches(_END):
        before = text[max(earliest, end.start() - REACH) : end.start()]
        if found := regex(_BODY_BACKWARD).match(before[::-1]):
            yield end.start() - found.end("body"), end.end()
        earliest = end.end()


def _block_end(text: str, at: int) -> int | None:
    """None if no key follows, as in a sentence about keys."""
    last = None
    lines = words = 0
    while words < 3 and (step := regex(_STEP).match(text, at, at + REACH)):
        at = step.end()
        if step["end"]:
            return at if last or lines else None
        if not (line := step["line"]):
            continue
        own_line = step["alone"] is not None and ("\n" in step["gap"] or "\\n" in step["gap"])
        lines += own_line
        is_word = regex(_WORD).fullmatch(line)
        if len(line) >= _LONG_LINE or (own_line and not is_word and not words):
            last, words = at, 0
        elif not last and at == len(text) and (own_line or not is_word):
            return at  # cut off too soon to tell
        elif not is_word and not words and (line.endswith("=") or line.startswith("MI")):
            last = at
        else:
            words += 1  # the key's short last line if the end line follows, and otherwise the text after it
    return last
