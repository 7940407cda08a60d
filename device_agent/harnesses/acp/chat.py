"""One chat: its state, its turns, and what becomes of its mail.

    asleep  --mail-->  awake  --prompt-->  in a turn  --every prompt answered-->  awake  --idle-->  asleep

A chat that is asleep shows as idle when its agent can load the session again, and otherwise as closed.
ACP does not acknowledge a prompt. The evidence that one arrived is the model's first output, the prompt's
own ordinary end, or failing both its place in the history that a fresh process replays.
"""

import asyncio
import time
from collections.abc import Callable, MutableMapping
from typing import Any

from msgspec.structs import replace

from device_agent.concurrency import Background
from device_agent.errors import PeerhailError
from device_agent.harnesses.acp import permissions, program, wire
from device_agent.harnesses.acp.agents import Agent
from device_agent.harnesses.acp.process import Process, SavedChat
from device_agent.harnesses.acp.session import EFFORT, MODE, MODEL, AcpSession
from device_agent.harnesses.acp.turn import AcpTurn
from device_agent.harnesses.base import Chat, Host, Launch, Parcel
from device_agent.harnesses.kit import speech
from device_agent.harnesses.kit.processes import pipe_command
from device_agent.model import Ability, Access, Ending, Status, Why

_ROOM = 16
# A cancel that overtakes its prompt is ignored, so it is repeated. After the last, the process is ended.
_CANCELS, _CANCEL_S = 10, 0.5
_TURNS_SEARCHED = 20
_TURNS_FORKED = 50

_CUT_SHORT = "The turn was cut short: peerhail stopped while it ran."


class AcpChat:
    def __init__(
        self,
        host: Host,
        agent: Callable[[], Agent],
        saved: MutableMapping[str, SavedChat],
        id: str,
        record: SavedChat,
    ) -> None:
        self._host = host
        self._agent = agent
        self._saved = saved
        self._background = Background()
        self._process = Process(
            self._new_session,
            pipe_command(host.home) if record.tools else None,
            self._background,
            self._ended,
        )
        self._born: Callable[[str], None] | None = None
        self._turn: AcpTurn | None = None
        self._prompts: set[asyncio.Task[None]] = set()
        self._asking: set[asyncio.Task[bool | None]] = set()
        self._opener: Parcel | None = None  # began the turn, and waits for the model's first output
        self._doubtful: list[Parcel] = []
        self._must_replay = False  # the running process may hold prompts that we have no evidence of
        self._failed: tuple[set[str], Why] | None = None  # the messages of a prompt that ended in an error
        self._stopping = False
        self.id = id
        self.record = record

    @property
    def pid(self) -> int | None:
        return self._process.session.program.pid if self._process.session else None

    @property
    def in_sub_agent(self) -> bool:
        return bool(self._turn and self._turn.in_sub_agent)

    @property
    def access(self) -> Access | None:
        return self._agent().access(self.record.mode) if self.record.session else None

    @property
    def _status(self) -> Status:
        if self._turn or not self.record.session:
            return Status.NEEDS_INPUT if self._asking else Status.BUSY
        reachable = self._process.session or self.record.can_wake
        return Status.IDLE if reachable and not self._process.closing else Status.CLOSED

    @property
    def _room(self) -> int:
        if self._turn and self._agent().entry.folds_prompts:
            # Not while the person is asked: a refusal can end the turn before the model sees the mail.
            return _ROOM * (self._turn.answered and not (self._asking or self._stopping or self._doubtful))
        return _ROOM * (self._status is Status.IDLE)

    def report(self) -> None:
        agent, record, status = self._agent(), self.record, self._status
        can = {Ability.MESSAGE, Ability.STOP, Ability.START}
        can |= {Ability.MID_TURN} if agent.entry.folds_prompts else set()
        can |= {Ability.FORK} if record.forks else set()
        self._host.report(
            Chat(
                id=self.id,
                harness=agent.name,
                title=record.title,
                status=status,
                last_activity=record.last_activity,
                folder=record.folder,
                access=self.access,
                can=frozenset(() if status is Status.CLOSED and not record.loads else can),
                room=self._room,
                model=record.model,
                effort=record.effort,
                open_with=agent.open_with(record.session, record.folder) if record.session else None,
            )
        )

    def _save(self, **changes: Any) -> None:
        self.record = self._saved[self.id] = replace(self.record, **changes)
        self.report()

    def _save_settings(self, session: AcpSession) -> None:
        self._save(
            session=session.id,
            loads=session.loads,
            forks=session.forks,
            mode=session.current(MODE),
            model=session.current(MODEL),
            effort=session.current(EFFORT),
        )

    def recover(self) -> None:
        """After a restart of the agent. Whoever waits for the last turn must not take its part for whole."""
        if self.record.in_turn:
            latest = self._host.transcripts.read(self.id, 1)
            said = [turn.reply for turn in latest.turns if turn.reply]
            self._host.transcripts.end(self.id, "\n\n".join([*said, f"[{_CUT_SHORT}]"]), latest.files)
        self._save(in_turn=False)

    def announce(self) -> None:
        """As late as can be, so that a refused start leaves no trace. That is earlier than the first prompt
        when the program, as it opens, asks our MCP server which tools this chat has."""
        if born := self._born:
            self._born = None
            born(self.id)
            self.report()

    async def begin(self, launch: Launch, source: SavedChat | None) -> None:
        self._born = launch.born
        async with self._process.lock:
            session = await self._process.create(launch, source)
            self.announce()
            if launch.fork_of:
                self._copy_transcript(launch.fork_of.id)
            self._host.transcripts.begin(self.id, launch.prompt)
            self._prompt(session, launch.prompt, None)
            self._save_settings(session)

    def _copy_transcript(self, source: str) -> None:
        transcripts = self._host.transcripts
        history = transcripts.read(source, _TURNS_FORKED)
        for turn in history.turns:
            transcripts.begin(self.id, turn.prompt)
            transcripts.end(self.id, turn.reply, history.files if turn is history.turns[-1] else ())

    async def _new_session(self, folder: str) -> AcpSession:
        agent = self._agent()
        spawned = await program.spawn(agent, folder, tools=self.record.tools)
        return AcpSession(agent, spawned, self._updated, self._permit)

    async def _awake(self) -> AcpSession:
        session = self._process.session
        if session and (self._turn or not (self._must_replay and self.record.loads)):
            return session
        session = await self._process.load(self.record)
        self._must_replay = False
        self._save_settings(session)
        self._rest()
        return session

    def _rest(self) -> None:
        if self.record.loads:
            self._process.let_go_after(self._agent().idle_s)

    def _ended(self) -> None:
        if self.record.session:
            self.report()

    async def deliver(self, parcel: Parcel) -> None:
        async with self._process.lock:
            if not self._room:
                self.report()  # its folder may have gone
                return parcel.returned()
            if self._failed and self._failed[0] == {letter.id for letter in parcel.letters}:
                return parcel.refused(self._failed[1])
            try:
                session = await self._awake()
            except PeerhailError as error:
                if self._process.closing:
                    return parcel.returned()
                return parcel.refused(Why(error.code, f"The chat could not be loaded: {error}"))
            if parcel.admit(self.access):
                self._prompt(session, parcel.text, parcel)
                self.report()
        return None

    async def shows(self, message: str) -> bool | None:
        if not self.record.loads or self._status is Status.CLOSED:
            return None
        async with self._process.lock:
            try:
                prompts = (await self._awake()).prompts
            except PeerhailError:
                if self._process.closing:
                    raise
                return None
        if not (prompt := next((one for one in prompts if message in one), None)):
            return False if prompts else None
        transcripts = self._host.transcripts
        if not any(message in turn.prompt for turn in transcripts.read(self.id, _TURNS_SEARCHED).turns):
            transcripts.begin(self.id, prompt)
            if self._failed and message in self._failed[0]:
                transcripts.end(self.id, f"[{self._failed[1].message}]")
        return True

    def _prompt(self, session: AcpSession, text: str, parcel: Parcel | None) -> None:
        if not self._turn:
            self._turn, self._opener = AcpTurn(self._agent().entry, self.record.folder), parcel
            self._process.keep()
            # With a parcel, the transcript has no row for this turn until there is evidence of it.
            self.record = replace(self.record, last_activity=time.time(), in_turn=not parcel)
        elif parcel:
            self._turn.join([letter.id for letter in parcel.letters])
        self._prompts.add(self._background.spawn(self._run(session, self._turn, text, parcel)))

    async def _run(self, session: AcpSession, turn: AcpTurn, text: str, parcel: Parcel | None) -> None:
        try:
            reason = await session.prompt(text)
            ended_well = reason == "end_turn" and not self._stopping
            if not ended_well:
                turn.cut = (
                    speech.INTERRUPTED if self._stopping else f"its harness ended it, saying {reason!r}"
                )
        except PeerhailError as error:
            ended_well = False
            turn.cut = speech.INTERRUPTED if self._stopping else error.message.rstrip(".")
            if not self._stopping:
                turn.remark(_CUT_SHORT if self._process.closing else f"The turn failed: {error}")
            if parcel and not (self._stopping or self._process.closing):
                self._failed = {letter.id for letter in parcel.letters}, Why.of(error)
        if parcel and parcel.text not in session.prompts:
            if ended_well:
                self._took(session, parcel)
            else:
                self._doubtful.append(parcel)
        self._prompts.discard(asyncio.current_task())
        if not self._prompts:
            self._end(turn)

    def _took(self, session: AcpSession, parcel: Parcel) -> None:
        self._opener = None
        session.prompts.append(parcel.text)
        self._host.transcripts.begin(self.id, parcel.text)
        parcel.taken()
        self._save(in_turn=True)

    def _end(self, turn: AcpTurn) -> None:
        for asking in self._asking:
            asking.cancel()
        if self.record.in_turn:
            self._host.transcripts.end(self.id, turn.reply, turn.files)
        self._host.turn_ended(self.id, turn.reply, Ending(turn.cut, joined=turn.joined))
        self._turn, self._opener, self._stopping = None, None, False
        self._save(last_activity=time.time(), in_turn=False)
        while self._doubtful:
            self._must_replay = True
            self._doubtful.pop().lost()
        self._rest()

    def _updated(self, update: dict[str, Any]) -> None:
        session, turn = self._process.session, self._turn
        if not (session and self.record.session):
            return
        if turn and (mode := turn.announced_mode(update)):
            session.switched(mode)
        elif turn:
            answered, stepped = turn.answered, turn.take(update)
            if turn.answered and self._opener:
                self._took(session, self._opener)
            if stepped:
                self._host.transcripts.end(self.id, turn.reply, turn.files)
            if stepped or turn.answered != answered:
                self._save(last_activity=time.time())
        # While a session is being loaded, its settings are not yet the chat's.
        if session.current(MODE) != self.record.mode and (turn or not self._process.lock.locked()):
            self._save_settings(session)

    async def _permit(self, request: wire.Permission) -> object:
        turn, call = self._turn, str(request.tool_call.get("toolCallId"))
        if not turn or self._stopping:
            return permissions.CANCELLED
        tool = turn.tools.get(call)
        allowed = self.record.tools and permissions.is_for_peerhail(
            self._agent().entry, request, tool.title if tool else None
        )
        if not allowed and any(option.kind == "allow_once" for option in request.options):
            asking = self._background.spawn(self._host.persons_answer(self.id, permissions.describe(request)))
            self._asking.add(asking)
            self.report()
            try:
                await asyncio.wait([asking])
            finally:
                asking.cancel()
                self._asking.discard(asking)
                self.report()
            if asking.cancelled() or self._stopping:
                return permissions.CANCELLED
            allowed = bool(asking.result())
        turn.decided(call, allowed)
        return permissions.answer(request, allowed)

    async def stop(self) -> bool:
        async with self._process.lock:
            session, prompts = self._process.session, set(self._prompts)
            if not (session and prompts):
                return False
            self._stopping = True
            self.report()
            for _ in range(_CANCELS):
                await session.cancel()
                for asking in self._asking:
                    asking.cancel()
                if not (await asyncio.wait(prompts, timeout=_CANCEL_S))[1]:
                    return True
            await self._process.let_go()
            await asyncio.wait(prompts, timeout=_CANCEL_S)
            return True

    async def close(self) -> None:
        await self._process.close()
        if self._prompts:
            await asyncio.wait(self._prompts, timeout=_CANCEL_S)
        await self._background.close()
