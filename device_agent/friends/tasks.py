"""The tasks between this device and its friends, and where each stands.

sent:      queued .. held -> running -> done | declined | failed
received:  pending -> starting -> running -> review -> done | declined | failed
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from device_agent.approvals.approvals import Approvals
from device_agent.link.friends import Friends
from device_agent.messages.inbox import Inbox
from device_agent.messages.outbox import Outbox
from device_agent.model import Clock, State, Value, Why, moment
from device_agent.parts import Part
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

DECLINED = Why("declined", "The friend declined the task.")

_KEPT_S = 30 * 86400
_KEPT_ENDED = 1000
_ENDED = ("done", "declined", "failed", State.REFUSED, State.EXPIRED, State.UNCONFIRMED)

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


class Tasks(Part):
    _database: Database
    _clock: Clock
    _friends: Friends
    _inbox: Inbox
    _outbox: Outbox
    _approvals: Approvals

    def __post_init__(self) -> None:
        self.jobs = Shelf(self._database, "task", Job)

    def move(self, job: Job, **changes: object) -> Job:
        job = self.jobs[job.id] = replace(self.jobs[job.id], **changes)
        self._approvals.changed.fire()
        return job

    def of_device(self, device: str) -> list[Job]:
        return [job for job in self.jobs.values() if job.device == device]

    def friend_name(self, job: Job) -> str:
        """As the person calls them now, since the old name may have gone to another friend."""
        friend = self._friends.of_device(job.device)
        return friend.name if friend else job.friend

    def standing(self, job: Job) -> tuple[str, Why | None]:
        """Until it runs, a task is wherever its mail is."""
        if job.stage == "sent" and (sent := self._outbox.get(job.mail)):
            if sent.why and sent.why.code == DECLINED.code:
                return "declined", sent.why
            return "running" if sent.state is State.DELIVERED else sent.state, sent.why
        if job.stage == "pending":
            if not (item := self._inbox.get(job.device, job.mail)):
                return State.EXPIRED, None  # only mail that has ended is forgotten
            if item.state.final:
                return item.state, item.why
        return job.stage, None

    def _oldest_first(self) -> list[Job]:
        return sorted(self.jobs.values(), key=lambda job: job.at)

    def all(self) -> list[TaskView]:
        return [self._view(job) for job in self._oldest_first()]

    def _view(self, job: Job) -> TaskView:
        state, why = self.standing(job)
        return TaskView(
            id=job.id,
            direction="received" if job.incoming else "sent",
            friend=self.friend_name(job),
            text=job.text,
            state=state,
            at=moment(job.at),
            result=job.result,
            reason=why.message if why else None,
        )

    def prune(self) -> None:
        """By number too, since it is a friend who decides how many come."""
        for job in self._oldest_first():
            if job.at < self._clock() - _KEPT_S and job.stage not in ("starting", "running", "review"):
                del self.jobs[job.id]
        for job in [job for job in self._oldest_first() if self.standing(job)[0] in _ENDED][:-_KEPT_ENDED]:
            del self.jobs[job.id]
