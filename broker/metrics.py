"""This replica's Prometheus metrics. No label names an account or a device."""

from prometheus_client import Counter, Gauge

from broker.protocol.envelope import Lane

CONNECTIONS = Gauge("peerhail_connections", "Devices connected to this replica")
STRANGERS = Gauge("peerhail_unauthenticated_connections", "Connections still in their handshake")
REDIS_UP = Gauge("peerhail_redis_up", "1 while this replica can use Redis")
REDIS_LOSSES = Counter("peerhail_redis_losses", "Times that Redis went away, was wiped or failed over")
REFUSALS = Counter("peerhail_refusals", "Connections closed with a refusal", ["problem"])
BOUNCES = Counter("peerhail_bounced_envelopes", "Envelopes turned down", ["problem"])

_ENVELOPES = Counter("peerhail_envelopes", "Envelopes stored or passed on", ["lane"])
_BYTES = Counter("peerhail_envelope_bytes", "Their size", ["lane"])
_BY_LANE = {lane: (_ENVELOPES.labels(lane.name.lower()), _BYTES.labels(lane.name.lower())) for lane in Lane}


def relayed(lane: Lane, count: int, size: int) -> None:
    envelopes, volume = _BY_LANE[lane]
    envelopes.inc(count)
    volume.inc(size)
