"""Whether a device that said `Hello` is a member, and filing the roster that it brings.

A stranger gets the same answers for an account that exists as for one that does not.
"""

from collections.abc import Awaitable, Callable, Collection

from broker import logs
from broker.errors import Refusal
from broker.protocol.errors import ProtocolError
from broker.protocol.frames import Hello, Problem, RosterUpload
from broker.protocol.identity import device_id, verify
from broker.protocol.labels import Label
from broker.protocol.origin import origin_of
from broker.protocol.roster import Roster
from broker.protocol.version import WIRE_VERSION
from broker.protocol.wire import encode
from broker.relay.hub import Hub
from broker.stamps import proof_of_removal
from broker.store import access, rosters
from broker.store.access import Redeemed
from broker.store.rosters import Filed


def authenticate(hello: Hello, nonce: bytes, origins: Collection[str]) -> None:
    if hello.version != WIRE_VERSION:
        raise Refusal(Problem.VERSION)
    try:
        ours = origin_of(hello.origin) in origins
    except ProtocolError:
        ours = False
    if not ours:
        raise Refusal(Problem.ORIGIN)
    try:
        signed = (nonce, hello.origin.encode(), hello.account.encode())
        verify(hello.signing_key, hello.signature, Label.CONNECT, *signed)
    except ProtocolError:
        raise Refusal(Problem.SIGNATURE) from None


async def admit(hub: Hub, hello: Hello, ask: Callable[[], Awaitable[RosterUpload]]) -> tuple[Filed, bool]:
    """The roster that has the device as a member, and whether it had to upload its own."""
    device = device_id(hello.signing_key)
    filed = await rosters.load(hub.store, hello.account)
    uploaded = not (filed.roster and filed.roster.holds(hello.head))
    if uploaded:
        filed = await _reconcile(hub, hello.account, device, await ask())
    assert filed.roster
    if device not in filed.roster.members:
        raise Refusal(Problem.NOT_A_MEMBER, proof_of_removal(filed.roster, device, hello.head.generation))
    return filed, uploaded


async def _reconcile(hub: Hub, account: str, device: str, upload: RosterUpload) -> Filed:
    """Files the upload if it outranks what is on file. Returns what stands."""
    stamper = hub.stamper
    try:
        offered = await rosters.verify(encode([stamper.stamp(entry) for entry in upload.entries]))
    except ProtocolError:
        raise Refusal(Problem.MALFORMED) from None
    if offered.account != account:
        raise Refusal(Problem.MALFORMED)
    if device not in offered.members and device not in offered.revoked:
        raise Refusal(Problem.NOT_A_MEMBER)
    redeemed = False
    while True:
        filed = await rosters.load(hub.store, account)
        if filed.roster and not stamper.outranks(offered, filed.roster):
            return filed
        vouched = not filed.deleted and stamper.vouches_for(upload.entries, known=filed.roster is not None)
        if not vouched and not redeemed:
            await _redeem(hub, account, upload.signup, fresh=filed.deleted)
            redeemed = True
        if standing := await hub.file(filed, _keep_stamps(offered, filed.roster)):
            logs.info("roster filed", account=account, by=device, signup=redeemed)
            return standing


async def _redeem(hub: Hub, account: str, secret: bytes | None, *, fresh: bool) -> None:
    """`fresh`: the code that once created a deleted account must not bring it back."""
    if secret is None:
        raise Refusal(Problem.SIGNUP_NEEDED)
    redeemed = await access.redeem_signup(hub.store, secret, account)
    if redeemed is Redeemed.NO or (fresh and redeemed is Redeemed.BEFORE):
        raise Refusal(Problem.SIGNUP_INVALID)


def _keep_stamps(offered: Roster, filed: Roster | None) -> Roster:
    """Entries that are on file keep the stamps that other devices hold for them."""
    known = {entry.statement: entry for entry in filed.entries} if filed else {}
    roster = offered.extended([])
    roster.entries = [known.get(entry.statement, entry) for entry in offered.entries]
    return roster
