"""`peerhail-broker serve`. What can fail early comes first; Redis then starts while the rest is imported."""

import os
import resource
import signal
import sys
from argparse import Namespace
from contextlib import ExitStack, suppress

lazy import uvloop

from broker import logs
from broker.errors import BrokerError
from broker.host.addresses import listen, plan_addresses
from broker.host.directory import Directory
from broker.host.private_redis import PrivateRedis
from broker.protocol.origin import Endpoint
from broker.settings import PREFIX, Settings
from broker.stamps import Stamper
lazy from broker.host import server, tls
lazy from broker.relay.replica import Replica

# macOS refuses "unlimited".
_OPEN_FILES = (1 << 20, 1 << 16, 10240)


def run(settings: Settings, arguments: Namespace) -> int:
    logs.configure()
    # Until the event loop takes over, a SIGTERM must unwind too, or it would leave Redis behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    addresses = plan_addresses(settings)
    directory = Directory(settings.directory)
    redis = None if settings.redis_url else PrivateRedis(settings)
    # Replicas that share a Redis may share a machine too, so they claim a directory only if given one.
    claims = bool(redis or settings.data)
    if settings.behind_proxy and not (claims or settings.secret):
        raise BrokerError(f"set {PREFIX}SECRET, the same on every replica; try `openssl rand -hex 32`")
    if settings.tls_key and not settings.tls_cert:
        raise BrokerError("--tls-key needs --tls-cert")
    with ExitStack() as stack:
        if claims:
            stack.enter_context(directory.claim())
        listener = stack.enter_context(listen(*settings.listen))
        _allow_many_sockets()
        if redis:
            stack.callback(redis.child.stop)
            redis.child.start()

        context = pin = None
        if settings.tls_cert:
            context, pin = tls.given(settings.tls_cert, settings.tls_key)
        elif addresses.tls:
            context, pin = tls.self_made(directory)
        endpoint = Endpoint(addresses.public, pin)
        # Only the public URL's name is on a certificate that must pass ordinary verification.
        local_url = addresses.public if context and not pin else addresses.local
        stamper = Stamper((settings.secret or directory.secret("stamp.secret")).encode())
        operator_token = settings.operator_token
        if not operator_token and (claims or not settings.secret):
            operator_token = directory.secret("operator.token")

        def announce() -> None:
            if claims:
                directory.publish(endpoint, local_url)
            logs.info("ready", url=endpoint.url, pid=os.getpid())
            with suppress(OSError):  # Unbuffered, so that a closed pipe leaves nothing to fail at exit.
                os.write(1, b"ready\n")

        replica = Replica(settings, endpoint, addresses.origins, stamper)
        uvloop.run(server.run(replica, listener, context, redis, operator_token, announce))
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return 0


def _allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, *_OPEN_FILES):
        with suppress(ValueError, OSError):
            if wanted >= soft:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return
