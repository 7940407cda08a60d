"""Who makes a local call. It is the person only when nothing suggests a chat."""

from collections.abc import Iterable, Mapping
from typing import Any

from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Harness
from device_agent.harnesses.origin import Origin
from device_agent.rules.caller import PERSON, Caller


class Stranger(PeerhailError):
    """The caller may be a chat, but is none that the agent can name."""

    def __init__(self, where: str) -> None:
        super().__init__(
            "person_only",
            f"This runs {where}, and in no chat that peerhail knows. So it can act neither as a chat nor as "
            "the person. Use a terminal of your own. A chat can use peerhail once its harness is connected, "
            "or through `peerhail mcp --as NAME`.",
        )


def unknown_child() -> PeerhailError:
    return PeerhailError(
        "person_only", "This process was started by the agent, but is no chat that it knows."
    )


async def nearest(adapters: Iterable[Harness], origin: Origin) -> tuple[Harness, int] | None:
    """The installation that the caller runs in most directly, and how far up its lineage that is."""
    best = None
    for adapter in list(adapters):
        depth = await adapter.nearest(origin)
        if depth == 0:
            return adapter, 0
        if depth is not None and (not best or depth < best[1]):
            best = adapter, depth
    return best


async def identify(adapters: Iterable[Harness], origin: Origin, meta: Mapping[str, Any] | None) -> Caller:
    if found := await nearest(adapters, origin):
        adapter, depth = found
        # A program that the agent runs is a chat as a whole, whatever it is made of.
        if not origin.under_agent and (inner := origin.program_within(depth)):
            raise Stranger(f"inside {inner}")
        return Caller(await adapter.identify(origin, meta))
    if origin.under_agent:
        raise unknown_child()
    if where := origin.doubt():
        raise Stranger(where)
    return PERSON
