"""`peerhail-broker signup`."""

from argparse import Namespace

from broker.commands.common import with_store
from broker.errors import BrokerError
from broker.protocol.codes import SignupCode
from broker.protocol.origin import Endpoint
from broker.settings import Settings
from broker.store import access, replicas
from broker.store.store import Store


def run(settings: Settings, arguments: Namespace) -> int:
    async def issue(store: Store) -> SignupCode:
        living, _ = await replicas.census(store)
        newest = max(living, key=lambda replica: replica.started_at, default=None)
        url = settings.public_url or (newest.url if newest else None)
        if not url:
            raise BrokerError("no broker is running to give its address; run `peerhail-broker serve` first")
        pin = newest.pin if newest and url.startswith("https:") else None
        return SignupCode(Endpoint(url, pin), await access.issue_signup(store))

    print(with_store(settings, issue).text())
    return 0
