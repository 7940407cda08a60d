"""Presence, kept for each connection and timed by Redis's clock.

    online        -> reconnecting   the socket dropped, heartbeats stopped, or its replica is gone
    online        -> offline        it said goodbye
    reconnecting  -> offline        the grace passed
    any           -> online         a new connection

Every change raises the device's `turn` and is published. Only the connection on record can end itself, so
an old socket's clean-up cannot mark its successor down. Changes that are due happen whenever anyone looks.
"""

import asyncio
from typing import Any, NamedTuple, Self

from broker.protocol.frames import Presence, Seen
from broker.store import events
from broker.store.keys import AccountKeys
from broker.store.node import WHEN_FULL, Script
from broker.store.store import Store

_COMMON = f"""
local presence, members, channel, grace = KEYS[1], KEYS[2], ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function parse(line)
  if not line then return nil end
  local turn, state, id, seen, since, due, software = string.match(line, '^' .. string.rep('(%S+) ?', 7))
  return {{turn = tonumber(turn), state = state, id = id, software = software,
          seen = tonumber(seen), since = tonumber(since), due = tonumber(due)}}
end
local function format(r)
  return string.format('%.0f %s %s %.0f %.0f %.0f %s',
    r.turn, r.state, r.id, r.seen, r.since, r.due, r.software)
end
local function report(device, r) return string.format('%s %.0f %s', device, now, format(r)) end
local function change(device, r, state, since, due)
  r.turn, r.state, r.since, r.due = r.turn + 1, state, since, due
  redis.call('HSET', presence, device, format(r))
  redis.call('SPUBLISH', channel, '{events.PRESENCE.decode()}' .. report(device, r))
end
local function look(inboxes)
  local reports, all = {{}}, redis.call('HGETALL', presence)
  for i = 1, #all, 2 do
    local device, r = all[i], parse(all[i + 1])
    -- A replica's subscriptions end with it, well before its devices' heartbeats are missed.
    if r.state == 'online'
        and (r.due <= now or redis.call('PUBSUB', 'SHARDNUMSUB', inboxes .. device)[2] == 0) then
      local since = math.min(now, r.due)
      change(device, r, 'reconnecting', since, since + grace)
    end
    if r.state == 'reconnecting' and r.due <= now then change(device, r, 'offline', r.due, 0) end
    reports[#reports + 1] = report(device, r)
  end
  return reports
end
"""

_LOOK = Script(_COMMON + "return look(ARGV[3])", flag=WHEN_FULL)

_ARRIVE = Script(
    _COMMON
    + """
local device, id = ARGV[4], ARGV[5]
if redis.call('HEXISTS', members, device) == 0 then return false end
redis.call('HSET', members, device, id)
-- Turns start from the clock, so that they still rise for a device that was removed and is back.
local old = parse(redis.call('HGET', presence, device))
local r = {turn = old and old.turn or now, id = id, seen = now, software = ARGV[7]}
change(device, r, 'online', now, now + ARGV[6])
return {redis.call('HGET', KEYS[3], 'revision'), look(ARGV[3])}
""",
    flag=WHEN_FULL,
)

_BEAT = Script(
    _COMMON
    + """
local r = parse(redis.call('HGET', presence, ARGV[4]))
if not r or r.id ~= ARGV[5] or r.state ~= 'online' then return 0 end
r.seen, r.due = now, now + ARGV[6]
redis.call('HSET', presence, ARGV[4], format(r))
return 1
""",
    flag=WHEN_FULL,
)

_DEPART = Script(
    _COMMON
    + """
local r, state = parse(redis.call('HGET', presence, ARGV[4])), ARGV[6]
if not r or r.id ~= ARGV[5] or r.state == state or r.state == 'offline' then return 0 end
if r.due > now and ARGV[7] == '1' then r.seen = now end
change(ARGV[4], r, state, now, state == 'offline' and 0 or now + grace)
return 1
""",
    flag=WHEN_FULL,
)


class Sighting(NamedTuple):
    device: str
    turn: int
    presence: Presence
    connection: str
    last_seen_ms: int
    since_ms: int
    due_in_s: float  # until the next change, if nothing else happens
    software: str

    @classmethod
    def parse(cls, report: bytes) -> Self:
        device, now, turn, state, connection, seen, since, due, software = report.decode().split()
        due_in_s = (int(due) - int(now)) / 1000
        return cls(device, int(turn), Presence(state), connection, int(seen), int(since), due_in_s, software)

    @property
    def frame(self) -> Seen:
        return Seen(self.device, self.presence, self.last_seen_ms)


class PresenceBook:
    """One account's presence."""

    __slots__ = ("_grace_ms", "_names", "_silence_ms", "_store")

    def __init__(self, store: Store, account: str, *, silence_s: float, grace_s: float) -> None:
        self._store = store
        self._names = AccountKeys(account)
        self._silence_ms = round(silence_s * 1000)
        self._grace_ms = round(grace_s * 1000)

    async def look(self) -> list[Sighting]:
        return [Sighting.parse(report) for report in await self._run(_LOOK)]

    async def arrive(self, device: str, connection: str, software: str) -> tuple[int, list[Sighting]] | None:
        """The roster's revision and everyone's presence; `None` if the device is not a member.

        The replica must be listening on the device's channel already.
        """
        reply = await self._run(_ARRIVE, device, connection, self._silence_ms, software)
        return (int(reply[0]), [Sighting.parse(report) for report in reply[1]]) if reply else None

    def beat(self, device: str, connection: str) -> asyncio.Future[Any]:
        """Gives 0 if this connection is no longer on record as online."""
        return self._run(_BEAT, device, connection, self._silence_ms)

    def depart(self, device: str, connection: str, to: Presence, *, silent: bool) -> asyncio.Future[Any]:
        """A device that fell silent was last seen at its last heartbeat; any other, now."""
        return self._run(_DEPART, device, connection, to.value, int(not silent))

    def _run(self, script: Script, *arguments: str | int) -> asyncio.Future[Any]:
        names = self._names
        return self._store.run(
            script,
            (names.presence, names.members, names.account),
            *(names.channel, self._grace_ms, names.device_channel(""), *arguments),
        )
