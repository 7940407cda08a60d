"""Every action, for every surface: who may act, on which chat, and the row that it leaves in the log."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from msgspec import Struct

from device_agent.chats.changes import Changes, Update
from device_agent.chats.directory import Directory, Survey
from device_agent.chats.local import LocalChats, check_in_use
from device_agent.chats.registry import LocalChat, Registry
from device_agent.config import Config
from device_agent.control.orchestra import Assignment, Orchestra, Proposal, RoleResult
from device_agent.control.starts import Plan, Starts
from device_agent.errors import PeerhailError
from device_agent.friends.task_sending import TaskSending
from device_agent.link.schema import WaitForChat
from device_agent.messages.sending import Report, Sending
from device_agent.model import HERE, ChatView, Level, Reading
from device_agent.rules import limits
from device_agent.rules.activity import Act, Activity, Step
from device_agent.rules.caller import PERSON, Caller, Target
from device_agent.waiting.bookmarks import Bookmarks
from device_agent.waiting.follows import Follows
from device_agent.waiting.waits import Waited, Waits

_READS = (Act.LIST, Act.READ, Act.WAIT)


def _local_only(what: str) -> PeerhailError:
    return PeerhailError(
        "local_only",
        f"Another device can be read and messaged, and nothing else. To {what}, "
        "run the command on that device.",
    )


def _checked_timeout(timeout_s: float | None) -> float:
    if timeout_s is not None and not 0 <= timeout_s <= limits.WAIT_S:
        code = "too_long" if timeout_s > 0 else "usage"
        raise PeerhailError(
            code, f"A wait lasts from 0 to {limits.WAIT_S // 60} minutes. It can be resumed after that."
        )
    return limits.WAIT_S if timeout_s is None else timeout_s


class Coordinator(Struct, kw_only=True):
    config: Config
    registry: Registry
    local: LocalChats
    directory: Directory
    sending: Sending
    waits: Waits
    bookmarks: Bookmarks
    follows: Follows
    changes: Changes
    starts: Starts
    orchestra: Orchestra
    tasks: TaskSending
    activity: Activity

    def _step(self, caller: Caller, act: Act, target: str | None = None) -> AbstractContextManager[Step]:
        """The person's own reads are not logged: an open console would drown all else."""
        chat = self.registry.get(caller.chat) if caller.chat else None
        step = Step(act, chat.title if chat else caller.chat or "person", caller.chat, target)
        return self.activity.recording(step) if caller.chat or act not in _READS else nullcontext(step)

    def check_may_act(self, caller: Caller) -> None:
        self.config.checked()
        if caller.chat:
            self.registry.check_may_act(caller.chat)

    def _acting_chat(self, caller: Caller) -> LocalChat:
        self.check_may_act(caller)
        if not caller.chat:
            raise PeerhailError(
                "usage", "Only a chat can do that. The person can run `peerhail start --orchestra`."
            )
        return self.registry.require(caller.chat)

    async def _target(self, caller: Caller, address: str, step: Step) -> Target:
        self.check_may_act(caller)
        return step.aim(await self.directory.resolve(caller, address))

    async def _local_target(self, caller: Caller, address: str | None, step: Step, what: str) -> Target:
        """With no address, the caller itself."""
        if address is None:
            return step.aim(Target(HERE, self.local.view(self._acting_chat(caller))))
        names_another_device = self.directory.split(address)[1]
        if names_another_device or not (target := await self._target(caller, address, step)).local:
            raise _local_only(what)
        return target

    async def list_chats(
        self,
        caller: Caller,
        *,
        device: str | None = None,
        project: str | None = None,
        archived: bool = False,
        all: bool = False,
    ) -> Survey:
        with self._step(caller, Act.LIST, device):
            self.check_may_act(caller)
            count = None if all and not caller.chat else limits.LIST_LENGTH
            return await self.directory.listing(caller, device, project, archived, count)

    async def read(self, caller: Caller, address: str, turns: int = 3) -> Reading:
        with self._step(caller, Act.READ, address) as step:
            target = await self._target(caller, address, step)
            if target.local and target.chat.id == caller.chat:
                raise PeerhailError("self", "A chat cannot read itself.")
            return await self.directory.read(caller, target, turns)

    async def send(
        self, caller: Caller, address: str, text: str, *, ttl_s: float | None = None, notify: bool = False
    ) -> Report:
        """With `notify`, the sending chat gets a notice when the turn that takes this has ended."""
        with self._step(caller, Act.MESSAGE, address) as step:
            target = await self._target(caller, address, step)
            try:
                report = await self.sending.send(caller, target, limits.checked_text(text), ttl_s)
            except PeerhailError:
                self.bookmarks.outdo(caller, target)
                raise
            step.detail = report.id
            if report.state.failed:
                step.refusal = report.code
                self.bookmarks.outdo(caller, target)
            elif caller.chat or not report.state.final:
                self.bookmarks.put(caller, target, WaitForChat(target.chat.id, report.id, 0, for_reply=False))
                if notify and caller.chat:
                    self.follows.for_message(caller.chat, target, report.id)
            return report

    async def wait(
        self, caller: Caller, addresses: Sequence[str], *, all: bool = False, timeout_s: float | None = None
    ) -> Waited:
        """A chat may name no address, and wait for mail alone."""
        with self._step(caller, Act.WAIT, ", ".join(addresses) or None) as step:
            targets = await self._targets(caller, addresses, step)
            if not (targets or caller.chat):
                raise PeerhailError("usage", "Name at least one chat to wait for.")
            return await self.waits.wait(caller, targets, every=all, timeout_s=_checked_timeout(timeout_s))

    async def wait_for_reply(self, caller: Caller, message: str, timeout_s: float | None = None) -> Waited:
        with self._step(caller, Act.WAIT, message) as step:
            self.check_may_act(caller)
            sent = self.sending.sent(caller, message)
            target = step.aim(await self.directory.by_id(caller, sent.peer, sent.mail.chat))
            return await self.waits.wait(
                caller, [target], every=True, timeout_s=_checked_timeout(timeout_s), message=message
            )

    async def tell_later(self, caller: Caller, addresses: Sequence[str]) -> list[ChatView]:
        """In place of a wait: the calling chat gets a message when each of these has finished."""
        with self._step(caller, Act.WAIT, ", ".join(addresses)) as step:
            waiter = self._acting_chat(caller)
            targets = await self._targets(caller, addresses, step)
            await self.follows.in_place_of_wait(waiter.id, targets)
            return [target.chat for target in targets]

    async def _targets(self, caller: Caller, addresses: Sequence[str], step: Step) -> list[Target]:
        self.check_may_act(caller)
        if len(addresses) > limits.CHATS_IN_A_WAIT:
            raise PeerhailError("too_long", f"One wait covers at most {limits.CHATS_IN_A_WAIT} chats.")
        found = [await self._target(caller, address, step) for address in addresses]
        targets = list({target.key: target for target in found}.values())
        step.target = ", ".join(map(str, targets)) or None
        return targets

    async def stop(self, caller: Caller, address: str) -> tuple[ChatView, bool]:
        """The chat, and whether anything was running."""
        with self._step(caller, Act.STOP, address) as step:
            target = await self._local_target(caller, address, step, "stop its chat")
            stopped = await self.changes.stop(caller, target)
            step.detail = None if stopped else "nothing was running"
            return self.directory.as_known(caller, target), stopped

    async def update(self, caller: Caller, address: str | None, update: Update) -> ChatView:
        with self._step(caller, Act.UPDATE, address) as step:
            target = await self._local_target(caller, address, step, "change its chat")
            await self.changes.update(caller, target, update)
            return self.directory.as_known(caller, target)

    async def start(self, caller: Caller, plan: Plan, device: str | None = None) -> ChatView:
        with self._step(caller, Act.START) as step:
            self.check_may_act(caller)
            if device and self.directory.device(device) != HERE:
                raise _local_only("start a chat there")
            return await self._started(caller, await self.starts.start(caller, plan), step)

    async def fork(self, caller: Caller, address: str | None, plan: Plan) -> ChatView:
        with self._step(caller, Act.FORK, address) as step:
            target = await self._local_target(caller, address, step, "fork its chat")
            check_in_use(target.chat)
            if caller.chat not in (None, target.chat.id):
                raise PeerhailError("unsupported", "A chat can fork only itself.")
            source = self.registry.require(target.chat.id)
            return await self._started(caller, await self.starts.start(caller, plan, source), step)

    async def _started(self, caller: Caller, chat: LocalChat, step: Step) -> ChatView:
        await self.local.refresh(chat.id)
        target = step.aim(Target(HERE, self.local.view(self.registry.require(chat.id))))
        if caller.chat:
            self.follows.for_work(caller.chat, target)
        return target.chat

    def propose(self, caller: Caller, brief: str) -> Proposal:
        with self._step(caller, Act.PROPOSE):
            return self.orchestra.propose(self._acting_chat(caller), brief)

    async def start_proposal(
        self, id: str, brief: str | None, harness: str | None, access: Level | None
    ) -> ChatView:
        with self._step(PERSON, Act.START) as step:
            self.check_may_act(PERSON)
            return await self._started(PERSON, await self.orchestra.start(id, brief, harness, access), step)

    async def run_roles(
        self,
        caller: Caller,
        assignments: Sequence[Assignment],
        agents: Sequence[str] = (),
        timeout_s: float | None = None,
    ) -> list[RoleResult]:
        with self._step(caller, Act.ROLE, ", ".join(one.role for one in assignments) or None):
            return await self.orchestra.run(
                self._acting_chat(caller), assignments, agents, _checked_timeout(timeout_s)
            )

    async def send_task(self, caller: Caller, friend: str, text: str) -> Report:
        with self._step(caller, Act.TASK, friend):
            self.check_may_act(caller)
            return await self.tasks.send(caller, friend, text)
