"""The chats that peerhail started, as jobs of Claude Code's background service.

Such a chat needs no terminal. Its process is ended when it has long been idle, by us or by Claude Code, and
the chat then sleeps until mail starts it again.
"""

import logging
import time
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from device_agent.concurrency import Alarm, Background
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Chat, Host
from device_agent.harnesses.claude_code.installation import Installation, access_of
from device_agent.harnesses.claude_code.session import PARCEL_MESSAGES, ClaudeSession
from device_agent.model import Ability, Status

log = logging.getLogger(__name__)

# A process holds some 250 MB, and starting it again takes a few seconds.
IDLE_S = 600


class _Job(Struct, frozen=True):
    id: str
    mode: str | None = None
    model: str | None = None
    effort: str | None = None


class Jobs:
    """`changed` is called with a chat that is to be reported again."""

    def __init__(
        self, host: Host, installation: Installation, background: Background, changed: Callable[[str], object]
    ) -> None:
        self._installation = installation
        self._background = background
        self._changed = changed
        self._jobs = host.shelf("claude job", _Job)
        self._idle: dict[ClaudeSession, Alarm] = {}
        self.ending: set[str] = set()  # chats whose process is on its way out

    def add(self, session: ClaudeSession, job: str) -> None:
        self._jobs[session.id] = _Job(job)

    def forget(self, chat: str) -> None:
        self._jobs.pop(chat, None)

    def keep_only(self, exists: Callable[[str], object]) -> None:
        for chat in [chat for chat in self._jobs if not exists(chat)]:
            del self._jobs[chat]

    def follow(self, session: ClaudeSession) -> None:
        """After each change of a running chat."""
        self.leave(session)
        if not (job := self._jobs.get(session.id)) or session.automation:
            return
        entry = session.entry
        if entry.kind != "bg":  # the person has resumed it in a terminal, and it is theirs from now on
            self.forget(session.id)
            return
        self._jobs[session.id] = _Job(
            entry.job_id or job.id,
            session.mode or job.mode,
            session.model or job.model,
            session.effort or job.effort,
        )
        if entry.status == "idle" and entry.unwatched and not (session.in_turn or session.delivery):
            alarm = self._idle[session] = Alarm(lambda: self._let_go(session.id, job))
            alarm.set(entry.status_updated_at / 1000 + IDLE_S - time.time())

    def leave(self, session: ClaudeSession) -> None:
        if alarm := self._idle.pop(session, None):
            alarm.cancel()

    def _let_go(self, chat: str, job: _Job) -> None:
        if chat not in self.ending and self._installation.has_nothing_planned(job.id):
            self.ending.add(chat)
            self._changed(chat)
            self._background.spawn(self._end(chat, job))

    async def _end(self, chat: str, job: _Job) -> None:
        try:
            await self._installation.run("stop", job.id)
        except PeerhailError as error:
            log.warning("could not end an idle chat's process: %s", error)
        self.ending.discard(chat)
        self._changed(chat)

    def asleep(self, closed: Chat) -> Chat:
        """What a chat with no process is shown as."""
        if not (job := self._jobs.get(closed.id)) or not self._installation.job_state(job.id).exists():
            return closed
        return replace(
            closed,
            status=Status.IDLE,
            access=access_of(job.mode),
            can=closed.can | {Ability.START, Ability.STOP},
            room=PARCEL_MESSAGES,
            model=job.model,
            effort=job.effort,
            open_with=f"claude attach {job.id}",
        )

    async def wake(self, chat: Chat) -> bool:
        """With the options that it was started with. One that cannot be woken is closed from then on."""
        if not (job := self._jobs.get(chat.id)):
            return False
        try:
            # From another folder the command succeeds, and the chat never comes up.
            await self._installation.run("respawn", job.id, folder=chat.folder)
        except PeerhailError as error:
            log.warning("could not start a chat again for its mail: %s", error)
            self.forget(chat.id)
            self._changed(chat.id)
            return False
        return True
