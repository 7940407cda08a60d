"""Awaiting a harness, which may be slow or may go away."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress

from device_agent.errors import PeerhailError

log = logging.getLogger(__name__)


async def within[T](seconds: float | None, work: Awaitable[T]) -> T | None:
    """None when the time is up first."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await work
    return None


async def quietly[T](work: Awaitable[T]) -> T | None:
    """For work that nobody waits for, on a chat or a program that can go away at any time."""
    try:
        return await work
    except PeerhailError as error:
        log.info("%s", error)
        return None
