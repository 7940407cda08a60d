"""Follows which chats are running, and reports each one's state as it changes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from msgspec.structs import replace

from device_agent.concurrency import Background, Signal
from device_agent.harnesses.base import Chat, Host, Launch
from device_agent.harnesses.claude_code import TRACES
from device_agent.harnesses.claude_code.history import History
from device_agent.harnesses.claude_code.installation import Entry, Installation, Trace
from device_agent.harnesses.claude_code.jobs import Jobs
from device_agent.harnesses.claude_code.session import ClaudeSession
from device_agent.harnesses.kit import jsonl, watching

_TRACE_KEPT_S = 600  # a chat that is only starting may have left one already


class Birth:
    """A chat that we are starting. Claude Code picks its id, and tells us the job's a moment later."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.job: str | None = None
        self.session: ClaudeSession | None = None


class Roll:
    def __init__(self, host: Host, installation: Installation, background: Background) -> None:
        self.history = History(host, installation)
        self.jobs = Jobs(host, installation, background, self._report)
        self.sessions: dict[int, ClaudeSession] = {}  # by pid
        self.unclaimed: set[int] = set()  # new background chats, any of which may be one that we are starting
        self.changed = Signal()
        self._host = host
        self._installation = installation
        self._traces = Path(host.home.file(TRACES))
        self._births: list[Birth] = []
        self._watches = ExitStack()
        self._open = False

    async def open(self) -> None:
        self._traces.mkdir(exist_ok=True)
        past = await self.history.load()
        self._open = True
        for folder in (self._installation.sessions, self._traces):
            self._watches.callback(watching.follow(folder, self.refresh))
        self.refresh()
        for id in past:
            self._report(id)
        self.jobs.keep_only(self.chat)
        self._sweep()

    def close(self) -> None:
        self._open = False
        self._watches.close()
        for session in self.sessions.values():
            session.close(ended=False)
            self.jobs.leave(session)
        self.sessions.clear()

    def holders(self, id: str) -> list[ClaudeSession]:
        """Two processes can hold one chat. The first of them takes its mail. Headless runs are left out."""
        found = (one for one in self.sessions.values() if one.id == id and not one.automation)
        return sorted(found, key=lambda one: one.entry.started_at)

    def refresh(self) -> None:
        if not self._open:
            return
        entries = self._installation.entries()
        left: dict[int, ClaudeSession] = {}
        for pid, session in list(self.sessions.items()):
            entry = entries.get(str(pid), session.entry) or session.entry
            if (entry.session_id, entry.proc_start) == (session.id, session.entry.proc_start):
                session.follow(entry)
                session.update()
            else:
                self._end(left.setdefault(pid, session))
        self.unclaimed = {pid for pid in self.unclaimed if entries.get(str(pid), False) is None}
        for new in entries.values():
            if new and new.pid not in self.sessions and not new.spare and self._installation.runs(new):
                self._adopt(new, left.get(new.pid))
        self.changed.fire()

    def _adopt(self, entry: Entry, before: ClaudeSession | None) -> None:
        birth = next((one for one in self._births if one.job and entry.session_id.startswith(one.job)), None)
        if not birth and entry.kind == "bg" and any(not one.job for one in self._births):
            self.unclaimed.add(entry.pid)
            return
        session = ClaudeSession(self._host, self._installation, entry, self._changed, self._end)
        self.sessions[entry.pid] = session
        self.history.update(session.id, session.transcript)
        session.trace_origin(self.history, before)
        if birth and birth.job and not birth.session:
            birth.session = session
            self.jobs.add(session, birth.job)
            session.launched(birth.launch)
        session.update()

    def _changed(self, session: ClaudeSession) -> None:
        self.jobs.follow(session)
        self._report(session.id)

    def _end(self, session: ClaudeSession) -> None:
        session.close(ended=True)
        self.jobs.leave(session)
        del self.sessions[session.entry.pid]
        self.history.update(session.id, session.transcript)
        self._report(session.id)
        self._sweep()
        self.changed.fire()

    def _report(self, id: str) -> None:
        if chat := self.chat(id):
            self._host.report(replace(chat, room=0) if id in self.jobs.ending else chat)
        else:
            self.jobs.forget(id)
            self._host.forget(id)

    def chat(self, id: str) -> Chat | None:
        if holders := self.holders(id):
            chat = holders[0].chat()
            return chat if all(one.access == chat.access for one in holders) else replace(chat, access=None)
        past = self.history.chat(id)
        if headless := next((one for one in self.sessions.values() if one.id == id), None):
            return past or headless.chat()  # it may carry on a person's chat, which stays theirs
        return past and self.jobs.asleep(past)

    def vanished(self, id: str, path: Path) -> None:
        self.history.update(id, path)
        self._report(id)

    def _sweep(self) -> None:
        """Other installations leave their traces here too."""
        in_use = {one.id for one in self.sessions.values()}
        for trace in self._traces.glob("*.hook"):
            if trace.stem.isdigit() and psutil.pid_exists(int(trace.stem)):
                in_use |= {trace.stem, (jsonl.document(trace, Trace) or Trace()).session_id or ""}
        for trace in self._traces.glob("*"):
            with suppress(OSError):
                if trace.stem not in in_use and time.time() - trace.stat().st_mtime > _TRACE_KEPT_S:
                    trace.unlink()

    @contextmanager
    def expecting(self, launch: Launch) -> Iterator[Birth]:
        self._births.append(birth := Birth(launch))
        try:
            yield birth
        finally:
            self._births.remove(birth)
            self.refresh()
