"""Keeps other people's text from acting on a terminal or a prompt."""

# C0 and C1 controls, and the marks that reorder text or break a line unseen.
_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_VISIBLE = {code: f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}" for code in _CONTROLS}
_IN_BLOCKS = {code: shown for code, shown in _VISIBLE.items() if chr(code) not in "\n\t"}


def inert(text: str) -> str:
    """`text` with its control codes spelled out. Line breaks and tabs stay."""
    return text.replace("\r\n", "\n").translate(_IN_BLOCKS)


def one_line(text: str) -> str:
    return " ".join(text.split()).translate(_VISIBLE)


def clip(text: str, length: int) -> str:
    """At most about `length` characters. A cut keeps both ends, and says that it was made."""
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def legible(name: str) -> str:
    """A file's name as JSON can carry it: each byte that is no UTF-8 becomes U+FFFD, as in Node.js."""
    return name.encode(errors="surrogateescape").decode(errors="replace")
