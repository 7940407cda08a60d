"""Chats that run outside the daemon, as with `codex --no-daemon`. Codex reports those as not loaded."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from device_agent.concurrency import Alarm, Background
from device_agent.harnesses.codex import programs, rollout
from device_agent.harnesses.codex.access import Permissions
from device_agent.harnesses.codex.installation import Installation
from device_agent.harnesses.kit.watching import Cancel, follow, on_change, on_exit

# A look goes through the machine's processes, and changes come in bursts.
_SETTLE_S = 0.5


class Outside:
    """`changed` is awaited for a chat that was opened, written to or closed."""

    def __init__(
        self, codex: Installation, background: Background, changed: Callable[[str], Awaitable[None]]
    ) -> None:
        self._codex = codex
        self._changed = changed
        self._looking = asyncio.Lock()
        self._due = Alarm(lambda: background.spawn(self.look()))
        self._watches: dict[Path | int, Cancel] = {}  # by what is watched
        self.holders: dict[str, programs.Holder] = {}
        self.permissions: dict[str, Permissions | None] = {}

    async def open(self) -> None:
        self._watches[self._codex.locks] = follow(self._codex.locks, self._stir)
        self.holders = await self._scan()

    def _stir(self) -> None:
        self._due.set(_SETTLE_S)

    async def look(self) -> None:
        async with self._looking:
            before, self.holders = self.holders, await self._scan()
            for chat in before.keys() | self.holders.keys():
                if before.get(chat) != self.holders.get(chat):
                    await self._changed(chat)

    async def _scan(self) -> dict[str, programs.Holder]:
        holders = await asyncio.to_thread(programs.holders, self._codex.locks)
        self.permissions = {
            chat: await asyncio.to_thread(rollout.last_permissions, holder.log)
            for chat, holder in holders.items()
        }
        pids = {holder.pid for holder in holders.values()}
        logs = {Path(holder.log) for holder in holders.values() if holder.log}
        # A first prompt changes nothing among the locks, but it does write to Codex's index.
        index = set() if all(holder.log for holder in holders.values()) else {self._codex.home}
        for gone in self._watches.keys() - {self._codex.locks, *pids, *logs, *index}:
            self._watches.pop(gone)()
        for pid in pids.difference(self._watches):
            self._watches[pid] = on_exit(pid, self._stir)
        for log in logs.difference(self._watches):
            with suppress(OSError):
                self._watches[log] = on_change(log, self._stir)
                self._stir()  # for what was written since the scan
        for folder in index.difference(self._watches):
            self._watches[folder] = follow(folder, self._stir)
        return holders

    def close(self) -> None:
        self._due.cancel()
        for cancel in self._watches.values():
            cancel()
