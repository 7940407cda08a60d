"""Takes the permission requests of chats that peerhail started to the person, and their answer back.

Such a chat may have no terminal to ask in. Codex sends a request to every subscriber and takes the first
answer, so the person can also open the chat and answer there. For any other chat we stay silent.
"""

import asyncio
import json
from typing import Any

import msgspec

from device_agent.concurrency import Background, quietly
from device_agent.harnesses.base import Host
from device_agent.harnesses.codex.server import Frame, Server
from device_agent.harnesses.codex.wire import Item, Wire
from device_agent.harnesses.kit.processes import SERVER


class Request(Wire, frozen=True):
    thread_id: str = ""
    item_id: str | None = None
    reason: str | None = None
    command: str | None = None
    cwd: str | None = None
    grant_root: str | None = None
    network_approval_context: Any = None
    additional_permissions: Any = None
    permissions: Any = None
    server_name: str | None = None
    message: str | None = None
    requested_schema: dict[str, Any] | None = None
    meta: Any = msgspec.field(default=None, name="_meta")


def question(method: str, request: Request, files: list[str]) -> tuple[str, object, object] | None:
    """What to ask, and Codex's answers for yes and for no. None for what a yes or no cannot answer."""
    decisions: tuple[object, object] = {"decision": "accept"}, {"decision": "decline"}
    match method:
        case "item/commandExecution/requestApproval":
            asked = f"Run, in {request.cwd}:\n{request.command}" if request.command else "Use the network."
            details = request.network_approval_context or request.additional_permissions
        case "item/fileChange/requestApproval":
            asked = "\n".join(("Change files:", *files))
            details = request.grant_root and {"write under": request.grant_root}
        case "item/permissions/requestApproval":
            asked, details = "Have more permissions for this turn.", request.permissions
            decisions = {"permissions": details, "scope": "turn"}, {"permissions": {}, "scope": "turn"}
        case "mcpServer/elicitation/request" if (
            request.server_name != SERVER
            and request.requested_schema is not None
            and not request.requested_schema.get("properties")
        ):
            asked = f"{request.server_name}: {request.message}"
            details = request.meta.get("tool_params") if isinstance(request.meta, dict) else None
            decisions = {"action": "accept", "content": {}}, {"action": "decline"}
        case _:
            return None
    lines = asked, details and json.dumps(details, ensure_ascii=False), request.reason
    return "\n".join(filter(None, lines)), *decisions


class Requests:
    def __init__(self, host: Host, background: Background) -> None:
        self._host = host
        self._background = background
        self._asking: dict[int | str | None, asyncio.Task[None]] = {}
        self._changes: dict[str, Item] = {}  # by thread: a request names only the item

    def item_started(self, thread: str, item: Item) -> None:
        if item.changes:
            self._changes[thread] = item

    def relay(self, server: Server, chat: str, frame: Frame, request: Request) -> None:
        change = self._changes.get(request.thread_id)
        files = [one.path for one in change.changes] if change and change.id == request.item_id else []
        found = question(frame.method or "", request, files)
        if found and frame.id is not None and frame.id not in self._asking:
            work = quietly(self._ask(server, chat, frame.id, *found))
            self._asking[frame.id] = self._background.spawn(work)

    async def _ask(
        self, server: Server, chat: str, id: int | str, text: str, yes: object, no: object
    ) -> None:
        """A request that nobody answered stays open in Codex, where the person can still find it."""
        if (allowed := await self._host.persons_answer(chat, text)) is not None:
            await server.respond(id, yes if allowed else no)

    def resolved(self, id: int | str | None) -> None:
        if asking := self._asking.pop(id, None):
            asking.cancel()

    def forget(self, thread: str) -> None:
        self._changes.pop(thread, None)

    def clear(self) -> None:
        for id in list(self._asking):
            self.resolved(id)
        self._changes.clear()
