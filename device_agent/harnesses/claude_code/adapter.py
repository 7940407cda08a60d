"""Claude Code's chats, as the agent asks for them, and the answers to our hooks inside them."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from device_agent.concurrency import Background, within
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Chat, Harness, Host, Launch, Line, Parcel, Past
from device_agent.harnesses.claude_code import NAME, launching, reading, rows, transcripts
from device_agent.harnesses.claude_code.delivery import SETTLE_S
from device_agent.harnesses.claude_code.installation import Installation
from device_agent.harnesses.claude_code.roll import Roll
from device_agent.harnesses.claude_code.session import ClaudeSession
from device_agent.harnesses.kit import jsonl, tag
from device_agent.harnesses.origin import Origin
from device_agent.model import WIDEST, Access, Transcript

_CALL_ID = "claudecode/toolUseId"
_CALLS_KEPT = 256  # of all chats: far more than are ever in flight
_START_S = 60.0
_OUR_TAGS = re.compile(rf"^</?{tag.TAG}.*\n?", re.M)


class _Effort(Struct):
    level: str | None = None


class _Event(Struct, tag_field="hook_event_name", kw_only=True):
    session_id: str | None = None
    permission_mode: str | None = None
    agent_id: str | None = None
    model: str | None = None
    effort: _Effort | None = None


class _Prompt(_Event, tag="UserPromptSubmit"):
    prompt: str
    ours: bool
    prompt_id: str | None = None


class _Tool(_Event, tag="PreToolUse"):
    tool_use_id: str


class _Reply(_Event, tag="Stop"):
    last_assistant_message: str | None = None


class _AwaitMail(_Event, tag="AwaitMail"):
    pass


class _AwaitStop(_Event, tag="AwaitStop"):
    pass


class _Posting(Struct, frozen=True):
    """A chat's latest hand-over, kept until its outcome is certain."""

    messages: list[str]
    offset: int  # in the transcript, when it was posted
    admitted_by: int | None = None  # the process whose hook let it in


def _no_chat(why: str) -> PeerhailError:
    return PeerhailError("unsupported", why)


class ClaudeCode(Harness):
    def __init__(self, host: Host, settings: Mapping[str, str]) -> None:
        super().__init__(host, NAME)
        self._installation = Installation(settings)
        self._background = Background()
        self._scanner = jsonl.Scanner(rows.clues)
        self._roll = Roll(host, self._installation, self._background)
        self._postings = host.shelf("claude posting", _Posting)
        # On disk, because the pipe repeats a call that an agent's restart cut short.
        self._calls = host.shelf("claude call", str)

    async def open(self) -> None:
        await self._roll.open()
        for chat in [chat for chat in self._postings if not self._roll.chat(chat)]:
            del self._postings[chat]

    async def close(self) -> None:
        await self._background.close()
        self._roll.close()

    def _holder(self, chat: Chat) -> ClaudeSession | None:
        return next(iter(self._roll.holders(chat.id)), None)

    async def _nearest(self, lineage: tuple[int, ...]) -> ClaudeSession | None:
        roll = self._roll
        await roll.changed.until("", lambda: roll.unclaimed.isdisjoint(lineage))
        return next((roll.sessions[pid] for pid in lineage if pid in roll.sessions), None)

    async def nearest(self, origin: Origin) -> int | None:
        """A chat's first call can come before the news that it has opened."""
        if any(self._installation.has_entry(pid) for pid in origin.lineage if pid not in self._roll.sessions):
            self._roll.refresh()
        if session := await self._nearest(origin.lineage):
            return origin.lineage.index(session.entry.pid)
        parents = {(one.environ or {}).get("CLAUDE_PID") for one in origin.processes}
        return None if parents.isdisjoint(map(str, self._roll.sessions)) else len(origin.lineage)

    async def identify(self, origin: Origin, meta: Mapping[str, Any] | None) -> str:
        if meta is not None:
            self._roll.refresh()
        if not (session := await self._nearest(origin.lineage)):
            raise PeerhailError(
                "person_only",
                "This command came from a Claude Code chat and has left it, as with `&`, nohup or setsid. "
                "So it can act neither as that chat nor as the person. Run it in the foreground.",
            )
        if session.automation:
            raise _no_chat("A headless run of Claude Code cannot act on chats.")
        if meta and _CALL_ID in meta and self._calls.get(str(meta[_CALL_ID])) != session.id:
            raise _no_chat("peerhail's hook did not vouch for this call. Run `peerhail doctor`.")
        if meta is not None:
            session.tools_served()
        await session.settle()  # what drove the turn counts against what it does
        return session.id

    async def attend(self, line: Line, request: Mapping[str, Any]) -> object:
        event = msgspec.convert(request, _Prompt | _Tool | _Reply | _AwaitMail | _AwaitStop)
        self._roll.refresh()
        # Claude Code runs hooks itself. The commands that a model runs lie further down.
        session = await self._nearest(line.origin.lineage[1 : None if isinstance(event, _AwaitMail) else 2])
        if not session:
            raise _no_chat("This is no Claude Code chat that peerhail knows. Run `peerhail doctor`.")
        if event.session_id not in (None, session.id):  # its entry is a step behind
            await session.until(lambda: False, 1)
            session = self._roll.sessions.get(session.entry.pid)
            if not session or session.id != event.session_id:
                raise _no_chat("This is not the chat that its Claude Code says it holds.")
        if event.agent_id:
            raise _no_chat("A sub-agent cannot act on chats. Report back to the chat that runs you.")
        effort = event.effort.level if event.effort else session.effort
        session.hook_saw(event.permission_mode, event.model, effort)
        try:
            return await self._answer(line, session, event)
        finally:
            session.update()

    async def _answer(self, line: Line, session: ClaudeSession, event: _Event) -> str | None:
        match event:
            case _AwaitMail():
                return await session.next_mail(line)
            case _AwaitStop():
                return await session.next_stop()
            case _Prompt(ours=True):
                return await self._let_in(session, event)
            case _Prompt():
                bound = session.bound if session.awaits_first_prompt else None
                if bound and (session.access or WIDEST).wider_than(bound):
                    raise PeerhailError("access_ceiling", f"It was to run with no more than {bound} access.")
                await session.begin(event.prompt_id, event.prompt)
            case _Tool():
                if session.automation:
                    raise _no_chat("A headless run of Claude Code cannot act on chats.")
                if len(self._calls) >= _CALLS_KEPT:
                    del self._calls[next(iter(self._calls))]
                self._calls[event.tool_use_id] = session.id
            case _Reply():
                session.replied(event.last_assistant_message)
        return None

    async def _let_in(self, session: ClaudeSession, event: _Prompt) -> str:
        """Returns the text to show the person, since Claude Code folds a message into one line."""
        delivery = session.delivery
        if not (delivery and delivery.is_in(event.prompt)) or delivery.admitted:
            raise PeerhailError("refused", "It is an old copy, or did not come from peerhail.")
        await session.begin(event.prompt_id, event.prompt)
        if not delivery.admit(session.access):
            raise PeerhailError("refused", "It no longer passes this chat's rules. Its sender is told.")
        self._postings[session.id] = replace(self._postings[session.id], admitted_by=session.entry.pid)
        await self.host.durable()
        return _OUR_TAGS.sub("", delivery.parcel.text).strip()

    async def access(self, chat: Chat) -> Access | None:
        self._roll.refresh()
        fresh = self._roll.chat(chat.id)
        return fresh.access if fresh else None

    def _transcript(self, chat: Chat) -> Path | None:
        session = self._holder(chat)
        return session.transcript if session else next(iter(self._roll.history.paths(chat.id)), None)

    async def read(self, chat: Chat, turns: int) -> Transcript:
        session, path = self._holder(chat), self._transcript(chat)
        try:
            if path and session:
                return await reading.of_session(session, path, turns)
            if path:
                return await asyncio.to_thread(transcripts.read, path, turns)
        except FileNotFoundError:
            assert path
            self._roll.vanished(chat.id, path)
            if self._transcript(chat) not in (None, path):  # it has moved
                return await self.read(chat, turns)
        except OSError as error:
            raise PeerhailError("harness_failed", f"Cannot read {path}: {error.strerror}.") from None
        raise PeerhailError("not_found", "Claude Code no longer has that chat's transcript.")

    async def past(self, chat: Chat) -> Past:
        history = self._roll.history
        sessions = [one for one in self._roll.sessions.values() if one.id == chat.id]
        paths = {*history.paths(chat.id), *(one.transcript for one in sessions)}
        past = await asyncio.to_thread(self._scanner.past, paths)
        # A hook knows of a change of folder before the transcript does.
        folders = {one.hook_trace.cwd for one in sessions if one.hook_trace.session_id == chat.id}
        sources = past.sources.union(history.kin(chat.id), *(one.sources for one in sessions))
        title_of = next((one.title_of for one in sessions), None)
        return Past(past.folders.union(filter(None, folders)), sources - {chat.id}, past.whole, title_of)

    async def deliver(self, chat: Chat, parcel: Parcel) -> None:
        ending = chat.id in self._roll.jobs.ending
        if not (session := self._holder(chat)) or ending:
            if not ending and await self._roll.jobs.wake(chat):
                await within(_START_S, self._roll.changed.until("", lambda: self._holder(chat)))
            parcel.returned()  # it is handed over again once the chat has room
            return
        # With hooks that cannot run, nothing would make the last check.
        if not session.hook_trace.hooks_can_run and not parcel.admit(session.access):
            return
        if earlier := session.delivery:  # the agent has ended it without us
            earlier.end(earlier.parcel.lost)
        delivery = session.post(parcel)
        self._postings[chat.id] = _Posting([letter.id for letter in parcel.letters], delivery.tail.start)

    async def shows(self, chat: Chat, message: str) -> bool | None:
        if not (path := self._transcript(chat)):
            return None
        posting = self._postings.get(chat.id)
        if not posting or message not in posting.messages:
            return await asyncio.to_thread(transcripts.holds, path, message, None)
        shown = await asyncio.to_thread(transcripts.holds, path, message, posting.offset)
        session = self._roll.sessions.get(posting.admitted_by or 0)
        if shown or not (session and session.id == chat.id):
            return shown
        # It is past our gate, and may be in the hands of a slow hook. By the end of the turn it is not.
        while True:
            over = session.closed or not session.in_turn
            await session.until(lambda: False, SETTLE_S)
            if await asyncio.to_thread(transcripts.holds, path, message, posting.offset):
                return True
            if over:
                return False if session.closed else None
            await session.until(lambda: not session.in_turn)

    async def stop(self, chat: Chat) -> bool:
        self._roll.refresh()
        return any(await asyncio.gather(*(one.stop() for one in self._roll.holders(chat.id))))

    async def start(self, launch: Launch) -> str:
        # If the caller leaves, the chat still comes to life, and must not pass for one of the person's.
        return await self._background.see_through(self._start(launch))

    async def _start(self, launch: Launch) -> str:
        source = self._holder(launch.fork_of) if launch.fork_of else None
        mode = launching.mode_for(launch.access, source.mode if source else None, self._installation)
        with self._roll.expecting(launch) as birth:
            birth.job = await launching.start(self._installation, launch, mode)
            self._roll.refresh()
            with suppress(TimeoutError):
                async with asyncio.timeout(_START_S):
                    session = await self._roll.changed.until("", lambda: birth.session)
                    if await session.until(lambda: not session.awaits_first_prompt):
                        return session.id
        with suppress(PeerhailError):
            await self._installation.run("stop", birth.job)
        raise PeerhailError(
            "harness_failed",
            "The new chat did not take its first message, and was stopped. "
            f"`claude attach {birth.job}` shows why.",
        )
