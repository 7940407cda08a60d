"""One running Claude Code and the chat that it holds: its status, turns, mail and stopping.

Status comes from Claude Code's own entry, since no hook fires after an interrupt or an error.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from device_agent.concurrency import Signal, within
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Chat, Host, Launch, Line, Parcel
from device_agent.harnesses.claude_code import NAME, TRACES, envelope, history, transcripts
from device_agent.harnesses.claude_code.delivery import SETTLE_S, Delivery
from device_agent.harnesses.claude_code.installation import (
    Entry,
    Installation,
    Trace,
    access_of,
    is_automation,
)
from device_agent.harnesses.kit import jsonl, watching
from device_agent.model import Ability, Access, Status

PARCEL_MESSAGES = 8
_STOP_S = 20.0
_STARTING_S = 15.0  # by then a new chat has run its hooks and its MCP server, if it ever will
_LISTING_S = 0.3  # from the handshake until Claude Code has taken in the tools
_FILE_CLOCK_SLACK_S = 0.05
_NOT_TYPED = ("<cross-session-message", "<task-notification")
_STATUS = frozendict(
    idle=Status.IDLE,
    shell=Status.IDLE,  # the turn is over, and a background command runs on
    busy=Status.BUSY,
    waiting=Status.NEEDS_INPUT,
)


class ClaudeSession:
    """`changed` is called whenever `chat` may give something new."""

    def __init__(
        self,
        host: Host,
        installation: Installation,
        entry: Entry,
        changed: Callable[[ClaudeSession], object],
        exited: Callable[[ClaudeSession], object],
    ) -> None:
        self.id = entry.session_id
        self.entry = entry
        self.automation = is_automation(entry.entrypoint)
        self.transcript = installation.transcript(entry)
        self.title: str | None = None  # for as long as Claude Code has given it none
        self.mode: str | None = None
        self.model: str | None = None
        self.effort: str | None = None
        self.hooked = False
        self.hook_trace = Trace()
        self.in_turn = False
        self.awaits_first_prompt = False
        self.bound: Access | None = None  # the most that it was started with
        self.sources: set[str] = set()  # what it is a copy of, until its transcript says
        self.title_of: str | None = None  # the chat before it in this process, if it kept that one's title
        # A turn has ended, with these last words if its hook gave any, and the transcript may be behind.
        self.unwritten: str | None = None
        self.delivery: Delivery | None = None
        self.closed = False
        self._host = host
        self._installation = installation
        self._changed = changed
        self._signal = Signal()
        self._turn: str | None = None
        self._turn_began = 0.0
        self._reply: str | None = None
        self._prompted_at = 0.0
        self._mod_wrote = 0.0
        self._postman: Line | None = None
        self._stop_wanted = False
        self._stops_taken = 0
        self._has_tools = False
        self._mod_file = Path(host.home.file(TRACES, f"{self.id}.mod"))
        self._hook_file = Path(host.home.file(TRACES, f"{entry.pid}.hook"))
        self._unwatch = watching.on_exit(entry.pid, lambda: exited(self))
        left = min(_STARTING_S, entry.started_at / 1000 + _STARTING_S - time.time())
        self._starting = left > 0
        self._start_ends = asyncio.get_running_loop().call_later(max(0, left), self._started)
        # A hook can answer an elicitation in the person's place.
        self._prompts_person = entry.entrypoint == "cli" and not any(
            installation.values("hooks", name, entry=entry) for name in ("Elicitation", "ElicitationResult")
        )
        self.follow(entry)

    @property
    def access(self) -> Access | None:
        return access_of(self.mode)

    @property
    def _status(self) -> Status:
        return Status.IDLE if self.entry.status is None else _STATUS.get(self.entry.status, Status.UNKNOWN)

    @property
    def _resting(self) -> bool:
        """An entry that is older than the turn says nothing about it."""
        return (
            self._status is Status.IDLE
            and self.entry.status_updated_at / 1000 >= self._turn_began
            and not self.awaits_first_prompt
        )

    def chat(self) -> Chat:
        entry, status = self.entry, self._status
        can, last_activity = {Ability.FORK}, max(entry.status_updated_at, entry.started_at) / 1000
        if self.hooked or self._starting:
            can |= {Ability.MESSAGE, Ability.MID_TURN, Ability.START}
        if self._mod_wrote:
            can.add(Ability.STOP)
        return Chat(
            id=self.id,
            harness=NAME,
            title=(entry.name_source != "derived" and entry.name)
            or self.title
            or entry.name
            or history.UNTITLED,
            status=Status.BUSY if self.in_turn and status is Status.IDLE else status,
            last_activity=last_activity,
            revision=last_activity,
            folder=entry.cwd,
            access=self.access,
            can=frozenset(can),
            room=PARCEL_MESSAGES if self.hooked and self._postman and not self.awaits_first_prompt else 0,
            prompts_person=self._prompts_person,
            automation=self.automation,
            model=self.model,
            effort=self.effort,
            open_with=f"claude attach {entry.job_id}"
            if entry.job_id
            else history.resume_command(self.id, entry.cwd),
        )

    def trace_origin(self, past: history.History, before: ClaudeSession | None) -> None:
        """`before` is the chat that the same process held until now."""
        entry, self.title = self.entry, past.title(self.id)
        if before and entry.name == before.entry.name and entry.name_source != "derived":  # as after /clear
            self.title_of = before.id
        elif not (before or self.title) and "--fork-session" in (words := entry.command()):
            # A fork has its source's title before it has a transcript.
            named = {id for word in words if past.paths(id := word.rpartition("=")[2])}
            self.sources = named or past.titled(entry.name or "")

    def launched(self, launch: Launch) -> None:
        self.awaits_first_prompt, self.bound = True, launch.access
        self.model, self.effort = launch.model, launch.effort
        launch.born(self.id)

    def hook_saw(self, mode: str | None, model: str | None, effort: str | None) -> None:
        self.mode, self.model, self.effort = mode or self.mode, model or self.model, effort

    def follow(self, entry: Entry) -> None:
        """Takes in its latest entry, and the traces of its hooks and its mod."""
        self.entry = entry
        if found := self._trace(self._hook_file):
            self.hooked, self.hook_trace = True, found[0]
            if found[0].session_id == self.id and found[0].transcript_path:
                self.transcript = Path(found[0].transcript_path)
        if (found := self._trace(self._mod_file)) and found[1] != self._mod_wrote:
            self.mode, self._mod_wrote = found[0].mode, found[1]

    def _trace(self, path: Path) -> tuple[Trace, float] | None:
        """One that is older than the process was left by another."""
        with suppress(OSError):
            written, began = path.stat().st_mtime, self.entry.started_at / 1000
            if written > began - _FILE_CLOCK_SLACK_S and (trace := jsonl.document(path, Trace)):
                return trace, written
        return None

    def update(self) -> None:
        if self.closed:
            return
        resting = self._resting
        if self.delivery:
            self.delivery.chat_is(idle=resting)
        if not resting:
            self.in_turn = True
        elif not (self.delivery and self.delivery.admitted):  # mail must be counted into its turn first
            self._end_turn()
        self._changed(self)
        self._signal.fire()

    def _end_turn(self) -> None:
        if self.in_turn:
            self.unwritten, self._reply, self._turn = self._reply or "", None, None
            self.in_turn = self._stop_wanted = False
            if not self.automation:
                self._host.turn_logged(self.id)

    async def until[T](self, look: Callable[[], T | None], timeout: float | None = None) -> T | None:
        """None when the time is up, or the chat closes first."""
        await within(timeout, self._signal.until("", lambda: self.closed or look()))
        return None if self.closed else look()

    async def settle(self) -> None:
        """Waits until the mail that was let in is known to have arrived, or not."""
        if (delivery := self.delivery) and delivery.admitted:
            delivery.look()
            await self.until(lambda: self.delivery is not delivery, SETTLE_S)

    async def begin(self, turn: str | None, prompt: str) -> None:
        """A prompt is about to enter. It may start the next turn with no rest in between."""
        # The news that a sub-agent has finished carries on the work that started it.
        if self._turn not in (None, turn) and not prompt.startswith("<task-notification"):
            await self.settle()
            if self.delivery and self.delivery.admitted:
                self.delivery.conclude()
            self._end_turn()
        self._turn, self._turn_began, self.in_turn = turn, time.time(), True
        self.unwritten = self.unwritten or None
        self.title = self.title or transcripts.title_of(prompt)
        self.awaits_first_prompt = False
        if self.entry.prompted_at > self._prompted_at and not prompt.startswith(_NOT_TYPED):
            self._prompted_at = self.entry.prompted_at
            if not (envelope.is_first_message(prompt) or self.automation):
                self._host.prompted(self.id)

    def replied(self, reply: str | None) -> None:
        self._reply, self._turn_began = reply, 0
        if self.delivery and self.delivery.admitted:
            self.delivery.answered = True

    def post(self, parcel: Parcel) -> Delivery:
        def refuses() -> bool:
            return "refuse" in self._installation.values("crossSessionInbound", entry=self.entry)

        def ended() -> None:
            # With no hook only the entry tells of a turn, and a short one can pass unseen.
            if delivery.taken and not (delivery.admitted or self.in_turn):
                self.in_turn, self._turn_began = True, posted_at
            self.delivery = None
            self.update()

        posted_at = time.time()
        delivery = self.delivery = Delivery(parcel, self.transcript, refuses, ended)
        self.update()
        return delivery

    def tools_served(self) -> None:
        self._has_tools = True
        self._signal.fire()

    async def next_mail(self, line: Line) -> str:
        if self._postman is not line:
            # Mail that waited would start a turn at once, before the chat has the tools to act on it.
            if self._starting:
                await self.until(lambda: self._has_tools or not self._starting)
                await asyncio.sleep(_LISTING_S)
            self._postman = line
            line.on_close(lambda: self._postman_left(line))
            self.update()
        delivery = await self._order(
            lambda: self.delivery if self.delivery and not self.delivery.posted else None
        )
        delivery.posted = True
        return delivery.text

    def _postman_left(self, line: Line) -> None:
        if self._postman is line:
            self._postman = None
            self.update()

    async def next_stop(self) -> str:
        await self._order(lambda: self._stop_wanted)
        self._stop_wanted = False
        self._stops_taken += 1
        return "stop"

    async def _order[T](self, look: Callable[[], T | None]) -> T:
        if not (found := await self.until(look)):
            raise PeerhailError("not_found", "This process holds another chat now. Ask again.")
        return found

    async def stop(self) -> bool:
        """False if the chat came to rest by itself, as it does when a hook drops the prompt."""
        if not self.in_turn:
            return False
        turn, taken, self._stop_wanted = self._turn, self._stops_taken, True
        self._signal.fire()
        # Until our own hook has seen the prompt, its turn has no id.
        over = await self.until(lambda: not self.in_turn or turn not in (None, self._turn), _STOP_S)
        self._stop_wanted = False
        if not (over or self.closed):
            raise PeerhailError("timeout", "Claude Code did not end the turn. Press Esc in that chat.")
        return self._stops_taken > taken

    def _started(self) -> None:
        self._starting = False
        self.update()

    def close(self, *, ended: bool) -> None:
        """Without `ended` the chat runs on, and only we are leaving."""
        self.closed = True
        self._unwatch()
        self._start_ends.cancel()
        if delivery := self.delivery:
            delivery.look()
            delivery.abandon()
        if ended:
            self._end_turn()
        self._signal.fire()
