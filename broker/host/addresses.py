"""Where the broker listens, and the origins by which devices may call it."""

import errno
import ipaddress
import socket
from contextlib import suppress
from typing import NamedTuple

lazy import psutil

from broker.errors import BrokerError
from broker.protocol.errors import Malformed
from broker.protocol.origin import is_loopback, origin_of
from broker.settings import Settings

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}

# Bridges to containers and virtual machines, which other computers cannot reach.
_VIRTUAL = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "bridge", "cni", "podman", "lxc", "lxd")

# A whole replica's devices may dial at once. The kernel lowers this to its own limit.
BACKLOG = 8192


class Addresses(NamedTuple):
    tls: bool
    public: str
    local: str
    origins: frozenset[str]


def plan_addresses(settings: Settings) -> Addresses:
    host, port = settings.listen
    if settings.behind_proxy and not settings.public_url:
        raise BrokerError("--behind-proxy needs --public-url, the address that the proxy answers at")
    if settings.behind_proxy and settings.tls_cert:
        raise BrokerError("--behind-proxy serves plain HTTP; leave it out, or leave out --tls-cert")
    tls = bool(settings.tls_cert) or not (settings.behind_proxy or is_loopback(host))
    if tls and settings.public_url and not settings.public_url.startswith("https:"):
        raise BrokerError(f"this broker serves TLS on {host}, so --public-url must start with https://")

    def origins(*hosts: str) -> list[str]:
        found = []
        for name in hosts:
            with suppress(Malformed):  # plain HTTP off loopback, or a host name that no URL can hold
                found.append(origin_of(f"http{'s' * tls}://{f'[{name}]' if ':' in name else name}:{port}"))
        return found

    near = _WILDCARDS.get(host, host)
    local = origins(near, *(["localhost", "127.0.0.1"] if is_loopback(near) else []))
    outer = origins(*_own_addresses(), socket.gethostname()) if tls and host in _WILDCARDS else []
    choices = [settings.public_url] if settings.public_url else outer + local
    if not choices:
        raise BrokerError(f"no URL can name the host {host!r}; give --public-url")
    return Addresses(
        tls, choices[0], (local or choices)[0], frozenset([*choices, *local, *outer, *settings.other_urls])
    )


def _own_addresses() -> list[str]:
    """This machine's IPv4 addresses, the likeliest to be reachable first."""
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    found = [
        (name.startswith(_VIRTUAL), address.address)
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in up and address.family == socket.AF_INET
    ]
    return [
        address
        for _, address in sorted(found, key=lambda pair: pair[0])
        if not (is_loopback(address) or ipaddress.ip_address(address).is_link_local)
    ]


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        cause = "the port is already in use" if taken else str(error)
        raise BrokerError(f"cannot listen on {host}:{port}: {cause}; choose another with --listen") from None
