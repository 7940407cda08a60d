"""Runs an action for the socket, MCP and the console alike: who may, the log, and the wait for the disk."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import msgspec
from msgspec import Struct

from device_agent.chats.registry import Registry
from device_agent.config import Config
from device_agent.control.adapters import Adapters
from device_agent.control.identity import Stranger
from device_agent.dispatch.action import ACTIONS, Action, Who
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Line
from device_agent.home import Home
from device_agent.messages.sending import Sending
from device_agent.model import Level
from device_agent.parts import Part, Parts
from device_agent.rules.activity import Activity, Step
from device_agent.rules.caller import PERSON, UNKNOWN, Caller
from device_agent.store.database import Database

log = logging.getLogger(__name__)


class Request(Struct, frozen=True):
    method: str
    params: dict[str, Any] = {}
    id: int | str | None = None


def person_only(what: str = "do that") -> PeerhailError:
    return PeerhailError(
        "person_only", f"Only the person can {what}, and this runs inside a chat. Use a terminal of your own."
    )


class Dispatcher(Part):
    parts: Parts
    home: Home
    config: Config
    database: Database
    registry: Registry
    activity: Activity
    adapters: Adapters
    sending: Sending

    async def answer(self, request: Request, line: Line | None) -> object:
        """A request in JSON. With no line it is the console's, whose key has shown it to be the person's."""
        name = request.method
        action = ACTIONS.get(name)
        if not line and not (action and action.policy.get("console")):
            raise PeerhailError("unsupported", "The console cannot do that. Use the `peerhail` command.")
        if not action:
            raise PeerhailError(
                "usage", f"The agent has no method {name!r}. After an upgrade, run `peerhail down` and `up`."
            )
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(request.params, action.request))
        except msgspec.ValidationError as error:
            raise PeerhailError("usage", f"Bad arguments for {name}: {error}.") from None
        caller = await self._identify(line, action.who) if line else PERSON
        result = await self.perform(action, caller, arguments, line)
        return {key: result} if (key := action.policy.get("key")) else result

    async def _identify(self, line: Line, who: Who) -> Caller:
        if who is Who.ANYONE:
            return UNKNOWN
        try:
            return await self.adapters.identify(line.origin)
        except Stranger:
            if who is Who.SETTER:
                return UNKNOWN
            raise

    async def perform[Result](
        self, action: Action[Result], caller: Caller, arguments: Mapping[str, Any], line: Line | None = None
    ) -> Result:
        """For a caller who has been identified, with arguments whose types have been checked."""
        policy, losses = action.policy, self.database.losses
        chat = self.registry.get(caller.chat) if caller.chat else None
        about = arguments.get(policy.get("about", ""))
        step = Step(
            policy.get("log", ""),
            chat.title if chat else caller.chat or "person",
            caller.chat,
            (about if isinstance(about, str) else ", ".join(about or ())) or None,
        )
        is_logged = step.name and (caller.chat or not policy.get("reads"))
        with self.activity.recording(step) if is_logged else nullcontext():
            await self._admit(action, caller)
            own = {Caller: caller, Step: step, Line: line}
            needs = [own[need] if need in own else self.parts[need] for need in action.needs]
            result = await action.handler(*needs, **arguments)
        if policy.get("writes"):
            await self.database.durable(since=losses)
        return result

    async def _admit(self, action: Action[Any], caller: Caller) -> None:
        who = action.who
        if who in (Who.ANYONE, Who.IDENTIFIED) or (who is Who.SETTER and caller is UNKNOWN):
            return
        if caller.chat and who is Who.PERSON:
            raise person_only()
        if caller.chat or "log" in action.policy:
            self.config.checked()
        if caller.chat:
            self.registry.check_may_act(caller.chat)
            if who is Who.SETTER and (await self.sending.author(caller.chat)).access.level is not Level.FULL:
                raise person_only()
        elif who is Who.CHAT:
            raise PeerhailError("usage", "Only a chat can do that.")

    def explained(self, error: Exception) -> PeerhailError:
        """What a surface shows for any failure. One that nobody foresaw goes to the log."""
        if isinstance(error, PeerhailError):
            return error
        log.error("a call failed", exc_info=error)
        return PeerhailError("internal", f"The agent failed unexpectedly. {self.home.log} has the details.")
