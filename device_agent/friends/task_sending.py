"""Sends a task to a friend, and takes its result."""

from device_agent.approvals.approvals import Approvals
from device_agent.chats.registry import Registry
from device_agent.friends.tasks import Ending, Job, Tasks
from device_agent.link.friends import Friends
from device_agent.link.schema import Result, Task
from device_agent.messages import sequence
from device_agent.messages.inbox import Inbox, Received
from device_agent.messages.sending import Report, Sending
from device_agent.model import Clock, State, Why, new_id
from device_agent.parts import Part
from device_agent.rules import labels, limits
from device_agent.rules.caller import Caller
from device_agent.rules.limits import Usage


class TaskSending(Part):
    _clock: Clock
    _tasks: Tasks
    _friends: Friends
    _inbox: Inbox
    _registry: Registry
    _usage: Usage
    _approvals: Approvals
    _sending: Sending

    async def send(self, caller: Caller, name: str, text: str) -> Report:
        limits.checked_text(text, "task")
        friend = self._friends.require(name)
        tallies = [self._registry.tally(limits.MESSAGES, caller.chat)] if caller.chat else []
        self._usage.check(*tallies)
        await self._approvals.require(caller, "task", f"friend {friend.name}", text)
        friend = self._friends.require(friend.account)
        self._usage.check(*tallies)
        now = self._clock()
        task = Task(new_id(), 0, 0, now, now + sequence.MAX_TTL_S, "", text)
        self._usage.count(task.id, *tallies)
        self._tasks.jobs[task.id] = Job(
            task.id, task.id, False, friend.name, friend.device, text, "sent", now, caller.chat
        )
        return await self._sending.dispatch(caller, friend.device, task, f"friend {friend.name}")

    def result_arrived(self, item: Received, result: Result) -> None:
        job = self._tasks.jobs.get(result.task)
        if not job or job.stage != "sent" or job.device != item.peer or result.chat:
            self._inbox.set(item, State.REFUSED, Why("not_found", "No such task awaits a result."))
            return
        self._inbox.set(item, State.DELIVERED)
        self._approvals.announce("A friend has answered a task")
        self._conclude(job, result.outcome, result.text)

    def _conclude(self, job: Job, outcome: Ending, result: str = "") -> None:
        self._tasks.move(job, stage=outcome, result=result or None)
        if job.chat:
            friend = labels.named(self._tasks.friend_name(job))
            news = f"Your task {job.id} for the friend {friend} has ended: {outcome}."
            self._sending.notify(job.chat, news, hops=1, quote=result[: limits.READ_LENGTH] or None)

    def part_with(self, device: str) -> None:
        """A task whose mail is open ends with that. One that was taken will get no result now."""
        for job in self._tasks.of_device(device):
            if not job.incoming and self._tasks.standing(job)[0] == "running":
                self._conclude(job, "failed")
