"""Orchestra: a chat proposes work, the person starts it, and the orchestrator runs role agents."""

from device_agent.actions import start
from device_agent.actions.targets import Targets
from device_agent.chats.registry import Registry
from device_agent.config import Role
from device_agent.control.orchestra import Assignment, Orchestra, Proposal, RoleResult
from device_agent.dispatch import wording
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.model import ChatView, Level, Outcome, Value
from device_agent.patience import checked_timeout
from device_agent.rules.activity import Step
from device_agent.rules.caller import PERSON, Caller
from device_agent.rules.labels import named, quoted

_PROPOSED = "Orchestra Work Proposed"
_RUN = "Role Agent Run"


class OrchestraView(Value, frozen=True):
    proposals: list[Proposal]
    roles: dict[str, Role]


@action(Who.PERSON, console=True)
async def orchestra(orchestra: Orchestra) -> OrchestraView:
    """The open proposals, and the roles that an orchestrator can run."""
    return OrchestraView(orchestra.proposals(), orchestra.roles())


@action(Who.CHAT, log=_PROPOSED, writes=True, client=False)
async def propose(caller: Caller, registry: Registry, orchestra: Orchestra, *, brief: str) -> Proposal:
    return orchestra.propose(registry.require(caller.chat or ""), brief)


@tool(propose, "brief")
async def propose_orchestra(call: ToolCall[Proposal]) -> str:
    """Offer the person large work for an orchestrator with role agents. Starts nothing."""
    return (
        f"{_PROPOSED}: {named((await call.run()).id)}. Nothing has started. "
        "Tell the person, who can start, edit or dismiss it with `peerhail orchestra`."
    )


@action(Who.PERSON, log=start.LOG, writes=True, slow=True, key="chat", console=True)
async def start_proposal(
    step: Step,
    targets: Targets,
    orchestra: Orchestra,
    *,
    id: str,
    brief: str | None = None,
    harness: str | None = None,
    access: Level | None = None,
) -> ChatView:
    """Starts an orchestrator on a proposal, or on `brief` in place of the proposal's own."""
    return await targets.started(PERSON, await orchestra.start(id, brief, harness, access), step)


@action(Who.PERSON, writes=True, console=True)
async def dismiss_proposal(orchestra: Orchestra, *, id: str) -> None:
    orchestra.dismiss(id)


@action(Who.CHAT, log=_RUN, client=False)
async def run_roles(
    caller: Caller,
    step: Step,
    registry: Registry,
    orchestra: Orchestra,
    *,
    assignments: tuple[Assignment, ...] = (),
    agents: tuple[str, ...] = (),
    timeout: float | None = None,
) -> list[RoleResult]:
    step.target = ", ".join(one.role for one in assignments) or None
    orchestrator = registry.require(caller.chat or "")
    return await orchestra.run(orchestrator, assignments, agents, checked_timeout(timeout))


@tool(run_roles, "assignments", "agents", "timeout")
async def run_role(call: ToolCall[list[RoleResult]]) -> str:
    """Orchestrators only: run role agents in parallel and get their results. agents: pending ids to
    collect."""
    found = await call.run()
    open_ones = [one for one in found if one.outcome is Outcome.PENDING]
    return wording.lines(
        f"{_RUN}: {len(found) - len(open_ones)} of {len(found)} ended. {wording.FROM_OTHERS}",
        *(
            wording.lines(
                f"Agent {named(one.agent)} in role {named(one.role)} {wording.OUTCOMES[one.outcome]}.",
                wording.caveat(one.why.code, one.why.message) if one.why else None,
                one.reply and quoted(one.reply),
            )
            for one in found
        ),
        "To collect the rest, call run_role with their ids as `agents`." if open_ones else None,
    )
