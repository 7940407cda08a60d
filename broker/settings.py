"""The broker's settings. Each is a flag and a `PEERHAIL_BROKER_*` variable; secrets are variables only."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from broker import defaults
from broker.protocol.limits import HEARTBEAT_S, SILENCE_IN_HEARTBEATS
from broker.protocol.origin import origin_of
from broker.protocol.quantities import parse_duration, parse_listen

PREFIX = "PEERHAIL_BROKER_"

_MIN_SECRET_LENGTH = 32


def _duration(least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not least <= (seconds := parse_duration(text)) <= most:
            raise ValueError(f"{text!r} is not between {least:g} and {most:g} seconds")
        return seconds

    return parse


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}) *(?:([kmgt])i?)?b?", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 4096, 512mb or 2gb")
    return int(match[1]) << 10 * " kmgt".index(match[2] or " ")


def _switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() in ("1", "true", "yes", "on")


def _secret(text: str) -> str:
    if len(text) < _MIN_SECRET_LENGTH:
        raise ValueError(f"it needs {_MIN_SECRET_LENGTH} characters or more; try `openssl rand -hex 32`")
    return text


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _origins(text: str) -> tuple[str, ...]:
    return tuple(origin_of(url) for url in text.replace(",", " ").split())


def _about(parse: Callable[[str], Any], metavar: str | None, text: str) -> dict[str, Any]:
    return {"parse": parse, "metavar": metavar, "help": text}


@dataclass(frozen=True)
class Settings:
    listen: tuple[str, int] = field(
        default=parse_listen(defaults.LISTEN),
        metadata=_about(parse_listen, "HOST:PORT", f"where to listen (default {defaults.LISTEN})"),
    )
    public_url: str | None = field(
        default=None, metadata=_about(origin_of, "URL", "the address that devices dial")
    )
    other_urls: tuple[str, ...] = field(
        default=(), metadata=_about(_origins, "URL,URL", "more addresses that devices may dial")
    )
    data: Path | None = field(
        default=None,
        metadata=_about(_path, "DIR", "keys and the private Redis (default PEERHAIL_HOME/broker)"),
    )
    redis_url: str | None = field(
        default=None,
        repr=False,
        metadata=_about(
            str,
            "URL",
            "redis://, rediss://, unix://, redis+sentinel://HOST:PORT,HOST:PORT/NAME or "
            "redis+cluster://HOST:PORT,HOST:PORT (default: a private Redis under DIR)",
        ),
    )
    jobs_redis_url: str | None = field(
        default=None,
        repr=False,
        metadata=_about(str, "URL", "a Redis for the job queue, which cannot live on a Cluster"),
    )
    behind_proxy: bool = field(
        default=False,
        metadata=_about(_switch, None, "serve plain HTTP to a proxy that holds the public URL's certificate"),
    )
    tls_cert: Path | None = field(
        default=None, metadata=_about(_path, "FILE", "a PEM certificate chain (default: a pinned key)")
    )
    tls_key: Path | None = field(default=None, metadata=_about(_path, "FILE", "its private key"))
    reconnect_grace: float = field(
        default=defaults.RECONNECT_GRACE_S,
        metadata=_about(_duration(0, 86400), "D", "how long a dropped device shows as reconnecting"),
    )
    heartbeat: float = field(
        default=HEARTBEAT_S, metadata=_about(_duration(0.05, 300), "D", "how often devices send a heartbeat")
    )
    handshake_timeout: float = field(
        default=defaults.HANDSHAKE_S,
        metadata=_about(_duration(0.05, 300), "D", "how long a connection may stay unauthenticated"),
    )
    mailbox_quota: int = field(
        default=defaults.MAILBOX_QUOTA_BYTES,
        metadata=_about(_size, "SIZE", "how much one device may have waiting for another"),
    )
    redis_memory: int = field(
        default=defaults.REDIS_MEMORY_BYTES, metadata=_about(_size, "SIZE", "the private Redis's maxmemory")
    )
    disk_reserve: int = field(
        default=defaults.DISK_RESERVE_BYTES,
        metadata=_about(_size, "SIZE", "refuse mail when the private Redis's disk has less free"),
    )
    jobs_every: float = field(
        default=defaults.JOBS_EVERY_S,
        metadata=_about(_duration(1, 86400), "D", "how often the worker's jobs are queued"),
    )
    secret: str | None = field(default=None, repr=False, metadata={"parse": _secret})
    operator_token: str | None = field(default=None, repr=False, metadata={"parse": _secret})

    @property
    def directory(self) -> Path:
        return self.data or _path(os.environ.get("PEERHAIL_HOME") or "~/.peerhail") / "broker"

    @property
    def private_socket(self) -> Path:
        return self.directory / "redis" / "redis.sock"

    @property
    def store_url(self) -> str:
        return self.redis_url or f"unix://{quote(bytes(self.private_socket))}"

    @property
    def silence(self) -> float:
        return self.heartbeat * SILENCE_IN_HEARTBEATS
