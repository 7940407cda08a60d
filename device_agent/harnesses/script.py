"""Scripts as chats: `peerhail listen`, and MCP clients that run `peerhail mcp --as NAME`.

A script pulls. It says how many messages it wants (`take`), is handed a parcel, confirms that it has it
(`taken`) and, if it answers, ends the turn (`reply`).
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import psutil
from msgspec import Struct
from msgspec.structs import replace

from broker.protocol.names import fold
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Chat, Harness, Host, Line, Parcel
from device_agent.harnesses.kit import speech
from device_agent.harnesses.origin import Origin
from device_agent.model import Ability, Access, Ending, Status, new_id

NAME = "script"

_MAX_PARCEL = 64
_RETURN_S = 10.0  # a running script looks for a new agent every few seconds


class Script(Struct, frozen=True):
    name: str
    access: Access
    folder: str | None
    last_activity: float
    instance: str | None = None  # the run of the script that parcels were last handed to
    # While it runs. Kept on disk, so that after an agent restart its children are not taken for the person.
    process: tuple[int, float] | None = None
    answers: bool = True


def _process(pid: int) -> tuple[int, float] | None:
    try:
        return pid, psutil.Process(pid).create_time()
    except psutil.Error:
        return None


class Arrival(Struct, frozen=True, kw_only=True):
    """What a script says of itself when it attaches."""

    name: str
    access: Access
    folder: str | None = None
    answers: bool = False  # each parcel starts a turn that the script will end
    shows_turns: bool = False  # it acts only within those turns
    instance: str | None = None  # the same across reconnects of one run
    last_taken: Sequence[str] = ()  # the messages of the last parcel that this run was given
    last_texts: Sequence[str] = ()  # their texts, for the transcript: its `taken` may have been lost
    in_turn: bool = False  # it is still working on them


class _Take(Struct, tag="take", tag_field="do"):
    count: int
    confirm: bool = False  # as `taken` would, and one commit serves both


class _Taken(Struct, tag="taken", tag_field="do"):
    pass


class _Returned(Struct, tag="returned", tag_field="do"):
    pass


class _Reply(Struct, tag="reply", tag_field="do"):
    text: str | None
    cut: str | None = None


class Listener:
    """One running script."""

    def __init__(self, host: Host, chat: Chat, arrival: Arrival, line: Line) -> None:
        self._host = host
        self._wanted: asyncio.Future[Parcel] | None = None
        self._parcel: Parcel | None = None
        self.chat = chat
        self.arrival = arrival
        self.line = line

    async def take(self, count: int) -> Parcel:
        if self._wanted or self._parcel:
            raise PeerhailError("usage", "This script has not finished with its last request for mail.")
        wanted: asyncio.Future[Parcel] = asyncio.get_running_loop().create_future()
        self._wanted = wanted
        self._report(room=max(1, min(count, _MAX_PARCEL)))
        try:
            return await wanted
        except asyncio.CancelledError:
            # The parcel came in the same instant, and the script never saw it.
            self.give_back()
            raise
        finally:
            self._wanted = None
            self._report(room=0)

    def offer(self, parcel: Parcel) -> None:
        if not self._wanted or self._wanted.done() or len(parcel.letters) > self.chat.room:
            parcel.returned()
        elif parcel.admit(self.chat.access):
            self._parcel = parcel
            self._wanted.set_result(parcel)

    def taken(self) -> None:
        if parcel := self._release():
            for letter in parcel.letters:
                self._host.transcripts.begin(self.chat.id, letter.text)
            self._report(status=Status.BUSY, last_activity=time.time())
            parcel.taken()
            if not self.arrival.answers:
                self.reply(None)

    def give_back(self) -> None:
        if parcel := self._release():
            parcel.returned()

    def reply(self, text: str | None, cut: str | None = None) -> None:
        if self.chat.status is Status.BUSY:
            if text is not None:
                self._host.transcripts.end(self.chat.id, text)
            self._host.turn_ended(self.chat.id, text, Ending(cut))
            self._report(status=Status.IDLE, last_activity=time.time())

    def leave(self) -> None:
        self.reply(None, speech.CLOSED)
        self._report(status=Status.CLOSED, room=0)
        if parcel := self._release():
            if self._wanted:
                parcel.returned()
            else:
                parcel.lost()

    def _release(self) -> Parcel | None:
        parcel, self._parcel = self._parcel, None
        return parcel

    def _report(self, **changes: Any) -> None:
        if self.chat.status is not Status.CLOSED:
            self.chat = replace(self.chat, **changes)
            self._host.report(self.chat)


class Scripts(Harness):
    def __init__(self, host: Host) -> None:
        super().__init__(host, NAME)
        self._saved = host.shelf("script", Script)
        self._ids = {fold(script.name): id for id, script in self._saved.items()}
        self._listeners: dict[str, Listener] = {}
        self._on_line: dict[Line, Listener] = {}
        self._away = {script.process[0]: id for id, script in self._saved.items() if script.process}
        self._by_pid: dict[int, str] = {}
        self._closing = False

    async def open(self) -> None:
        """A script that outlived the last agent will be back, perhaps in mid-turn. It has not closed."""
        for id, script in self._saved.items():
            if script.process and _process(script.process[0]) == script.process:
                self.host.report(replace(self._closed(id), status=Status.UNKNOWN))
                asyncio.get_running_loop().call_later(_RETURN_S, self._give_up, id)
            else:
                self.host.report(self._closed(id))

    def _give_up(self, id: str) -> None:
        if not self._closing and id not in self._listeners:
            self.host.report(self._closed(id))

    async def close(self) -> None:
        """The scripts go on running, and their turns with them."""
        self._closing = True

    def _closed(self, id: str) -> Chat:
        script = self._saved[id]
        return Chat(
            id=id,
            harness=NAME,
            title=script.name,
            status=Status.CLOSED,
            last_activity=script.last_activity,
            folder=script.folder,
            access=script.access,
            answers=script.answers,
            can=frozenset({Ability.MESSAGE}),
        )

    def named(self, name: str) -> str | None:
        return self._ids.get(fold(name))

    def attach(self, line: Line, arrival: Arrival) -> Listener:
        """The same name is the same chat, from one run to the next."""
        id = self._ids.setdefault(fold(arrival.name), new_id(12))
        if running := self._listeners.get(id):
            pid = running.line.origin.lineage[0]
            raise PeerhailError(
                "in_use", f"{arrival.name!r} is already running (process {pid}). Pick another name."
            )
        instance = self._saved[id].instance if id in self._saved else None
        pid = line.origin.lineage[0]
        self._saved[id] = Script(
            arrival.name,
            arrival.access,
            arrival.folder,
            time.time(),
            instance,
            _process(pid),
            arrival.answers,
        )
        self._by_pid[pid] = id
        status = Status.BUSY if arrival.in_turn else Status.IDLE
        chat = replace(self._closed(id), status=status, shows_turns=arrival.shows_turns)
        listener = self._listeners[id] = self._on_line[line] = Listener(self.host, chat, arrival, line)
        line.on_close(lambda: self._detach(listener))
        self.host.report(chat)
        return listener

    def _detach(self, listener: Listener) -> None:
        if self._closing:
            return
        id = listener.chat.id
        del self._listeners[id]
        self._on_line.pop(listener.line, None)
        self._by_pid = {one.line.origin.lineage[0]: chat for chat, one in self._listeners.items()}
        listener.leave()
        if id in self._saved:
            self._saved[id] = replace(
                self._saved[id], last_activity=listener.chat.last_activity, process=None
            )

    def _chat_of(self, pid: int) -> str | None:
        if (id := self._away.get(pid)) and (process := _process(pid)) and self._saved[id].process == process:
            return self._by_pid.get(pid, id)
        return self._by_pid.get(pid)

    async def nearest(self, origin: Origin) -> int | None:
        return next((depth for depth, pid in enumerate(origin.lineage) if self._chat_of(pid)), None)

    async def identify(self, origin: Origin, meta: Mapping[str, Any] | None) -> str:
        if not (id := next(filter(None, map(self._chat_of, origin.lineage)), None)):
            raise PeerhailError("refused", "The script chat that this runs in has just closed.")
        return id

    async def take(self, listener: Listener, count: int) -> Parcel:
        id = listener.chat.id
        self._saved[id] = replace(self._saved[id], instance=listener.arrival.instance)
        return await listener.take(count)

    async def attend(self, line: Line, request: Mapping[str, Any]) -> object:
        if not (listener := self._on_line.get(line)):
            raise PeerhailError("usage", "This connection is no script chat: call `listen` first.")
        match msgspec.convert(request, _Take | _Taken | _Returned | _Reply):
            case _Take(count, confirm):
                if confirm:
                    listener.taken()
                parcel = await self.take(listener, count)
                return [{"id": one.id, "text": one.text, "from": one.sender} for one in parcel.letters]
            case _Taken():
                listener.taken()
            case _Returned():
                listener.give_back()
            case _Reply(text, cut):
                listener.reply(text, cut)
                await self.host.durable()  # the script keeps no copy once it is answered
        return None

    async def deliver(self, chat: Chat, parcel: Parcel) -> None:
        if listener := self._listeners.get(chat.id):
            listener.offer(parcel)
        else:
            parcel.returned()

    async def shows(self, chat: Chat, message: str) -> bool | None:
        """Only the very run that a parcel was handed to can say whether it got it."""
        listener = self._listeners.get(chat.id)
        instance = self._saved[chat.id].instance
        if listener and instance and listener.arrival.instance == instance:
            taken = listener.arrival.last_taken
            if text := dict(zip(taken, listener.arrival.last_texts, strict=False)).get(message):
                self.host.transcripts.begin(chat.id, text)
            return message in taken
        return None
