"""Entering, changing and leaving an account.

Each way in talks to the broker first, with new keys, and changes this device only once that has succeeded.
"""

import logging
import secrets
from contextlib import suppress

from msgspec.structs import replace

from broker.protocol import frames
from broker.protocol.codes import Invite, RecoveryCode, SignupCode
from broker.protocol.entries import Change, Rename, Revoke, check_name
from broker.protocol.errors import BadRoster, ProtocolError
from broker.protocol.frames import Problem
from broker.protocol.identity import DeviceKeys, Signer
from broker.protocol.limits import MAX_NAME_LENGTH
from broker.protocol.origin import Endpoint
from broker.protocol.roster import Roster, Standing
from device_agent.account import joining
from device_agent.concurrency import Signal
from device_agent.errors import PeerhailError
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.problems import BrokerRefusal
from device_agent.link.socket import dial
from device_agent.model import Clock
from device_agent.parts import Part
from device_agent.store.database import Database

log = logging.getLogger(__name__)

_APPEND_TRIES = 5
_NAME_TRIES = 9


def checked_name(name: str) -> str:
    try:
        check_name(name := name.strip())
    except BadRoster as error:
        raise PeerhailError("usage", f"That will not do as a device's name: {error}.") from None
    return name


async def _present(broker: Endpoint, keys: DeviceKeys, roster: Roster, signup: SignupCode | None) -> Roster:
    """Shows the roster to a broker, and returns it as that broker has stamped it."""
    async with dial(broker) as socket:
        welcome = await socket.greet(keys, roster, signup.secret if signup else None)
    with suppress(ProtocolError):
        stamped = Roster(welcome.entries or roster.entries)
        if roster.compare(stamped) in (Standing.SAME, Standing.NEWER) and keys.id in stamped.members:
            return stamped
    raise BrokerRefusal(Problem.ROSTER_CONFLICT)


class Account(Part):
    _database: Database
    _clock: Clock
    _membership: Membership
    _link: Link

    def __post_init__(self) -> None:
        self.leaving = Signal()  # the last moment at which this membership can send anything

    def check_free(self) -> None:
        """An account with no other device is left without asking: `up` makes one by default."""
        if others := self._membership.peers():
            names = ", ".join(member.name for member in others[:5])
            raise PeerhailError(
                "in_account", f"This device is in an account with {names}. Run `peerhail leave` first."
            )

    async def create(
        self, signup: SignupCode, *, name: str | None = None, local: Endpoint | None = None
    ) -> RecoveryCode:
        """`local` is how to dial the broker when this device hosts it."""
        self.check_free()
        return await self._found(
            RecoveryCode(signup.broker, secrets.token_bytes(32), None), 1, signup, name, local
        )

    async def recover(
        self,
        code: RecoveryCode,
        signup: SignupCode | None,
        *,
        name: str | None = None,
        local: Endpoint | None = None,
    ) -> RecoveryCode:
        """With no device left and an empty Redis, only the clock gives a generation above all others."""
        ours = self._membership.roster
        if (
            not ours
            or ours.account != Roster.found(Signer(code.secret), self._membership.keys, "-", 1).account
        ):
            self.check_free()
        generation = max(int(self._clock() * 1000), ours.generation + 1 if ours else 0)
        return await self._found(code, generation, signup, name, local)

    async def _found(
        self,
        code: RecoveryCode,
        generation: int,
        signup: SignupCode | None,
        name: str | None,
        local: Endpoint | None,
    ) -> RecoveryCode:
        keys = DeviceKeys.generate()
        genesis, first = Roster.found(
            Signer(code.secret), keys, name or self._membership.name, generation
        ).entries
        broker = signup.broker if signup else code.broker
        roster = await _present(
            local or broker, keys, Roster([replace(genesis, stamp=code.stamp), first]), signup
        )
        await self._enter(keys, roster, local or broker, hosted=local is not None)
        return RecoveryCode(broker, code.secret, roster.entries[0].stamp)

    async def join(self, invite: Invite, name: str | None) -> str:
        """Returns the pairing's fingerprint. A name that nobody chose gets a number if it is taken."""
        if self._membership.roster and self._membership.roster.account == invite.account:
            raise PeerhailError(
                "in_account", "This device is already in that account. Use the invite on the new device."
            )
        self.check_free()
        keys, stem = DeviceKeys.generate(), self._membership.name
        names = (
            [name]
            if name
            else [stem, *(f"{stem[: MAX_NAME_LENGTH - 2]}-{n}" for n in range(2, _NAME_TRIES + 1))]
        )
        for candidate in names:
            try:
                roster = await joining.join(invite, keys, candidate)
                break
            except PeerhailError as error:
                if error.code != "name_taken" or candidate == names[-1]:
                    raise
        await self._enter(keys, roster, invite.broker)
        return joining.fingerprint(roster.members[invite.inviter].keys, keys.public)

    async def _enter(
        self, keys: DeviceKeys, roster: Roster, broker: Endpoint, *, hosted: bool = False
    ) -> None:
        self.leaving.fire()
        await self._link.stop()
        self._membership.exit()
        self._membership.enter(keys, roster, broker, hosted=hosted)
        await self._relink()

    async def _relink(self) -> None:
        await self._database.durable()
        await self._link.ready()

    async def move(self, code: SignupCode | Invite) -> None:
        ours = self._membership.require()
        if isinstance(code, Invite) and code.account != ours.account:
            raise PeerhailError(
                "in_account",
                "That invite is for another account. To go there, `peerhail leave` and `peerhail join`.",
            )
        signup = code if isinstance(code, SignupCode) else None
        self._membership.learn(await _present(code.broker, self._membership.keys, ours, signup))
        await self.point_at(code.broker, hosted=False)
        # Only the new broker's stamps will bring the account back there after a wipe.
        await self._link.require().request(lambda number: frames.FetchRoster(number, ours.account))

    async def point_at(self, broker: Endpoint, *, hosted: bool) -> None:
        await self._link.stop()
        self._membership.note(broker=broker, hosted=hosted)
        await self._relink()

    async def leave(self, *, force: bool) -> None:
        """With `force`, also when the others cannot be told; they then still list this device."""
        self.leaving.fire()
        if self._membership.peers():
            try:
                await self.append(Revoke(self._membership.keys.id))
            except PeerhailError as error:
                if self._membership.roster and not force:
                    raise PeerhailError(
                        error.code, f"{error} To leave without telling the others, add --force."
                    ) from None
        await self._link.stop()
        self._membership.exit()

    async def rename(self, name: str) -> None:
        if not self._membership.roster:
            self._membership.note(name=name)
        elif (holder := self._membership.roster.named(name)) and holder.id != self._membership.keys.id:
            raise PeerhailError("name_taken", f"Another device is named {holder.name}. Pick another name.")
        elif name != self._membership.name:
            await self.append(Rename(name))

    async def revoke(self, device: str) -> bool:
        """This device stops trusting it at once. False when the roster must wait for the link."""
        self._membership.distrust(device)
        await self._database.durable()
        await self.finish_revoking()
        return device not in self._membership.papers.distrusted

    async def finish_revoking(self) -> None:
        for device in self._membership.papers.distrusted:
            try:
                await self.append(Revoke(device))
            except PeerhailError as error:
                log.warning("a revocation waits for the broker: %s", error)

    async def append(self, change: Change) -> None:
        """Compare-and-set: on a conflict the broker has sent the newer roster, and we build on that."""
        for tries_left in reversed(range(_APPEND_TRIES)):
            try:
                entry = self._membership.require().propose(self._membership.keys, change)
            except ProtocolError as error:
                raise PeerhailError("refused", f"The roster cannot take that: {error}.") from None
            try:
                await self._link.require().request(lambda number: frames.Append(number, entry))  # noqa: B023
            except BrokerRefusal as refusal:
                if refusal.problem is not Problem.ROSTER_CONFLICT or not tries_left:
                    raise
            else:
                break
        await self._database.durable()
