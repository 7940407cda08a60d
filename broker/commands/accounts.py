"""`peerhail-broker accounts`."""

import json
import sys
from argparse import Namespace
from functools import partial

from broker.commands.common import with_store
from broker.commands.prompt import confirm
from broker.errors import BrokerError
from broker.protocol.frames import Presence
from broker.settings import Settings
from broker.store import rosters
from broker.store.store import Store
from broker.web import status


def run(settings: Settings, arguments: Namespace) -> int:
    if arguments.action == "delete":
        _delete(settings, arguments.account.strip().lower(), arguments)
    else:
        _list(settings, arguments)
    return 0


def _list(settings: Settings, arguments: Namespace) -> None:
    accounts, _ = with_store(settings, partial(status.accounts, settings=settings))
    if arguments.json:
        print(json.dumps({"accounts": [account.model_dump(mode="json") for account in accounts]}))
    elif not accounts:
        print("No accounts yet. `peerhail-broker signup` prints a code that creates one.", file=sys.stderr)
    else:
        print(f"{'ACCOUNT':26}  {'ONLINE':>7}  {'QUEUED':>7}  DEVICES")
        for account in accounts:
            devices = account.devices
            online = f"{sum(device.presence is Presence.ONLINE for device in devices)}/{len(devices)}"
            queued = sum(device.queued for device in devices)
            print(f"{account.account}  {online:>7}  {queued:>7}  {', '.join(each.name for each in devices)}")


def _delete(settings: Settings, account: str, arguments: Namespace) -> None:
    async def names(store: Store) -> str:
        roster = (await rosters.load(store, account)).roster
        if roster is None:
            raise BrokerError(f"there is no account {account!r}; `peerhail-broker accounts` lists them")
        return ", ".join(member.name for member in roster.members.values())

    devices = with_store(settings, names)
    if not arguments.yes:
        confirm(f"Delete {account} and its waiting mail, and cut off its devices ({devices})?")
    with_store(settings, partial(rosters.delete, account=account))
    if arguments.json:
        print(json.dumps({"deleted": account}))
    else:
        print(f"Deleted {account}. It can return only with a new sign-up code.", file=sys.stderr)
