"""Telling clients apart by their network address, which is never stored or logged, and pacing them."""

import asyncio
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, ip_address
from time import monotonic

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from broker import defaults
from broker.relay.bucket import Bucket

# The work that goes into their answers grows with the size.
_GUARDED = ("/v1/", "/metrics")


def client_address(
    peer: tuple[str, int] | None, headers: Iterable[tuple[bytes, bytes]], *, behind_proxy: bool
) -> str:
    """A proxy adds the last entry of `X-Forwarded-For`; the client can write all before it."""
    host = peer[0] if peer else ""
    if behind_proxy:
        forwarded = b",".join(value for name, value in headers if name == b"x-forwarded-for")
        host = forwarded.rpartition(b",")[2].strip().decode("latin-1") or host
    try:
        address = ip_address(host)
    except ValueError:
        return ""
    if isinstance(address, IPv4Address):
        return str(address)
    # One subscriber has a whole /64.
    return str(address.ipv4_mapped or address.packed[:8].hex())


class Paced:
    """An address that sends many requests, or asks for much, waits for its answers.

    It is never locked out: a token is too long to guess, and its owner may share that address.
    """

    def __init__(self, app: ASGIApp, *, behind_proxy: bool) -> None:
        self._app = app
        self._behind_proxy = behind_proxy
        self._allowance = lru_cache(defaults.PACED_ADDRESSES)(
            lambda _: Bucket(defaults.HTTP_REQUESTS_A_SECOND, defaults.HTTP_REQUEST_BURST)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        address = client_address(scope["client"], scope["headers"], behind_proxy=self._behind_proxy)
        allowance = self._allowance(address)

        def charge(requests: float) -> float:
            if (wait_s := allowance.owe(requests, monotonic())) > defaults.LONGEST_PACE_S:
                allowance.owe(-requests, monotonic())  # Or the debt of a flood would outlast it for good.
            return min(wait_s, defaults.LONGEST_PACE_S)

        async def send_and_charge(message: Message) -> None:
            if scope["path"].startswith(_GUARDED):
                charge(len(message.get("body", b"")) // defaults.ANSWER_BYTES_A_REQUEST)
            await send(message)

        if wait_s := charge(1):
            await asyncio.sleep(wait_s)
        await self._app(scope, receive, send_and_charge)
