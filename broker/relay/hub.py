"""What a replica's connections share for as long as one `Store` lasts."""

import asyncio
import secrets
from contextlib import suppress

from broker import defaults
from broker.errors import Refusal, StoreError
from broker.protocol.frames import Answer, Knock, Knocked, Problem
from broker.protocol.roster import Roster
from broker.protocol.wire import encode
from broker.relay.account import Account, Attached
from broker.relay.share import Share
from broker.settings import Settings
from broker.stamps import Stamper
from broker.store import access, events, keys, rosters, upkeep
from broker.store.disk import Disk
from broker.store.rosters import Filed
from broker.store.store import Store

_ID_BYTES = 8


class Hub:
    def __init__(self, store: Store, settings: Settings, stamper: Stamper) -> None:
        self.id = secrets.token_hex(_ID_BYTES)
        self.store = store
        self.settings = settings
        self.stamper = stamper
        self.disk = Disk(settings)
        self.accounts: dict[str, Account] = {}
        self.has_peers = False  # other replicas, whose accounts wait for the same Redis
        self._knocks: dict[bytes, asyncio.Future[bytes]] = {}

    async def listen(self) -> None:
        await self.store.listen(keys.replica_channel(self.id), self._answered)

    def hold(self, account: str) -> Account:
        """The account's state on this replica, which lasts until each holder has called `let_go`."""
        if account not in self.accounts:
            self.accounts[account] = Account(self.store, self.settings, account, Share(self._is_shared))
        self.accounts[account].holders += 1
        return self.accounts[account]

    def _is_shared(self) -> bool:
        return self.has_peers or len(self.accounts) > 1

    def let_go(self, account: Account) -> None:
        account.holders -= 1
        if not account.holders:
            del self.accounts[account.id]
            account.close()

    def connection(self, account: str, device: str) -> Attached | None:
        held = self.accounts.get(account)
        return held.connections.get(device) if held else None

    def connections(self) -> list[Attached]:
        return [each for account in self.accounts.values() for each in account.connections.values()]

    async def file(self, old: Filed, roster: Roster) -> Filed | None:
        """Files a roster and acts on it. `None` if `old` is out of date."""
        filed = await rosters.replace(self.store, roster.account, old, roster)
        if filed and roster.account in self.accounts:
            self.accounts[roster.account].adopt(filed)
        if filed and old.roster and (removed := old.roster.members.keys() - roster.members.keys()):
            # The roster stands whatever happens here. Readers skip such mail, and the worker purges it.
            with suppress(StoreError):
                await upkeep.drop_mail_from(self.store, roster.account, removed)
        return filed

    async def knock(self, knock: Knock) -> bytes:
        """The inviter's answer. A knock's id starts with this replica's, which leads the answer back."""
        channel = await access.inviter_channel(self.store, knock.rendezvous)
        if not channel:
            raise Refusal(Problem.NO_INVITE)
        knock_id = bytes.fromhex(self.id) + secrets.token_bytes(32 - _ID_BYTES)
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._knocks[knock_id] = answer
        try:
            frame = Knocked(knock_id, knock.rendezvous, knock.payload)
            if not await self.store.call("SPUBLISH", channel, events.FRAME + encode(frame)):
                raise Refusal(Problem.OFFLINE)
            return await asyncio.wait_for(answer, defaults.KNOCK_S)
        except TimeoutError:
            raise Refusal(Problem.OFFLINE) from None
        finally:
            del self._knocks[knock_id]

    def answer(self, answer: Answer) -> None:
        channel = keys.replica_channel(answer.knock[:_ID_BYTES].hex())
        self.store.call("SPUBLISH", channel, answer.knock + answer.payload)

    def _answered(self, message: bytes | None) -> None:
        if message is None:
            self.store.lose("the Cluster moved the broker's own slot")
        elif (answer := self._knocks.get(message[:32])) and not answer.done():
            answer.set_result(message[32:])
