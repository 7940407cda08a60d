"""One session's tool calls: who calls, progress, cancelling, and calls that come back with an answer."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

import mcp_types as types
import msgspec
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec import Struct

from device_agent.approvals.approvals import Approvals
from device_agent.concurrency import Background
from device_agent.dispatch import wording
from device_agent.dispatch.dispatcher import Dispatcher
from device_agent.dispatch.tool import TOOLS, Setting, Tool
from device_agent.errors import PeerhailError
from device_agent.mcp import marks, prompts
from device_agent.mcp.prompts import Detour
from device_agent.mcp.seat import Seat
from device_agent.rules import limits
from device_agent.rules.caller import Caller, Prompt

# Soon, to say what a call is held up by; then often enough for a client that gives up after a silent minute.
_FIRST_PROGRESS_S = 1.0
_PROGRESS_S = 10.0
_OPEN_CALLS = 128
# A form can stay on show long after its request has lapsed, so outcomes are kept by number and not by age.
_KEPT_DETOURS = 4 * limits.OPEN_APPROVALS

_FORGOTTEN = PeerhailError(
    "unconfirmed", "This answer is to a request that the agent no longer has, so it changed nothing."
)
_OVERTAKEN = "The request was settled before this prompt was answered, and the first answer counts."


class _Running(Struct):
    what: tuple[str | None, str, object]  # chat, tool and arguments
    task: asyncio.Task[types.CallToolResult]
    detour: Detour | None


def _result(
    text: str, *, failed: bool = False, meta: Mapping[str, object] | None = None
) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=text)], is_error=failed, _meta=msgspec.to_builtins(meta or None)
    )


def _refusal(tool: Tool, error: PeerhailError) -> str:
    return wording.refusal(tool.action.policy.get("log", tool.name), error)


class Calls:
    def __init__(self, dispatcher: Dispatcher, approvals: Approvals, seat: Seat) -> None:
        self._dispatcher = dispatcher
        self._approvals = approvals
        self._seat = seat
        self._tasks = Background()
        self._detours: dict[str, _Running] = {}  # by approval

    async def close(self) -> None:
        await self._tasks.close()

    async def answer(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if not (tool := TOOLS.get(params.name)):
            raise MCPError(types.INVALID_PARAMS, f"No tool is named {params.name!r}.")
        meta: dict[str, Any] = (context.params or {}).get("_meta") or {}
        elapsed_s = meta.get(marks.ELAPSED, 0)
        try:
            if params.request_state is not None:
                return await self._resume(context, params)
            caller = await self._seat.caller(meta)
            what = caller.chat, params.name, params.arguments
            for earlier in self._detours.values():
                if earlier.what == what and earlier.detour and earlier.detour.is_open:
                    return earlier.detour.form()
            if len(self._tasks) >= _OPEN_CALLS:
                raise PeerhailError("rate_limited", f"{_OPEN_CALLS} of this chat's calls are still open.")
        except PeerhailError as error:
            return _result(_refusal(tool, error), failed=True)
        prompt, detour = self._prompt(context)
        setting = Setting(Caller(caller.chat, prompt), self._seat.pickup, context.request_id, elapsed_s)
        # A task of its own: it may outlive this request, and the SDK's way of cancelling would also cut
        # short the action's clean-up.
        running = _Running(what, self._tasks.spawn(self._run(tool, setting, params.arguments or {})), detour)
        await self._attend(context, running, elapsed_s, *([detour.asked] if detour else []))
        if running.task.done() or not detour:
            return running.task.result()
        self._keep(detour.asked.result().id, running)
        return detour.form()

    def _prompt(self, context: ServerRequestContext) -> tuple[Prompt | None, Detour | None]:
        if not prompts.can_prompt(context):
            return None, None
        if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            detour = Detour()
            return detour.prompt, detour
        return partial(prompts.elicit, context), None

    def _keep(self, approval: str, running: _Running) -> None:
        self._detours[approval] = running
        ended = [id for id, one in self._detours.items() if one.task.done()]
        for id in ended[:-_KEPT_DETOURS]:
            del self._detours[id]

    async def _resume(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Never acts anew: however often it comes, it gets the outcome of the one action."""
        running = self._detours.get(params.request_state or "")
        if not (running and running.detour) or running.what[1:] != (params.name, params.arguments):
            raise _FORGOTTEN
        running.detour.answer(params.input_responses)
        await self._attend(context, running, 0)
        if running.task.cancelled():
            raise _FORGOTTEN
        result = running.task.result()
        if running.detour.overtaken:
            return result.model_copy(
                update={"content": [*result.content, types.TextContent(text=_OVERTAKEN)]}
            )
        return result

    async def _run(self, tool: Tool, setting: Setting, arguments: Mapping[str, Any]) -> types.CallToolResult:
        try:
            text, failed = await tool.run(self._dispatcher, setting, arguments), False
        except Exception as error:
            text, failed = _refusal(tool, self._dispatcher.explained(error)), True
        meta = {marks.TURN: setting.turn, marks.MAIL: setting.holds_mail}
        return _result(text, failed=failed, meta={name: value for name, value in meta.items() if value})

    async def _attend(
        self, context: ServerRequestContext, running: _Running, elapsed_s: float, *others: asyncio.Future[Any]
    ) -> None:
        """Until the call or one of `others` is done. Cancelling the request cancels the call."""
        awaited, pause = [running.task, *others], _FIRST_PROGRESS_S
        try:
            while not (await asyncio.wait(awaited, timeout=pause, return_when=asyncio.FIRST_COMPLETED))[0]:
                elapsed_s, pause = elapsed_s + pause, _PROGRESS_S
                asking = [one.id for one in self._approvals.pending() if one.chat_id == running.what[0]]
                doing = f"Waiting for approval: peerhail approve {asking[0]}" if asking else "Waiting"
                await context.session.report_progress(round(elapsed_s), None, doing)
        except BaseException:
            running.task.cancel()
            raise
