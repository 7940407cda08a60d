"""Telling clients apart by their network address, which is never stored or logged, and pacing them."""

import asyncio
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, ip_address
from time import monotonic

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from broker import defaults
from broker.relay.bucket import Bucket

# A 200 from these shows a good token.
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
    """An address that sends many requests with no good token waits for its answers.

    It is never locked out: a token is too long to guess, and its owner may share that address.
    """

    def __init__(self, app: ASGIApp, *, behind_proxy: bool) -> None:
        self._app = app
        self._behind_proxy = behind_proxy
        self._allowance = lru_cache(defaults.PACED_ADDRESSES)(
            lambda _: Bucket(defaults.OPEN_REQUESTS_A_SECOND, defaults.OPEN_REQUEST_BURST)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        address = client_address(scope["client"], scope["headers"], behind_proxy=self._behind_proxy)
        allowance = self._allowance(address)

        async def send_and_refund(message: Message) -> None:
            if message.get("status") == 200 and scope["path"].startswith(_GUARDED):
                allowance.owe(-1, monotonic())
            await send(message)

        wait_s = allowance.owe(1, monotonic())
        if wait_s > defaults.LONGEST_PACE_S:
            allowance.owe(-1, monotonic())  # Or the debt of a flood would outlast it for good.
        if wait_s:
            await asyncio.sleep(min(wait_s, defaults.LONGEST_PACE_S))
        await self._app(scope, receive, send_and_refund)
