"""Accepting a friend's invite, and hearing that a friend has ended the friendship."""

from msgspec.structs import replace

from broker.protocol.codes import FriendInvite
from broker.protocol.origin import origin_of
from device_agent.account import joining
from device_agent.account.invitations import Paired
from device_agent.errors import PeerhailError
from device_agent.link.friends import Friend, Friends
from device_agent.link.membership import Membership
from device_agent.link.schema import Parting


class Friendship:
    def __init__(self, membership: Membership, friends: Friends) -> None:
        self._membership = membership
        self._friends = friends

    async def begin(self, invite: FriendInvite, name: str) -> Paired:
        ours, keys, broker = self._membership.require(), self._membership.keys, self._membership.papers.broker
        assert broker
        if invite.account == ours.account:
            raise PeerhailError(
                "self", "That invite is from your own account. Its devices can message each other already."
            )
        self._friends.check_room(name, invite.account)
        try:
            # At our own broker: only there could the friendship carry anything.
            theirs = await joining.knock(
                replace(invite, broker=broker), joining.Befriend(ours.entries, keys.id)
            )
        except PeerhailError as error:
            if error.code == "no_invite" and origin_of(invite.broker.url) != origin_of(broker.url):
                raise PeerhailError(
                    error.code,
                    f"{error} It also names another broker, {invite.broker.url}: friends must share one.",
                ) from None
            raise
        await self._friends.add(
            Friend(name, theirs.account, invite.inviter, invite.rendezvous.hex(), theirs.entries)
        )
        return Paired(name, joining.fingerprint(theirs.members[invite.inviter].keys, keys.public))

    def parted(self, device: str, parting: Parting) -> None:
        if (friend := self._friends.of_device(device)) and friend.friendship == parting.friendship:
            self._friends.remove(friend)
