"""Tasks between friends. One runs only once the person has approved it, and its result leaves only
once they have seen it.

    sent:      queued .. held -> running -> done | declined | failed
    received:  pending -> starting -> running -> review -> done | declined | failed
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from device_agent.chats import labels, limits
from device_agent.chats.approvals import Approvals, Terms
from device_agent.chats.caller import Approval, Caller
from device_agent.chats.limits import Tally, Usage
from device_agent.chats.registry import Facts, Registry
from device_agent.chats.sending import Report, Sending
from device_agent.chats.starts import Plan, Starts
from device_agent.chats.watch import Watch
from device_agent.concurrency import Background
from device_agent.errors import PeerhailError
from device_agent.link import delivery
from device_agent.link.calls import Result, Task
from device_agent.link.carrier import Carrier
from device_agent.link.friends import Friends
from device_agent.link.inbox import Received
from device_agent.model import Access, Clock, State, Value, Why, moment, new_id
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

_KEPT_S = 30 * 86400
_RESULT_SUFFIX = "-result"
_HELD = Why("held", "It waits for the friend's approval.")
_DECLINED = Why("declined", "The friend declined the task.")
_INTERRUPTED = Why("unconfirmed", "The friend's agent stopped while it was starting the task.")

Ending = Literal["done", "declined", "failed"]
Stage = Literal["sent", "pending", "starting", "running", "review", "done", "declined", "failed"]


class Job(Struct, frozen=True):
    id: str  # of our own making, since a friend chooses the id of their mail
    mail: str
    incoming: bool
    friend: str
    device: str
    text: str
    stage: Stage
    at: float
    chat: str | None = None  # that sent it, or that runs it
    result: str | None = None


class TaskView(Value, frozen=True):
    id: str
    direction: Literal["sent", "received"]
    friend: str
    text: str
    state: str
    at: datetime
    result: str | None
    reason: str | None


class Tasks:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        *,
        friends: Friends,
        carrier: Carrier,
        registry: Registry,
        usage: Usage,
        approvals: Approvals,
        sending: Sending,
        starts: Starts,
        watch: Watch,
        background: Background,
    ) -> None:
        self._database = database
        self._clock = clock
        self._friends = friends
        self._carrier = carrier
        self._inbox = carrier.inbox
        self._registry = registry
        self._usage = usage
        self._approvals = approvals
        self._sending = sending
        self._starts = starts
        self._watch = watch
        self._background = background
        self._jobs = Shelf(database, "task", Job)
        approvals.standing.append(self)
        friends.departed.listen(self._parted)

    def _move(self, job: Job, **changes: object) -> Job:
        job = self._jobs[job.id] = replace(self._jobs[job.id], **changes)
        self._approvals.changed.fire()
        return job

    def all(self) -> list[TaskView]:
        views = []
        for job in sorted(self._jobs.values(), key=lambda job: job.at):
            state, why = self._standing(job)
            direction: Literal["sent", "received"] = "received" if job.incoming else "sent"
            views.append(
                TaskView(
                    job.id,
                    direction,
                    job.friend,
                    job.text,
                    state,
                    moment(job.at),
                    job.result,
                    why.message if why else None,
                )
            )
        return views

    def _standing(self, job: Job) -> tuple[str, Why | None]:
        """Until it runs, a task is wherever its mail is."""
        if job.stage == "sent" and (sent := self._carrier.outbox.get(job.mail)):
            if sent.why and sent.why.code == _DECLINED.code:
                return "declined", sent.why
            return "running" if sent.state is State.DELIVERED else sent.state, sent.why
        if job.stage == "pending" and (item := self._inbox.get(job.device, job.mail)) and item.state.final:
            return item.state, item.why
        return job.stage, None

    # Sending.

    async def send(self, caller: Caller, name: str, text: str) -> Report:
        limits.checked_text(text, "task")
        friend = self._friends.require(name)
        tallies = []
        if caller.chat:
            tallies.append(
                Tally(limits.MESSAGES, caller.chat, "", self._registry.require(caller.chat).live.shows_turns)
            )
        self._usage.check(*tallies)
        await self._approvals.require(caller, "task", f"friend {friend.name}", text)
        friend = self._friends.require(friend.account)
        self._usage.check(*tallies)
        now = self._clock()
        task = Task(new_id(), 0, 0, now, now + delivery.MAX_TTL_S, "", text)
        self._usage.count(task.id, *tallies)
        self._jobs[task.id] = Job(
            task.id, task.id, False, friend.name, friend.device, text, "sent", now, caller.chat
        )
        return await self._sending.dispatch(caller, friend.device, task, f"friend {friend.name}")

    def result_arrived(self, item: Received, result: Result) -> None:
        job = self._jobs.get(result.task)
        if not job or job.stage != "sent" or job.device != item.peer or result.chat:
            self._inbox.set(item, State.REFUSED, Why("not_found", "No such task awaits a result."))
            return
        self._inbox.set(item, State.DELIVERED)
        self._approvals.announce("A friend has answered a task")
        self._conclude(job, result.outcome, result.text)

    def _conclude(self, job: Job, outcome: Ending, result: str = "") -> None:
        self._move(job, stage=outcome, result=result or None)
        if job.chat:
            news = f"Your task {job.id} for the friend {labels.named(job.friend)} has ended: {outcome}."
            self._sending.notify(job.chat, news, hops=1, quote=result[: limits.READ_LENGTH] or None)

    def _parted(self, device: str) -> None:
        """Tasks whose mail is open end with it. These are the ones that are past that."""
        for job in [job for job in self._jobs.values() if job.device == device]:
            if job.stage == "review":
                self._move(job, stage="failed")
            elif self._standing(job)[0] == "running" and not job.incoming:
                self._conclude(job, "failed")

    # Receiving.

    def task_arrived(self, item: Received, task: Task) -> None:
        friend = self._friends.of_device(item.peer)
        try:
            if not friend or task.chat:
                raise PeerhailError("refused", "Tasks are taken only from a friend's paired device.")
            limits.checked_text(task.text, "task")
            if sum(job.device == item.peer for job, _ in self._awaiting()) >= limits.PENDING_TASKS:
                raise PeerhailError(
                    "rate_limited", f"{limits.PENDING_TASKS} of your tasks already wait for this friend."
                )
        except PeerhailError as error:
            self._inbox.set(item, State.REFUSED, Why.of(error))
            return
        id = new_id(8)
        self._jobs[id] = Job(id, task.id, True, friend.name, item.peer, task.text, "pending", self._clock())
        self._inbox.set(item, State.HELD, _HELD)
        self._approvals.announce("A friend has sent a task")

    def _awaiting(self) -> Iterator[tuple[Job, Received]]:
        for job in self._jobs.values():
            if (
                job.stage == "pending"
                and (item := self._inbox.get(job.device, job.mail))
                and not item.state.final
            ):
                yield job, item

    def pending(self) -> Iterator[Approval]:
        for job, item in self._awaiting():
            yield Approval(
                id=job.id,
                action="run",
                chat=f"friend {job.friend}",
                target="a new chat",
                text=job.text,
                asked_at=moment(job.at),
                expires_at=moment(item.mail.expires_at),
            )
        for job in self._jobs.values():
            if job.stage == "review":
                yield Approval(
                    id=job.id + _RESULT_SUFFIX,
                    action="result",
                    chat="a friend's task",
                    chat_id=job.chat,
                    target=f"friend {job.friend}",
                    text=job.result or "",
                    details=f"The task was: {job.text}",
                    asked_at=moment(job.at),
                )

    async def answer(self, id: str, yes: bool, terms: Terms) -> bool:
        reviewed = self._jobs.get(id.removesuffix(_RESULT_SUFFIX)) if id.endswith(_RESULT_SUFFIX) else None
        if reviewed and reviewed.stage == "review":
            self._send_result(reviewed, "done" if yes else "declined")
            return True
        if yes and (job := self._jobs.get(id)) and (friend := self._friends.of_device(job.device)):
            await self._friends.confirm(friend)  # a revocation there ends the task here
        for job, item in self._awaiting():
            if job.id == id:
                if yes:
                    await self._begin(job, item, terms)
                else:
                    self._move(job, stage="declined")
                    self._inbox.set(item, State.REFUSED, _DECLINED)
                return True
        return False

    async def _begin(self, job: Job, item: Received, terms: Terms) -> None:
        if not terms.folder:
            raise PeerhailError("usage", "Say which project's folder the task is to run in.")
        self._starts.harness(terms.harness)
        self._move(job, stage="starting")
        self._inbox.hand(item)
        await self._background.see_through(self._run(job, item, terms, terms.folder))

    async def _run(self, job: Job, item: Received, terms: Terms, folder: str) -> None:
        await self._database.durable()
        try:
            await self._starts.launch(
                terms.harness,
                Plan(text=job.text, title=f"Task from {job.friend}"),
                labels.wrap(job.mail, labels.from_friend(job.friend), job.text),
                folder,
                Access(terms.access),
                Facts(tools=False, private=True),
                born=lambda chat: self._move(job, chat=chat),
            )
        except Exception:
            if self._jobs[job.id].chat:
                self._interrupted(job)
            else:
                self._move(job, stage="pending")
                self._inbox.set(item, State.HELD, _HELD)
            raise
        self._inbox.set(item, State.DELIVERED)
        self._background.spawn(self._await_result(self._move(job, stage="running")))

    def _interrupted(self, job: Job) -> None:
        """It may have begun, so it is never started again."""
        self._move(job, stage="failed")
        if item := self._inbox.get(job.device, job.mail):
            self._inbox.set(item, State.UNCONFIRMED, _INTERRUPTED)

    async def _await_result(self, job: Job) -> None:
        reply = None
        with suppress(PeerhailError):
            reply = (await self._watch.first_turn(job.chat or "")).reply
        if reply and self._friends.of_device(job.device):
            self._move(job, stage="review", result=reply)
            self._approvals.announce("The result of a friend's task is ready for review")
        else:
            self._send_result(job, "failed")

    def _send_result(self, job: Job, outcome: Ending) -> None:
        self._move(job, stage=outcome)
        if self._friends.of_device(job.device):
            now, text = self._clock(), (job.result or "") if outcome == "done" else ""
            result = Result(new_id(), 0, 0, now, now + delivery.MAX_TTL_S, "", text, job.mail, outcome)
            self._carrier.send(job.device, result, shown_to=f"friend {job.friend}")

    def resume(self) -> None:
        for job in list(self._jobs.values()):
            if job.stage == "starting":
                self._interrupted(job)
            elif job.stage == "running":
                self._background.spawn(self._await_result(job))

    def prune(self) -> None:
        for job in list(self._jobs.values()):
            if job.at < self._clock() - _KEPT_S and job.stage not in ("starting", "running", "review"):
                del self._jobs[job.id]
