"""One thread that is loaded in the daemon: its turns, its permissions and its terminal.

Every client hears a thread's status. The rest goes to subscribers, and a thread with a subscriber is never
unloaded. So we subscribe for the length of a turn or a hand-over, and no longer.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from device_agent.concurrency import Alarm, Background, Signal, quietly, within
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Host
from device_agent.harnesses.codex import history, rollout, stopping
from device_agent.harnesses.codex.access import Permissions
from device_agent.harnesses.codex.server import Refusal, Server
from device_agent.harnesses.codex.terminal import Terminal
from device_agent.harnesses.codex.wire import (
    CodexTurn,
    Command,
    Event,
    Item,
    Page,
    Resumed,
    Thread,
    ThreadStatus,
)
from device_agent.harnesses.kit.watching import Cancel, on_change
from device_agent.model import WIDEST, Access, Status

# `turn/completed` follows the status that ends a turn, unless we subscribed too late to be sent it.
_COMPLETION_S = 0.25
_LOG_SETTLES_S = 0.05


class Live:
    """`publish` is called after every change. `taken` is called with each prompt that enters the thread.

    With `needs_client`, an idle thread that no other client has open cannot be attached to.
    """

    def __init__(
        self,
        host: Host,
        server: Server,
        thread: Thread,
        background: Background,
        publish: Callable[[], object],
        taken: Callable[[Live, Item], object],
        *,
        needs_client: bool,
    ) -> None:
        self._host = host
        self._needs_client = needs_client
        self._deserted = False
        self._background = background
        self._publish = publish
        self._taken = taken
        self._changed = Signal()
        self._subscription = asyncio.Lock()
        self._subscribed = False
        self._holds = 0
        self._turn: str | None = None  # not known when it began before we subscribed
        self._turn_access: set[Access] = set()
        self._unwatch_log: Cancel | None = None
        self._completion = Alarm(lambda: self._spawn(self._conclude()))
        self._log_changed = Alarm(lambda: self._spawn(self.read_log()))
        self.server = server
        self.thread = thread
        self.id = thread.id
        self.terminal = Terminal(server, thread.id, self._touch, lambda: self._spawn(self._look_for_client()))
        self.permissions: Permissions | None = None
        self.running = thread.status.active
        self.gone = False
        self.handing = asyncio.Lock()  # held for the length of a hand-over
        self.steps = 0  # counts prompts taken and turns ended
        self.interrupted: deque[str] = deque(maxlen=8)

    @property
    def status(self) -> Status:
        if self.running:
            return Status.NEEDS_INPUT if self.thread.status.active_flags else Status.BUSY
        return Status.CLOSED if self.terminal.left else Status.IDLE

    @property
    def widest_access(self) -> Access | None:
        """A turn can go on with permissions that the person has since narrowed."""
        if not self.permissions:
            return None
        seen = {self.permissions.access, *self._turn_access}
        return next((one for one in seen if not any(other.wider_than(one) for other in seen)), WIDEST)

    async def until(self, look: Callable[[], object], timeout: float | None = None) -> bool:
        """Also returns when the thread is gone. False when the time is up."""
        return bool(await within(timeout, self._changed.until("", lambda: self.gone or look())))

    def _touch(self) -> None:
        if not self.gone:
            self.terminal.rests(not self.running)
            self._publish()
        self._changed.fire()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.spawn(quietly(work))

    async def open(self) -> None:
        await self.terminal.find()
        await self.read_log()
        if self.running:
            self._spawn(self._follow(from_its_start=False))

    async def _look_for_client(self) -> None:
        if await self.terminal.find_another():
            async with self.attached():  # which finds out if there is none after all
                self._touch()

    def close(self) -> None:
        self.gone = True
        self._completion.cancel()
        self._log_changed.cancel()
        self.terminal.close()
        if self._unwatch_log:
            self._unwatch_log()
        self._changed.fire()

    def hear(self, method: str, event: Event) -> None:
        match method:
            case "thread/status/changed" if event.status:
                self._status_changed(event.status)
            case "turn/started" if event.turn:
                self._begin()
                self._turn = event.turn.id
            case "item/completed" if event.item:
                self._item(event.item)
            case "turn/completed" if event.turn:
                self._completed(event.turn)
            case "thread/settings/updated" if settings := event.thread_settings:
                self._permit(Permissions.of(settings))
                self.thread = replace(
                    self.thread, cwd=settings.cwd, model=settings.model, reasoning_effort=settings.effort
                )
            case "thread/goal/cleared" | "thread/goal/updated":
                self.terminal.resumed()
            case _:
                return
        self._touch()

    def _status_changed(self, status: ThreadStatus) -> None:
        if status.active and self.running and not self.thread.status.active:
            self.end_turn()  # the last one, whose end we were not sent
        self.thread = replace(self.thread, status=status)
        if status.active:
            self._begin()
        elif self.running:
            self._completion.set(_COMPLETION_S)
        else:
            self._spawn(self._release())

    def _begin(self) -> None:
        if not self.running:
            self.running = True
            self.thread = replace(self.thread, updated_at=time.time())
            if self._subscribed and self.permissions:
                self._turn_access.add(self.permissions.access)
            else:
                self._spawn(self._follow(from_its_start=True))

    def _item(self, item: Item) -> None:
        if item.prompt is not None:
            self.steps += 1
            self._prompted(item)
            self._taken(self, item)

    def _prompted(self, item: Item) -> None:
        if not self.thread.preview:
            self.thread = replace(self.thread, preview=item.prompt or "")
        if item.from_person:
            self._host.prompted(self.id)
            self.terminal.prompted()

    def _completed(self, turn: CodexTurn) -> None:
        if turn.status == "interrupted":
            self.interrupted.append(turn.id)
            self._host.interrupted(self.id)
        self.end_turn()

    def end_turn(self) -> None:
        if self.running:
            self._completion.cancel()
            self._turn, self.running = None, False
            self._turn_access.clear()
            self.steps += 1
            self.thread = replace(self.thread, updated_at=time.time())
            self._host.turn_logged(self.id)
            self._spawn(self._release())

    async def _follow(self, *, from_its_start: bool) -> None:
        """The turn's first prompt may have come before we were subscribed."""
        async with self.attached():
            steps = self.steps
            latest = await history.turns(self.server, self.id, 1) if from_its_start else []
            if latest and latest[0].items and steps == self.steps:
                first = latest[0].items[0]
                if first.prompt and (latest[0].status == "inProgress" or not self.thread.status.active):
                    self._prompted(first)
                    self._touch()

    async def _conclude(self) -> None:
        steps, latest = self.steps, []
        with suppress(PeerhailError):
            latest = await history.turns(self.server, self.id, 1)
        if self.gone or self.thread.status.active:
            return
        if steps != self.steps:
            self._completion.set(_COMPLETION_S)
            return
        if latest:
            self._completed(latest[0])
        self.end_turn()
        self._touch()

    def _permit(self, permissions: Permissions) -> None:
        self.permissions = permissions
        if self.running:
            self._turn_access.add(permissions.access)

    async def read_log(self) -> None:
        if not self._unwatch_log and self.thread.path and not self.gone:
            with suppress(OSError):
                self._unwatch_log = on_change(Path(self.thread.path), self._logged)
        permissions = await asyncio.to_thread(rollout.last_permissions, self.thread.path)
        if permissions and not self._subscribed:
            self._permit(permissions)
            self._touch()

    def _logged(self) -> None:
        if not self._subscribed:
            self._log_changed.set(_LOG_SETTLES_S)

    def adopt(self, resumed: Resumed) -> None:
        """Starting, forking and resuming all subscribe."""
        self._subscribed = True
        self._permit(Permissions.of(resumed))
        self._touch()

    @property
    def subscribing(self) -> bool:
        return self._subscription.locked() and not self._subscribed

    async def was_deserted(self) -> bool:
        """Whether it is gone because our own resume found it with no client, and loaded it anew."""
        async with self._subscription:
            return self._deserted

    @asynccontextmanager
    async def attached(self) -> AsyncIterator[None]:
        """Inside, `permissions` is what the daemon has at that instant."""
        self._holds += 1
        try:
            async with self._subscription:
                if not (self._subscribed or self.gone):
                    await self._subscribe()
                if self.gone:
                    raise Refusal("thread/resume", "the chat was closed", 0)
            yield
        finally:
            self._holds -= 1
            self._spawn(self._release())

    async def _subscribe(self) -> None:
        resumed = await self._resume()
        if self.gone:
            await self.server.do("thread/unsubscribe", threadId=self.id)
            self._deserted = True
        else:
            self.adopt(resumed)
            self.terminal.expect_own_resume()

    async def _resume(self) -> Resumed:
        # Codex ignores settings, even empty ones, for a thread that has a client or a turn. Any other it
        # unloads and loads anew. That is the only way to learn that nobody has a thread open.
        config: dict[str, object] | None = {} if self._needs_client and self.status is Status.IDLE else None
        resume = partial(
            self.server.call, "thread/resume", Resumed, threadId=self.id, excludeTurns=True, config=config
        )
        try:
            return await resume()
        except Refusal:
            if self.thread.preview:
                raise
        # Only a stored thread can be resumed, and one is stored at its first prompt. Filing it where it
        # already is stores it too, and it stays out of Codex's lists.
        await self.server.do("thread/section/move", threadId=self.id, sectionId=None)
        return await resume()

    async def _release(self) -> None:
        async with self._subscription:
            if not self._subscribed or self._holds or self.running or self.thread.status.active or self.gone:
                return
            self._subscribed = False
            await self.server.do("thread/unsubscribe", threadId=self.id)
        await self.read_log()

    async def commands(self) -> set[str]:
        """The ids of the tool calls whose commands are running."""
        page = await self.server.call("thread/backgroundTerminals/list", Page[Command], threadId=self.id)
        return {command.item_id for command in page.data}

    async def stop(self) -> bool:
        if not self.running:
            return False
        async with self.attached():
            await stopping.interrupt(self.server, self.id, self._turn)
        return True
