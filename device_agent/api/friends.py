"""Methods for friends and their tasks."""

from broker.protocol.codes import FriendInvite
from device_agent.api.account import make_invitation
from device_agent.api.methods import Call, Who, method
from device_agent.pasted import pasted


@method(Who.PERSON)
async def friend_invite(call: Call, name: str | None = None) -> dict[str, object]:
    """`name` is this person's name for whoever uses the invite."""
    if name is not None:
        call.agent.friends.check_room(name := name.strip())
    return await make_invitation(call.agent, FriendInvite, name)


@method(Who.PERSON, writes=True)
async def add_friend(call: Call, name: str, invite: str) -> object:
    return await call.agent.friendship.begin(pasted(invite, FriendInvite), name.strip())


@method(Who.ACTOR)
async def friends(call: Call) -> dict[str, object]:
    return {
        "friends": [{"name": friend.name, "account": friend.account} for friend in call.agent.friends.all()]
    }


@method(Who.PERSON, writes=True)
async def rename_friend(call: Call, name: str, to: str) -> None:
    call.agent.friends.rename(call.agent.friends.require(name), to.strip())


@method(Who.PERSON, writes=True)
async def remove_friend(call: Call, name: str) -> None:
    call.agent.friendship.end(name)


@method(Who.IDENTIFIED)
async def send_task(call: Call, friend: str, text: str) -> object:
    return await call.agent.coordinator.send_task(call.caller, friend, text)


@method(Who.PERSON)
async def tasks(call: Call) -> dict[str, object]:
    return {"tasks": call.agent.tasks.all()}
