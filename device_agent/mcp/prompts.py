"""Approvals in the chat's own terminal, as MCP elicitations."""

import asyncio
from collections.abc import Mapping

import mcp_types as types
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from device_agent.rules.caller import Approval
from device_agent.rules.labels import named, quoted

_FIELD = "approve"
# Required, so a harness that accepts by itself, with an empty form, has answered nothing. It starts at no,
# because the form can appear while the person is typing, and their Enter must not approve it.
_FORM = {
    "type": "object",
    "properties": {_FIELD: {"type": "boolean", "title": "Approve", "default": False}},
    "required": [_FIELD],
}

_QUESTIONS = {
    "message": "Send this message to {}?",
    "stop": "Stop the chat {}?",
    "start": "Start a chat in {} with this message?",
    "fork": "Fork this chat in {} with this message?",
    "update": "Change the chat {}?",
    "task": "Send this task to {}?",
}


def question(approval: Approval) -> str:
    asking = _QUESTIONS.get(approval.action, f"Allow {approval.action} on {{}}?").format(
        named(approval.target)
    )
    details = approval.details and f"With {named(approval.details)}"
    return "\n".join(filter(None, (asking, details, approval.text and quoted(approval.text))))


def verdict(response: object) -> bool | None:
    """None is nobody's answer."""
    if not isinstance(response, types.ElicitResult) or response.action == "cancel":
        return None
    if response.action == "decline":
        return False
    choice = (response.content or {}).get(_FIELD)
    return choice if isinstance(choice, bool) else None


def can_prompt(context: ServerRequestContext) -> bool:
    declared = context.session.client_capabilities
    able = declared.elicitation if declared else None
    # A client that names neither mode means forms.
    return able is not None and (able.form is not None or able.url is None)


async def elicit(context: ServerRequestContext, approval: Approval) -> bool | None:
    """On the revisions with a handshake. Cancelling this withdraws the prompt."""
    try:
        return verdict(await context.session.elicit_form(question(approval), _FORM))
    except MCPError, ValidationError:
        return None


class Detour:
    """A prompt on the stateless revision, where a server can ask nothing of its own.

    The call returns the form, and the client calls again with the answer. The action meanwhile stays
    waiting where it is, so the request is one and the same here and in `peerhail approvals`.
    """

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.asked: asyncio.Future[Approval] = loop.create_future()
        self._answer: asyncio.Future[bool | None] = loop.create_future()

    async def prompt(self, approval: Approval) -> bool | None:
        self.asked.set_result(approval)
        return await self._answer

    @property
    def is_open(self) -> bool:
        return self.asked.done() and not self._answer.done()

    @property
    def overtaken(self) -> bool:
        """The request was settled elsewhere while the form, which cannot be withdrawn, was on show."""
        return self._answer.cancelled()

    def form(self) -> types.InputRequiredResult:
        approval = self.asked.result()
        params = types.ElicitRequestFormParams(message=question(approval), requested_schema=_FORM)
        return types.InputRequiredResult(
            input_requests={_FIELD: types.ElicitRequest(params=params)}, request_state=approval.id
        )

    def answer(self, responses: Mapping[str, object] | None) -> None:
        if self.is_open:
            self._answer.set_result(verdict((responses or {}).get(_FIELD)))
