"""Starting and forking chats. A started chat never has more access than its starter."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import asdict, replace

from device_agent.approvals.approvals import Approvals
from device_agent.chats.registry import Facts, LocalChat, Registry
from device_agent.chats.turns import Turns
from device_agent.checkouts import worktrees
from device_agent.checkouts.folders import on_disk
from device_agent.checkouts.places import locate
from device_agent.checkouts.worktrees import Worktree
from device_agent.concurrency import Background
from device_agent.control.installations import Installations, harness_of
from device_agent.errors import PeerhailError
from device_agent.harnesses import catalog, script
from device_agent.harnesses.base import Chat, Harness, Launch
from device_agent.harnesses.kit.speech import title_from
from device_agent.link.membership import Membership
from device_agent.link.schema import Author
from device_agent.messages.admission import check_hops
from device_agent.messages.sending import Sending
from device_agent.model import Ability, Access, Level, Value, new_id
from device_agent.parts import Part
from device_agent.rules import labels, limits
from device_agent.rules.caller import Caller
from device_agent.rules.limits import Tally, Usage
from device_agent.text import legible

FORK_PROMPT = (
    "You are a fork of this chat, and carry its history. Say in one line that you are ready, and wait."
)


class Plan(Value, frozen=True, kw_only=True):
    """What a starter may choose. What is left out is the starter's own, or for the person the harness's."""

    text: str
    title: str | None = None
    harness: str | None = None
    folder: str | None = None  # for a chat: an existing worktree of its own project
    branch: str | None = None  # a new worktree, from this branch
    model: str | None = None
    effort: str | None = None
    access: Level | None = None
    skips_prompts: bool | None = None
    orchestra: bool = False

    def describe(self) -> str:
        chosen = {
            name: value
            for name, value in asdict(self).items()
            if value not in (None, False) and name != "text"
        }
        return ", ".join(f"{name}: {value}" for name, value in chosen.items())


class Starts(Part):
    _membership: Membership
    _installations: Installations
    _registry: Registry
    _turns: Turns
    _usage: Usage
    _approvals: Approvals
    _sending: Sending
    _background: Background

    async def start(
        self, caller: Caller, plan: Plan, fork_of: LocalChat | None = None, *, private: bool = False
    ) -> LocalChat:
        """With `private`, the person's chat starts from a private chat's words."""
        limits.checked_text(plan.text, "first message")
        if plan.title is not None:
            limits.checked_text(plan.title, "title", limits.TITLE_LENGTH)
        if fork_of and Ability.FORK not in fork_of.live.can:
            raise PeerhailError(
                "unsupported", f"A {fork_of.live.harness} chat like this one cannot be forked."
            )
        if fork_of and plan.harness and self.harness(plan.harness) != fork_of.live.harness:
            raise PeerhailError("unsupported", "A fork runs in the harness that holds its history.")
        if fork_of and not plan.title and plan.text == FORK_PROMPT:
            plan = replace(plan, title=title_from(f"Fork of {fork_of.title}"))
        if fork_of:
            await self._registry.decided(fork_of.id)
            fork_of = self._registry.require(fork_of.id)
        if caller.chat:
            await self._registry.decided(caller.chat)
            return await self._for_chat(caller, self._registry.require(caller.chat), plan, fork_of)
        source = fork_of.live if fork_of else None
        folder = plan.folder or (source and source.folder)
        if not folder:
            raise PeerhailError("usage", "Say which project's folder the chat is to work in.")
        access = source.access if source else None
        if plan.access or plan.skips_prompts:
            access = Access(plan.access or (access.level if access else Level.FULL), bool(plan.skips_prompts))
        facts = Facts(
            orchestra=plan.orchestra,
            private=private or bool(fork_of and fork_of.private),
            parent=source.id if source else None,
        )
        prompt = labels.wrap(new_id(), labels.from_person(None, 0), plan.text)
        installation = source.adapter if source else self._installation(plan.harness, caller.environ)
        return await self.launch(installation, plan, prompt, folder, access, facts, fork_of=source)

    def _installation(self, harness: str | None, environ: Mapping[str, str] | None) -> str:
        """The one that the person's shell would run, or else the harness's first."""
        name = self.harness(harness)
        return (environ and self._installations.chosen(name, environ)) or name

    async def _for_chat(
        self, caller: Caller, starter: LocalChat, plan: Plan, fork_of: LocalChat | None
    ) -> LocalChat:
        folder = await self._folder(starter, plan)
        if plan.branch:
            await worktrees.planned(folder, plan.branch)  # the person is not asked for what cannot be done
        self._check(starter, plan, author := await self._sending.author(starter.id))
        details = ", ".join(filter(None, (plan.describe(), f"runs with: {_access(plan, author.access)}")))
        await self._approvals.require(caller, "fork" if fork_of else "start", folder, plan.text, details)
        # Never more than the person was shown, nor than the starter has by now.
        shown = _access(plan, author.access)
        await self._registry.decided(starter.id)
        author = await self._sending.author(starter.id)
        starter = self._registry.require(starter.id)  # it may have become private meanwhile
        live = starter.live
        self._check(starter, plan, author)
        self._usage.count(act := new_id(), *self._tallies(starter))
        heading = labels.from_chat(
            starter.title, f"{starter.id}@{self._membership.name}", None, 0, shows_turns=True
        )
        facts = Facts(
            parent=starter.id,
            depth=starter.facts.depth + 1,
            orchestra=plan.orchestra,
            private=starter.private,
        )
        try:
            return await self.launch(
                live.adapter,
                replace(plan, model=plan.model or live.model, effort=plan.effort or live.effort),
                labels.wrap(new_id(), heading, plan.text),
                folder,
                shown.within(author.access),
                facts,
                hops=author.hops,
                fork_of=fork_of.live if fork_of else None,
            )
        except PeerhailError:
            self._usage.refund(act, starter.id, "")
            raise

    def _tallies(self, starter: LocalChat) -> tuple[Tally, Tally]:
        return Tally(limits.STARTS, starter.id, "", starter.live.shows_turns), Tally(limits.DEVICE_STARTS, "")

    def _check(self, starter: LocalChat, plan: Plan, author: Author) -> None:
        if Ability.START not in starter.live.can:
            raise PeerhailError(
                "unsupported", f"A {starter.live.harness} chat like this one cannot start chats."
            )
        if plan.harness not in (None, starter.live.harness):
            raise PeerhailError(
                "unsupported", "A chat starts chats of its own harness. Only the person can choose another."
            )
        if starter.facts.depth >= limits.DEPTH:
            raise PeerhailError(
                "depth_limit",
                f"This chat is {limits.DEPTH} levels below the person's, so it cannot start more. "
                "Do the work here.",
            )
        check_hops(author.hops)
        if _access(plan, author.access).wider_than(author.access):
            raise PeerhailError(
                "access_ceiling",
                f"A started chat cannot have more access than its starter ({author.access}).",
            )
        if plan.orchestra and author.access.level is not Level.FULL and not starter.facts.orchestra:
            raise PeerhailError(
                "access_ceiling",
                "Only an orchestrator or a chat with full access can start one with Orchestra on. "
                "Propose it instead.",
            )
        self._usage.check(*self._tallies(starter))

    async def _folder(self, starter: LocalChat, plan: Plan) -> str:
        own = starter.live.folder
        if not own:
            raise PeerhailError("unsupported", "This chat has no project to start another in.")
        if not plan.folder:
            return own
        ours, theirs = [await asyncio.to_thread(locate, one) for one in (own, str(Path(own, plan.folder)))]
        related = ours.repository and (theirs.repository, theirs.checkout) == (ours.repository, theirs.folder)
        # A chat in a private folder would report from there to one that may not see it.
        if not related or (self._registry.privacy.covers(theirs) and not starter.private):
            raise PeerhailError(
                "not_found",
                f"{plan.folder!r} is not a worktree of this project. `git worktree list` shows them.",
            )
        return legible(str(theirs.folder))

    def harness(self, name: str | None) -> str:
        connected = [one for one in self._registry.harnesses if one == harness_of(one) != script.NAME]
        name = name and catalog.spelled(name, connected)
        if name in connected or (name is None and connected):
            return name or connected[0]
        raise PeerhailError(
            "unsupported",
            f"{f'The harness {name!r} is not' if name else 'No harness is'} connected, "
            "so no chat can be started. "
            f"Run `peerhail connect {name or 'HARNESS'}`.",
        )

    async def launch(
        self,
        installation: str,
        plan: Plan,
        prompt: str,
        folder: str,
        access: Access | None,
        facts: Facts,
        *,
        hops: int = 0,
        fork_of: Chat | None = None,
        born: Callable[[str], object] | None = None,
    ) -> LocalChat:
        """Starts a chat that has passed every check."""
        self.harness(harness_of(installation))  # it may have been disconnected meanwhile
        adapter = self._registry.harnesses[installation]
        if not Path(folder).is_absolute():  # it would be taken from the agent's home, where the keys are
            raise PeerhailError("usage", f"Give the folder's whole path, not {folder!r}.")
        if not (real := on_disk(folder)).is_dir():
            raise PeerhailError("not_found", f"{folder} is not a folder.")
        if str(real) != folder:
            raise PeerhailError(
                "unsupported", f"A chat cannot be started in {folder}: its name is not UTF-8."
            )
        worktree = await worktrees.planned(folder, plan.branch) if plan.branch else None

        def note(id: str) -> None:
            self._registry.note(id, **{**asdict(facts), "started": True})
            if fork_of:
                self._registry.privacy.copied(id, [fork_of.id])
            self._turns.prompted(id, hops)
            if born:
                born(id)

        launch = Launch(
            prompt=prompt,
            folder=str(worktree.folder) if worktree else folder,
            access=access,
            born=note,
            fork_of=fork_of,
            title=plan.title or title_from(plan.text),
            model=plan.model,
            effort=plan.effort,
            tools=facts.tools,
        )
        if not worktree:
            return self._registry.require(await adapter.start(launch))
        # To its end, since only that shows whether a chat needs the worktree.
        return await self._background.see_through(self._launch_in(worktree, adapter, launch))

    async def _launch_in(self, worktree: Worktree, adapter: Harness, launch: Launch) -> LocalChat:
        try:
            await worktree.make()
            return self._registry.require(await adapter.start(launch))
        except Exception:
            if not any(chat.live.folder == launch.folder for chat in self._registry.all()):
                await worktree.discard()
            raise


def _access(plan: Plan, own: Access) -> Access:
    """Asking for a lower level does not carry over the starter's freedom from prompts."""
    level = plan.access or own.level
    skips = own.skips_prompts and level is own.level if plan.skips_prompts is None else plan.skips_prompts
    return Access(level, skips)
