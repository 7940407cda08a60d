"""The one session in a running program: opening it, and its mode, model and effort."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from broker.protocol.version import __version__
from device_agent.errors import PeerhailError
from device_agent.harnesses.acp import wire
from device_agent.harnesses.acp.agents import Agent
from device_agent.harnesses.acp.program import Handlers, Program, Spawned
from device_agent.harnesses.kit import tag
from device_agent.harnesses.kit.processes import SERVER
from device_agent.model import Access

MODE, MODEL, EFFORT = "mode", "model", "thought_level"  # ACP's categories of setting

_TURN_S = 7 * 86400.0
_PROMPTS_KEPT = 100  # only the latest hand-over can be in doubt
_CHOICES_SHOWN = 20


class Setting(Struct):
    current: str
    offered: list[str]
    option: str | None = None  # None where the agent has only the older session/set_mode or set_model


class AcpSession:
    def __init__(
        self,
        agent: Agent,
        spawned: Spawned,
        on_update: Callable[[dict[str, Any]], None],
        on_permission: Callable[[wire.Permission], Awaitable[object]],
    ) -> None:
        self._agent = agent
        self._on_update = on_update
        self._on_permission = on_permission
        self._settings: dict[str, Setting] = {}
        self._replay: list[str] | None = None  # while a load tells the history: the prompt being told
        self.id = ""
        self.loads = self.forks = False
        self.prompts: deque[str] = deque(maxlen=_PROMPTS_KEPT)  # ours, that the agent has shown it holds
        handlers: Handlers = {"session/update": self._updated, "session/request_permission": self._asked}
        self.program = Program(agent.name, spawned, handlers)

    async def open(
        self, folder: str, server: list[str] | None, *, load: str | None = None, fork: str | None = None
    ) -> None:
        greeting = await self.program.call(
            "initialize",
            wire.Greeting,
            protocolVersion=wire.VERSION,
            clientCapabilities={},
            clientInfo={"name": SERVER, "version": __version__},
        )
        if greeting.protocol_version != wire.VERSION:
            raise PeerhailError(
                "unsupported",
                f"{self._agent.name} speaks ACP {greeting.protocol_version}, and peerhail {wire.VERSION}.",
            )
        self.loads = greeting.agent_capabilities.load_session
        # A fork is made in a process of its own, which must find the session on disk.
        self.forks = self.loads and greeting.agent_capabilities.session_capabilities.get("fork") is not None
        servers = [{"name": SERVER, "command": server[0], "args": server[1:], "env": []}] if server else []
        method = "session/load" if load else "session/fork" if fork else "session/new"
        source = {"sessionId": load or fork} if load or fork else {}
        self._replay = []
        setup = await self.program.call(method, wire.Setup, cwd=folder, mcpServers=servers, **source)
        self._end_prompt()
        self._replay = None
        self.id = load or setup.session_id or ""
        if not self.id:
            raise PeerhailError("harness_failed", f"{self._agent.name} gave the new session no id.")
        self._note(setup)

    def _note(self, setup: wire.Setup) -> None:
        if modes := setup.modes:
            self._settings[MODE] = Setting(modes.current_mode_id, [one.id for one in modes.available_modes])
        if models := setup.models:
            offered = [one.model_id for one in models.available_models]
            self._settings[MODEL] = Setting(models.current_model_id, offered)
        if setup.config_options is not None:
            self._settings = {kind: one for kind, one in self._settings.items() if not one.option}
            for option in reversed(setup.config_options):
                if option.category and isinstance(option.current_value, str):
                    choices = [one for group in option.options for one in group.options or [group]]
                    offered = [one.value for one in choices if one.value]
                    self._settings[option.category] = Setting(option.current_value, offered, option.id)

    def current(self, kind: str) -> str | None:
        return self._settings[kind].current if kind in self._settings else None

    def switched(self, mode: str) -> None:
        self._settings.setdefault(MODE, Setting(mode, [])).current = mode

    async def choose(self, kind: str, value: str | None) -> None:
        if value is None or value == self.current(kind):
            return
        name, noun = self._agent.name, "effort" if kind == EFFORT else kind
        if not (setting := self._settings.get(kind)):
            raise PeerhailError("unsupported", f"{name} offers no choice of {noun} here. Leave it out.")
        if value not in setting.offered:
            choices = ", ".join(setting.offered[:_CHOICES_SHOWN])
            more = " and more" * (len(setting.offered) > _CHOICES_SHOWN)
            raise PeerhailError("unsupported", f"{name} has no {noun} {value!r}. It offers {choices}{more}.")
        method, params = f"session/set_{kind}", {f"{kind}Id": value}
        if setting.option:
            method, params = "session/set_config_option", {"configId": setting.option, "value": value}
        setup = await self.program.call(method, wire.Setup, sessionId=self.id, **params)
        setting.current = value
        self._note(setup)
        if self.current(kind) != value:
            raise PeerhailError("unsupported", f"{name} did not take the {noun} {value!r}.")

    async def keep_within(self, bound: Access) -> None:
        """Takes the widest mode that is not wider. An agent may refuse one, as in an untrusted folder."""
        current = self.current(MODE)
        offered = self._settings[MODE].offered if current else []
        for mode in self._agent.modes_within(bound, current, offered):
            with suppress(PeerhailError):
                return await self.choose(MODE, mode)
        raise PeerhailError(
            "access_ceiling",
            f"The chat may have no more than {bound} access, and {self._agent.name} offers no mode that is "
            f"known to keep to that (it would run with: {self._agent.access(current)}). "
            "Allow more access, or choose another harness.",
        )

    async def prompt(self, text: str) -> str:
        """Why the turn ended. Text that begins with our label is no command, and a text block has no `@`
        mentions: agents expand only resource links."""
        blocks = [{"type": "text", "text": text}]
        ending = await self.program.call(
            "session/prompt", wire.PromptResult, _TURN_S, sessionId=self.id, prompt=blocks
        )
        return ending.stop_reason

    async def cancel(self) -> None:
        await self.program.notify("session/cancel", sessionId=self.id)

    async def _asked(self, params: Any) -> object:
        return await self._on_permission(msgspec.convert(params, wire.Permission))

    async def _updated(self, params: Any) -> None:
        """Never waits, so updates are taken in order, and before the answer that follows them."""
        notice = msgspec.convert(params, wire.Update)
        update, kind = notice.update, notice.update.get("sessionUpdate")
        if self._replay is not None:
            if kind == "user_message_chunk":
                self._replay.append(msgspec.convert(update, wire.Chunk).content.text)
            else:
                self._end_prompt()
        elif notice.session_id == self.id:
            if kind == "current_mode_update":
                self.switched(msgspec.convert(update, wire.Modes).current_mode_id)
            elif kind == "config_option_update":
                self._note(msgspec.convert(update, wire.Setup))
            self._on_update(update)

    def _end_prompt(self) -> None:
        _, *messages = "".join(self._replay or ()).split(tag.OPENING)
        self.prompts.extend(tag.OPENING + message for message in messages)
        self._replay = []
