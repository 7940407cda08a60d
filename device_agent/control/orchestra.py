"""Orchestra: proposals for the person to start, and the role agents that an orchestrator runs."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from device_agent.approvals.approvals import Approvals
from device_agent.chats.registry import Facts, LocalChat, Registry
from device_agent.concurrency import Background
from device_agent.config import Config, Role
from device_agent.control.starts import Plan, Starts
from device_agent.errors import PeerhailError
from device_agent.harnesses.kit.speech import title_from
from device_agent.model import Ability, Access, Clock, Level, Outcome, Status, Value, Why, moment, new_id
from device_agent.parts import Part
from device_agent.rules import labels, limits
from device_agent.rules.caller import PERSON
from device_agent.rules.limits import Usage
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf
from device_agent.waiting.watch import Watch

_PROPOSAL_KEPT_S = 30 * 86400  # once its chat is gone; until then the chat's own limit bounds them

# Those that write have a chat's usual access, with its prompts: only Codex has anything in between.
BUILT_IN_ROLES = {
    "researcher": Role(
        "Find out what is asked by reading the project. Change nothing. Report facts, "
        "with their files and lines."
    ),
    "reviewer": Role(
        "Review what is named for faults and risks. Change nothing. Report the findings, worst first."
    ),
    "implementer": Role(
        "Make the change that is asked for, and no other. Report what you changed.", access=Level.FULL
    ),
    "tester": Role(
        "Write or run the tests that are asked for. Report what passed and what failed.", access=Level.FULL
    ),
}


class Proposal(Value, frozen=True):
    id: str
    chat: str  # the proposer's title
    chat_id: str
    brief: str
    folder: str | None
    harness: str | None
    proposed_at: datetime


class Assignment(Value, frozen=True):
    role: str
    task: str


class RoleResult(Value, frozen=True):
    agent: str
    role: str
    outcome: Outcome  # pending: ask for it again by its id
    reply: str | None = None
    why: Why | None = None  # the reply is not whole


def role_agents(registry: Registry, orchestrator: str) -> list[LocalChat]:
    """Those that are at work."""
    return [
        chat
        for chat in registry.all()
        if chat.facts.role and chat.facts.parent == orchestrator and chat.live.status.at_work
    ]


class Orchestra(Part):
    _database: Database
    _clock: Clock
    _config: Config
    _registry: Registry
    _usage: Usage
    _approvals: Approvals
    _starts: Starts
    _watch: Watch
    _background: Background

    def __post_init__(self) -> None:
        self._proposals = Shelf(self._database, "proposal", Proposal)
        self._launching: Counter[str] = Counter()

    def chat_changed(self, id: str) -> None:
        """Role agents end with their orchestrator."""
        if (chat := self._registry.get(id)) and chat.live.status is Status.CLOSED:
            self.stop_agents(id)

    def stop_agents(self, id: str) -> None:
        if (chat := self._registry.get(id)) and chat.facts.orchestra:
            for agent in role_agents(self._registry, id):
                self._background.spawn(self._stop(agent))

    async def _stop(self, agent: LocalChat) -> None:
        with suppress(PeerhailError):
            await self._registry.harness(agent).stop(agent.live)

    def roles(self) -> dict[str, Role]:
        return BUILT_IN_ROLES | self._config.settings.roles

    def proposals(self) -> list[Proposal]:
        return sorted(self._proposals.values(), key=lambda proposal: proposal.proposed_at)

    def propose(self, chat: LocalChat, brief: str) -> Proposal:
        limits.checked_text(brief, "brief")
        self._usage.check(tally := self._registry.tally(limits.PROPOSALS, chat.id))
        if sum(proposal.chat_id == chat.id for proposal in self._proposals.values()) >= limits.OPEN_PROPOSALS:
            raise PeerhailError(
                "rate_limited",
                f"{limits.OPEN_PROPOSALS} of this chat's proposals already wait for the person.",
            )
        harness = chat.live.harness if Ability.START in chat.live.can else None
        proposal = Proposal(
            new_id(8), chat.title, chat.id, brief, chat.live.folder, harness, moment(self._clock())
        )
        self._usage.count(proposal.id, tally)
        self._proposals[proposal.id] = proposal
        self._approvals.announce("A chat proposes Orchestra work")
        return proposal

    def dismiss(self, id: str) -> Proposal:
        if not (proposal := self._proposals.pop(id, None)):
            raise PeerhailError("not_found", f"No proposal {id!r} is open. See `peerhail orchestra`.")
        self._approvals.changed.fire()
        return proposal

    def prune(self) -> None:
        oldest = moment(self._clock() - _PROPOSAL_KEPT_S)
        for proposal in self.proposals():
            if proposal.proposed_at < oldest and not self._registry.get(proposal.chat_id):
                self.dismiss(proposal.id)

    async def start(self, id: str, brief: str | None, harness: str | None, access: Level | None) -> LocalChat:
        """The person starts a proposal, edited or not. It is taken first, so that it cannot start twice."""
        return await self._background.see_through(self._start(self.dismiss(id), brief, harness, access))

    async def _start(
        self, proposal: Proposal, brief: str | None, harness: str | None, access: Level | None
    ) -> LocalChat:
        plan = Plan(
            text=proposal.brief if brief is None else brief,
            harness=harness or proposal.harness,
            folder=proposal.folder,
            access=access,
            orchestra=True,
        )
        try:
            await self._registry.decided(proposal.chat_id)
            return await self._starts.start(PERSON, plan, private=self._registry.is_private(proposal.chat_id))
        except Exception:
            self._proposals[proposal.id] = proposal
            self._approvals.changed.fire()
            raise

    async def run(
        self,
        orchestrator: LocalChat,
        assignments: Sequence[Assignment],
        agents: Sequence[str],
        timeout_s: float,
    ) -> list[RoleResult]:
        """Starts an agent for each assignment, and waits for them and for the earlier `agents`."""
        if not orchestrator.facts.orchestra:
            raise PeerhailError(
                "disabled", "Orchestra is off for this chat. Use propose_orchestra to offer it to the person."
            )
        earlier = [self._agent(orchestrator, id) for id in agents]
        if not (earlier or assignments):
            raise PeerhailError("usage", "Give a role and a task, or the id of an agent to collect.")
        launches = self._launch_all(orchestrator, assignments)
        try:
            return await self._collect(earlier + [await asyncio.shield(one) for one in launches], timeout_s)
        except BaseException:
            # The orchestrator was interrupted, and will never learn these agents' ids.
            self._background.spawn(self._call_off(launches))
            raise

    async def _collect(self, chats: list[LocalChat], timeout_s: float) -> list[RoleResult]:
        watches = [asyncio.create_task(self._result(chat)) for chat in chats]
        try:
            await asyncio.wait(watches, timeout=timeout_s)
            return [
                watch.result()
                if watch.done()
                else RoleResult(chat.id, chat.facts.role or "", Outcome.PENDING)
                for chat, watch in zip(chats, watches, strict=True)
            ]
        finally:
            for watch in watches:
                watch.cancel()

    def _agent(self, orchestrator: LocalChat, id: str) -> LocalChat:
        chat = self._registry.get(id)
        if not chat or not chat.facts.role or chat.facts.parent != orchestrator.id:
            raise PeerhailError("not_found", f"This chat has no role agent {id!r}.")
        return chat

    def _launch_all(
        self, orchestrator: LocalChat, assignments: Sequence[Assignment]
    ) -> list[asyncio.Task[LocalChat]]:
        roles = self.roles()
        for assignment in assignments:
            limits.checked_text(assignment.task, "task")
            if assignment.role not in roles:
                raise PeerhailError(
                    "not_found", f"No role is named {assignment.role!r}. The roles are: {', '.join(roles)}."
                )
            self._starts.harness(roles[assignment.role].harness or orchestrator.live.harness)
        running = len(role_agents(self._registry, orchestrator.id)) + self._launching[orchestrator.id]
        if running + len(assignments) > limits.ROLE_AGENTS:
            raise PeerhailError(
                "rate_limited",
                f"At most {limits.ROLE_AGENTS} role agents run at once, and {running} are running.",
            )
        self._launching[orchestrator.id] += len(assignments)
        return [
            self._background.spawn(self._launch(orchestrator, one, roles[one.role])) for one in assignments
        ]

    async def _call_off(self, launches: list[asyncio.Task[LocalChat]]) -> None:
        for launch in launches:
            with suppress(PeerhailError):
                await self._stop(await launch)

    async def _launch(self, orchestrator: LocalChat, assignment: Assignment, role: Role) -> LocalChat:
        live = orchestrator.live
        harness = self._starts.harness(role.harness or live.harness)
        plan = Plan(
            text=assignment.task,
            title=title_from(f"{assignment.role}: {assignment.task}"),
            model=role.model or (live.model if harness == live.harness else None),
            effort=role.effort,
        )
        heading = labels.from_orchestrator(orchestrator.title, assignment.role, role.instructions)
        try:
            await self._registry.decided(live.id)
            return await self._starts.launch(
                live.adapter if harness == live.harness else harness,
                plan,
                labels.wrap(new_id(), heading, assignment.task),
                live.folder or "",
                Access(role.access, role.skips_prompts),
                Facts(
                    parent=live.id,
                    role=assignment.role,
                    tools=False,
                    private=self._registry.is_private(live.id),
                ),
            )
        finally:
            self._launching[live.id] -= 1

    async def _result(self, chat: LocalChat) -> RoleResult:
        finding = await self._watch.first_turn(chat.id)
        return RoleResult(chat.id, chat.facts.role or "", finding.outcome, finding.reply, finding.why)
