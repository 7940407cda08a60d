"""The person's say: approvals, grants, each peer's policy, private folders, and the activity log."""

import os
from typing import Literal

from msgspec.structs import replace

from device_agent.api.chats import Count
from device_agent.api.methods import Call, Who, method
from device_agent.approvals.approvals import Terms
from device_agent.checkouts.folders import on_disk
from device_agent.errors import PeerhailError
from device_agent.model import Access
from device_agent.rules import limits
from device_agent.text import legible

_DEFAULT_GRANT_MESSAGES = 10
_DEFAULT_GRANT_S = limits.HOUR_S


@method(Who.PERSON)
async def approvals(call: Call) -> dict[str, object]:
    return {"approvals": call.agent.approvals.pending()}


@method(Who.PERSON, writes=True)
async def approve(call: Call, id: str, terms: Terms = Terms()) -> None:  # noqa: B008
    await call.agent.approvals.answer(id, True, terms)


@method(Who.PERSON, writes=True)
async def deny(call: Call, id: str) -> None:
    await call.agent.approvals.answer(id, False, Terms())


@method(Who.PERSON, writes=True)
async def allow(
    call: Call, sender: str, to: str, count: int = _DEFAULT_GRANT_MESSAGES, duration: float = _DEFAULT_GRANT_S
) -> dict[str, object]:
    ends = [await call.agent.directory.resolve(call.caller, address) for address in (sender, to)]
    return {"grant": call.agent.grants.give(ends[0], ends[1], count, duration)}


@method(Who.PERSON)
async def grants(call: Call) -> dict[str, object]:
    return {"grants": call.agent.grants.all()}


@method(Who.PERSON, writes=True)
async def end_grant(call: Call, id: str) -> None:
    call.agent.grants.end(id)


@method(Who.PERSON, writes=True)
async def set_policy(
    call: Call,
    device: str,
    messages: Literal["accept", "hold", "refuse"] | None = None,
    cap: Access | None = None,
) -> dict[str, object]:
    """What is left out stays as it is."""
    member, admission = call.agent.directory.peer(device), call.agent.admission
    policy = admission.policy(member.id)
    policy = admission.policies[member.id] = replace(
        policy, messages=messages or policy.messages, cap=cap or policy.cap
    )
    return {"device": member.name, "policy": policy}


@method(Who.PERSON, writes=True)
async def private_folders(call: Call, add: str | None = None, remove: str | None = None) -> dict[str, object]:
    """Paths are absolute."""
    privacy = call.agent.registry.privacy
    if add:
        if not os.path.isabs(add) or not os.path.isdir(on_disk(add)):
            raise PeerhailError("not_found", f"{add} is not a folder.")
        await call.agent.tracer.add_private(legible(os.path.realpath(on_disk(add))))
    if remove:
        privacy.remove_folder(await call.agent.tracer.private_name(remove))
    return {"folders": privacy.folders()}


@method(Who.PERSON)
async def activity(call: Call, count: Count = 50, address: str | None = None) -> dict[str, object]:
    """Oldest first."""
    chat = (await call.agent.directory.resolve(call.caller, address)).chat.id if address else None
    return {"activity": call.agent.activity.latest(count, chat)}
