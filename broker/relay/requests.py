"""A device's requests: the frames that are answered by `Done`."""

from broker import logs
from broker.errors import Refusal
from broker.protocol.entries import Add, Entry, Revoke, decode_statement
from broker.protocol.errors import ProtocolError
from broker.protocol.frames import Append, Expect, FetchRoster, Problem, Request, SetAdminToken, SetFriends
from broker.protocol.limits import MAX_DEVICES, MAX_ROSTER_GROWTH
from broker.protocol.roster import Roster
from broker.relay.account import Account
from broker.relay.hub import Hub
from broker.store import access, rosters


async def serve(hub: Hub, account: Account, device: str, request: Request) -> list[Entry] | None:
    """Returns the log to send before `Done`, if any. Raises `Refusal` or `StoreError`."""
    match request:
        case Append(_, entry):
            return await _append(hub, account, device, entry)
        case Expect(_, rendezvous, for_s):
            if problem := await access.expect(hub.store, account.id, device, rendezvous, for_s):
                raise Refusal(problem)
        case SetAdminToken(_, digest):
            await access.set_admin_token(hub.store, account.id, device, digest)
        case SetFriends(_, friends):
            await access.set_friends(hub.store, account.id, device, friends)
        case FetchRoster(_, owner) if owner == account.id:
            return (await _current(hub, account, device)).entries
        case FetchRoster(_, owner):
            if entries := await access.roster_for_friend(hub.store, owner, account.id):
                return entries
            raise Refusal(Problem.FORBIDDEN)
    return None


async def _current(hub: Hub, account: Account, device: str) -> Roster:
    """The roster as Redis has it now, which is how the account has it too when this returns."""
    known = account.filed.revision
    revision = await rosters.revision(hub.store, account.id)
    if revision < known:
        raise Refusal(Problem.UNAVAILABLE)  # Redis has lost data, and the next pulse will find that out.
    if revision > account.filed.revision:
        account.adopt(await rosters.load(hub.store, account.id))
    if not account.roster or not account.has_member(device):
        raise Refusal(Problem.NOT_A_MEMBER)
    return account.roster


async def _append(hub: Hub, account: Account, device: str, entry: Entry) -> list[Entry] | None:
    """A new entry reaches its signer as it does every device, by a push. A repeated one succeeds again."""
    roster = await _current(hub, account, device)
    try:
        statement = decode_statement(entry.statement)
        if statement.signer != device:
            raise Refusal(Problem.FORBIDDEN)
        if any(entry.statement == filed.statement for filed in roster.entries):
            return roster.entries
        if statement.previous != roster.head.hash:
            raise Refusal(Problem.ROSTER_CONFLICT, roster.entries)
        too_long = len(roster.entries) >= MAX_ROSTER_GROWTH and not isinstance(statement.change, Revoke)
        if too_long or (isinstance(statement.change, Add) and len(roster.members) >= MAX_DEVICES):
            raise Refusal(Problem.TOO_MANY)
        longer = roster.extended([hub.stamper.stamp(entry)])
    except ProtocolError:
        raise Refusal(Problem.MALFORMED) from None
    if not await hub.file(account.filed, longer):
        raise Refusal(Problem.ROSTER_CONFLICT, (await _current(hub, account, device)).entries)
    logs.info("roster changed", account=account.id, by=device, change=type(statement.change).__name__.lower())
    return None
