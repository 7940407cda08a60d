"""Friends and their tasks."""

from broker.protocol.codes import FriendInvite
from device_agent.account.invitations import Paired
from device_agent.account.overview import InvitationView, Overview
from device_agent.dispatch import wording
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.friends.friendship import Friendship
from device_agent.friends.task_sending import TaskSending
from device_agent.friends.tasks import Tasks, TaskView
from device_agent.link.friends import Friends
from device_agent.messages.sending import Report
from device_agent.model import Value
from device_agent.pasted import pasted
from device_agent.rules.caller import Caller

_SENT = "Task Sent"


class FriendView(Value, frozen=True):
    name: str
    account: str


@action(Who.ACTOR, key="friends", console=True)
async def friends(friends: Friends) -> list[FriendView]:
    return [FriendView(friend.name, friend.account) for friend in friends.all()]


@action(Who.PERSON)
async def invite_friend(friends: Friends, overview: Overview, *, name: str | None = None) -> InvitationView:
    """`name` is your name for whoever uses the invite."""
    if name is not None:
        friends.check_room(name := name.strip())
    return await overview.invite(FriendInvite, name)


@action(Who.PERSON, writes=True)
async def add_friend(friendship: Friendship, *, name: str, invite: str) -> Paired:
    return await friendship.begin(pasted(invite, FriendInvite), name.strip())


@action(Who.PERSON, writes=True)
async def rename_friend(friends: Friends, *, name: str, to: str) -> None:
    friends.rename(friends.require(name), to.strip())


@action(Who.PERSON, writes=True)
async def remove_friend(friends: Friends, *, name: str) -> None:
    friends.part_with(friends.require(name))


@action(Who.ACTOR, log=_SENT, about="friend", slow=True, console=True)
async def send_task(caller: Caller, tasks: TaskSending, *, friend: str, text: str) -> Report:
    """The task runs once the friend approves it. Its result shows in `tasks`."""
    return await tasks.send(caller, friend, text)


@tool(send_task, "friend", "text")
async def send_task_tool(call: ToolCall[Report]) -> str:
    """Send a task to a friend's account. The result comes as a message."""
    return wording.sent(
        _SENT, await call.run(), "It runs once the friend approves. The result comes as a message."
    )


@action(Who.PERSON, key="tasks", console=True)
async def tasks(tasks: Tasks) -> list[TaskView]:
    return tasks.all()
