"""Methods that act on chats. Each is the coordinator's, in the shape that the CLI prints."""

from typing import Annotated

import msgspec

from device_agent.api.methods import Call, Who, method
from device_agent.chats.changes import Update
from device_agent.control.starts import FORK_PROMPT, Plan
from device_agent.model import Level

Count = Annotated[int, msgspec.Meta(ge=1, le=100_000)]


@method(Who.IDENTIFIED)
async def chats(
    call: Call,
    device: str | None = None,
    project: str | None = None,
    archived: bool = False,
    all: bool = False,
) -> object:
    return await call.agent.coordinator.list_chats(
        call.caller, device=device, project=project, archived=archived, all=all
    )


@method(Who.IDENTIFIED)
async def read(call: Call, address: str, turns: int = 3) -> object:
    return await call.agent.coordinator.read(call.caller, address, turns)


@method(Who.IDENTIFIED)
async def send(call: Call, address: str, text: str, ttl: float | None = None) -> object:
    return await call.agent.coordinator.send(call.caller, address, text, ttl_s=ttl)


@method(Who.IDENTIFIED)
async def await_reply(call: Call, id: str, timeout: float | None = None) -> dict[str, object]:
    """The message's report, with the reply of the turn that took it.

    Safe to ask again, also after a restart.
    """
    agent = call.agent
    waited = await agent.coordinator.wait_for_reply(call.caller, id, timeout)
    report = await agent.sending.report_after(call.caller, id, waited.findings[0])
    return {**msgspec.structs.asdict(report), "timed_out": waited.timed_out}


@method(Who.IDENTIFIED)
async def messages(call: Call, id: str | None = None, count: Count = 1000) -> dict[str, object]:
    """Oldest first. A chat sees only its own."""
    sending = call.agent.sending
    sent = (
        [sending.sent(call.caller, id)] if id else call.agent.transfer.outbox.latest(count, call.caller.chat)
    )
    return {"messages": [sending.report(one) for one in sent]}


@method(Who.IDENTIFIED)
async def wait(
    call: Call, addresses: list[str], all: bool = False, timeout: float | None = None
) -> dict[str, object]:
    waited = await call.agent.coordinator.wait(call.caller, addresses, all=all, timeout_s=timeout)
    found = [
        {
            **msgspec.structs.asdict(one.chat),
            "outcome": one.outcome,
            "reply": one.reply,
            "reason": one.why and one.why.message,
            "code": one.why and one.why.code,
        }
        for one in waited.findings
    ]
    return {"chats": found, "timed_out": waited.timed_out, "mail": waited.mail}


@method(Who.IDENTIFIED, writes=True)
async def stop(call: Call, address: str) -> dict[str, object]:
    chat, stopped = await call.agent.coordinator.stop(call.caller, address)
    return {"chat": chat, "stopped": stopped}


@method(Who.IDENTIFIED, writes=True)
async def update(
    call: Call,
    address: str,
    title: str | None = None,
    pinned: bool | None = None,
    archived: bool | None = None,
    private: bool | None = None,
) -> dict[str, object]:
    wanted = Update(title=title, pinned=pinned, archived=archived, private=private)
    return {"chat": await call.agent.coordinator.update(call.caller, address, wanted)}


@method(Who.IDENTIFIED, writes=True)
async def start(
    call: Call,
    plan: Plan,
    device: str | None = None,
    cwd: str | None = None,
    environ: dict[str, str] | None = None,
) -> dict[str, object]:
    """When the plan names no folder, the person's chat works in `cwd`, and a chat's in its starter's."""
    if not (plan.folder or call.caller.chat):
        plan = msgspec.structs.replace(plan, folder=cwd)
    caller = msgspec.structs.replace(call.caller, environ=environ)
    return {"chat": await call.agent.coordinator.start(caller, plan, device)}


@method(Who.IDENTIFIED, writes=True)
async def fork(call: Call, address: str, plan: Plan = Plan(text="")) -> dict[str, object]:  # noqa: B008
    plan = msgspec.structs.replace(plan, text=plan.text or FORK_PROMPT)
    return {"chat": await call.agent.coordinator.fork(call.caller, address, plan)}


@method(Who.PERSON)
async def orchestra(call: Call) -> dict[str, object]:
    return {"proposals": call.agent.orchestra.proposals(), "roles": call.agent.orchestra.roles()}


@method(Who.PERSON, writes=True)
async def start_proposal(
    call: Call, id: str, brief: str | None = None, harness: str | None = None, access: Level | None = None
) -> dict[str, object]:
    return {"chat": await call.agent.coordinator.start_proposal(id, brief, harness, access)}


@method(Who.PERSON, writes=True)
async def dismiss_proposal(call: Call, id: str) -> None:
    call.agent.orchestra.dismiss(id)
