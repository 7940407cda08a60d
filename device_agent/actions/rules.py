"""The person's say: approvals, grants, each peer's policy, private folders, and the activity log."""

import os

from device_agent.approvals.approvals import Terms
from device_agent.approvals.pending import Pending
from device_agent.chats.directory import Directory
from device_agent.chats.registry import Registry
from device_agent.chats.tracing import Tracer
from device_agent.checkouts.folders import on_disk
from device_agent.dispatch.action import Count, Who, action
from device_agent.errors import PeerhailError
from device_agent.messages.admission import Admission, Policy, Reception
from device_agent.model import Access, Value
from device_agent.rules import limits
from device_agent.rules.activity import Activity, Row
from device_agent.rules.caller import PERSON, Approval
from device_agent.rules.grants import Grant, Grants
from device_agent.text import legible

_NO_TERMS = Terms()


class DevicePolicy(Value, frozen=True):
    device: str
    policy: Policy


@action(Who.PERSON, key="approvals", console=True)
async def approvals(pending: Pending) -> list[Approval]:
    """The requests that wait for the person."""
    return pending.all()


@action(Who.PERSON, writes=True, slow=True, console=True)
async def approve(pending: Pending, *, id: str, terms: Terms = _NO_TERMS) -> None:
    await pending.answer(id, True, terms)


@action(Who.PERSON, writes=True, console=True)
async def deny(pending: Pending, *, id: str) -> None:
    await pending.answer(id, False, _NO_TERMS)


@action(Who.PERSON, writes=True, key="grant")
async def allow(
    directory: Directory,
    grants: Grants,
    *,
    sender: str,
    to: str,
    count: int = 10,
    duration: float = limits.HOUR_S,
) -> Grant:
    """Approves in advance `count` messages from one chat to another, for `duration` seconds."""
    ends = [await directory.resolve(PERSON, address) for address in (sender, to)]
    return grants.give(ends[0], ends[1], count, duration)


@action(Who.PERSON, key="grants")
async def grants(grants: Grants) -> list[Grant]:
    return grants.all()


@action(Who.PERSON, writes=True)
async def end_grant(grants: Grants, *, id: str) -> None:
    grants.end(id)


@action(Who.PERSON, writes=True)
async def set_policy(
    directory: Directory,
    admission: Admission,
    *,
    device: str,
    messages: Reception | None = None,
    cap: Access | None = None,
) -> DevicePolicy:
    """How this device treats another. What is left out stays as it is."""
    member = directory.peer(device)
    old = admission.policy(member.id)
    policy = admission.policies[member.id] = Policy(messages or old.messages, cap or old.cap)
    return DevicePolicy(member.name, policy)


@action(Who.PERSON, writes=True, key="folders")
async def private_folders(
    registry: Registry, tracer: Tracer, *, add: str | None = None, remove: str | None = None
) -> list[str]:
    """Paths are absolute."""
    if add:
        if not os.path.isabs(add) or not os.path.isdir(on_disk(add)):
            raise PeerhailError("not_found", f"{add} is not a folder.")
        await tracer.add_private(legible(os.path.realpath(on_disk(add))))
    if remove:
        registry.privacy.remove_folder(await tracer.private_name(remove))
    return registry.privacy.folders()


@action(Who.PERSON, key="activity", console=True)
async def activity(
    directory: Directory, activity: Activity, *, address: str | None = None, count: Count = 50
) -> list[Row]:
    """The latest rows of this device's log, oldest first."""
    return activity.latest(count, (await directory.resolve(PERSON, address)).chat.id if address else None)
