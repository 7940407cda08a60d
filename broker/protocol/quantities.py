"""Durations, times and listening addresses, as both command lines read and write them."""

import re
from datetime import UTC, datetime

_UNIT_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([smhd]?)", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a duration; write it like 90, 90s, 15m, 2h or 7d")
    return float(match[1]) * _UNIT_S[match[2]]


def format_duration(seconds: float) -> str:
    """Rounded down to its largest unit."""
    unit = next((unit for unit in "dhm" if seconds >= _UNIT_S[unit]), "s")
    return f"{int(seconds // _UNIT_S[unit])}{unit}"


def rfc3339(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_listen(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([^\s:/\[\]]+)):(\d{1,5})", text.strip().lower())
    if not match or not 0 < int(match[3]) < 65536:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:7420")
    return match[1] or match[2], int(match[3])
