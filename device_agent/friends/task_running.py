"""Runs a friend's task once the person has approved it, and returns its result once they have seen that."""

from collections.abc import Iterator
from contextlib import suppress

from device_agent.approvals.approvals import Approvals, Terms
from device_agent.chats.registry import Facts
from device_agent.concurrency import Background
from device_agent.control.starts import Plan, Starts
from device_agent.errors import CUT_SHORT, PeerhailError
from device_agent.friends.tasks import DECLINED, Ending, Job, Tasks
from device_agent.link.friends import Friends
from device_agent.link.schema import Result, Task
from device_agent.messages import sequence
from device_agent.messages.inbox import Inbox, Received
from device_agent.messages.transfer import Transfer
from device_agent.model import Access, Clock, State, Why, moment, new_id
from device_agent.parts import Part
from device_agent.rules import labels, limits
from device_agent.rules.caller import Approval
from device_agent.store.database import Database
from device_agent.waiting.watch import Watch

_RESULT_SUFFIX = "-result"
_HELD = Why("held", "It waits for the friend's approval.")
_INTERRUPTED = Why("unconfirmed", "The friend's agent stopped while it was starting the task.")


class TaskRunning(Part):
    _database: Database
    _clock: Clock
    _tasks: Tasks
    _friends: Friends
    _transfer: Transfer
    _approvals: Approvals
    _starts: Starts
    _watch: Watch
    _background: Background
    _inbox: Inbox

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
        self._tasks.jobs[id] = Job(
            id, task.id, True, friend.name, item.peer, task.text, "pending", self._clock()
        )
        self._inbox.set(item, State.HELD, _HELD)
        self._approvals.announce("A friend has sent a task")

    def _awaiting(self) -> Iterator[tuple[Job, Received]]:
        for job in self._tasks.jobs.values():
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
                chat=f"friend {self._tasks.friend_name(job)}",
                target="a new chat",
                text=job.text,
                asked_at=moment(job.at),
                expires_at=moment(item.mail.expires_at),
            )
        for job in self._tasks.jobs.values():
            if job.stage == "review":
                yield Approval(
                    id=job.id + _RESULT_SUFFIX,
                    action="result",
                    chat="a friend's task",
                    chat_id=job.chat,
                    target=f"friend {self._tasks.friend_name(job)}",
                    text=job.result or "",
                    details=f"The task was: {job.text}",
                    asked_at=moment(job.at),
                )

    async def answer(self, id: str, yes: bool, terms: Terms) -> bool:
        reviewed = self._tasks.jobs.get(id.removesuffix(_RESULT_SUFFIX))
        if reviewed and reviewed.stage == "review" and id.endswith(_RESULT_SUFFIX):
            self._send_result(reviewed, "done" if yes else "declined")
            return True
        if yes and (job := self._tasks.jobs.get(id)) and (friend := self._friends.of_device(job.device)):
            await self._friends.confirm(friend)  # a revocation there ends the task here
        for job, item in self._awaiting():
            if job.id == id:
                if yes:
                    await self._begin(job, item, terms)
                else:
                    self._tasks.move(job, stage="declined")
                    self._inbox.set(item, State.REFUSED, DECLINED)
                return True
        return False

    async def _begin(self, job: Job, item: Received, terms: Terms) -> None:
        if not terms.folder:
            raise PeerhailError("usage", "Say which project's folder the task is to run in.")
        self._starts.harness(terms.harness)
        self._tasks.move(job, stage="starting")
        self._inbox.hand(item)
        await self._background.see_through(self._run(job, item, terms, terms.folder))

    async def _run(self, job: Job, item: Received, terms: Terms, folder: str) -> None:
        await self._database.durable()
        try:
            await self._starts.launch(
                self._starts.harness(terms.harness),
                Plan(text=job.text, title=f"Task from {self._tasks.friend_name(job)}"),
                labels.wrap(job.mail, labels.from_friend(job.friend), job.text),
                folder,
                Access(terms.access),
                Facts(tools=False, private=True),
                born=lambda chat: self._tasks.move(job, chat=chat),
            )
        except Exception:
            if self._tasks.jobs[job.id].chat:
                self._interrupted(job)
            else:
                self._tasks.move(job, stage="pending")
                self._inbox.set(item, State.HELD, _HELD)
            raise
        self._inbox.set(item, State.DELIVERED)
        self._background.spawn(self._await_result(self._tasks.move(job, stage="running")))

    def _interrupted(self, job: Job) -> None:
        """It may have begun, so it is never started again."""
        self._tasks.move(job, stage="failed")
        if item := self._inbox.get(job.device, job.mail):
            self._inbox.set(item, State.UNCONFIRMED, _INTERRUPTED)

    async def _await_result(self, job: Job) -> None:
        reply = None
        with suppress(PeerhailError):
            finding = await self._watch.first_turn(job.chat or "")
            reply = None if finding.why and finding.why.code == CUT_SHORT else finding.reply
        if reply and self._friends.of_device(job.device):
            self._tasks.move(job, stage="review", result=reply)
            self._approvals.announce("The result of a friend's task is ready for review")
        else:
            self._send_result(job, "failed")

    def _send_result(self, job: Job, outcome: Ending) -> None:
        self._tasks.move(job, stage=outcome)
        if self._friends.of_device(job.device):
            now, text = self._clock(), (job.result or "") if outcome == "done" else ""
            result = Result(new_id(), 0, 0, now, now + sequence.MAX_TTL_S, "", text, job.mail, outcome)
            self._transfer.send(job.device, result, shown_to=f"friend {self._tasks.friend_name(job)}")

    def resume(self) -> None:
        for job in list(self._tasks.jobs.values()):
            if job.stage == "starting":
                self._interrupted(job)
            elif job.stage == "running":
                self._background.spawn(self._await_result(job))

    def part_with(self, device: str) -> None:
        for job in self._tasks.of_device(device):
            if job.stage == "review":
                self._tasks.move(job, stage="failed")
