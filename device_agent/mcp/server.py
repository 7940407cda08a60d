"""One pipe's session, on the SDK's low-level server. It serves the handshake and stateless revisions."""

import asyncio
from collections.abc import Awaitable, Callable

import mcp_types as types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourcesListChanged
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from broker.protocol.version import __version__
from device_agent.approvals.approvals import Approvals
from device_agent.concurrency import Background
from device_agent.dispatch.dispatcher import Dispatcher
from device_agent.errors import PeerhailError
from device_agent.mcp.calls import Calls
from device_agent.mcp.mentions import Mention, Mentions
from device_agent.mcp.offer import Offer
from device_agent.mcp.seat import Seat
from device_agent.mcp.wire import Wire

_SUBSCRIPTIONS = 8
_TEXT = "text/plain"


class McpSession:
    def __init__(
        self, dispatcher: Dispatcher, approvals: Approvals, offer: Offer, mentions: Mentions, seat: Seat
    ) -> None:
        self._calls = Calls(dispatcher, approvals, seat)
        self._offer = offer
        self._seat = seat
        self._mentions = mentions
        self._events = InMemorySubscriptionBus()
        self._listener = ListenHandler(self._events, max_subscriptions=_SUBSCRIPTIONS)
        self._background = Background()
        self._offered = False
        self._own: str | None = None

    async def run(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        chat = await self._seat.chat()
        self._offered, self._own = self._offer.is_made_to(chat), chat.id if chat else None
        server = Server(
            "peerhail",
            version=__version__,
            instructions=self._offer.instructions(takes_mail=self._seat.named) if self._offered else None,
            on_list_tools=self._list_tools,
            on_call_tool=self._calls.answer,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            on_subscriptions_listen=self._listen,
        )
        server.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._initialized
        )
        server.middleware.clear()  # tracing, which nothing collects
        options = server.create_initialization_options(NotificationOptions(resources_changed=True))
        wire = Wire(reader, writer, self._seat)
        try:
            await server.run(wire, wire, options)
        finally:
            await self._calls.close()
            await self._background.close()

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        """The chat is looked up again, since a harness may open its pipe before it has one."""
        chat = await self._seat.chat()
        offered = self._offered and (not chat or chat.facts.tools)
        listed = self._offer.tools(chat, takes_mail=self._seat.named) if offered else []
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in listed])

    async def _menu(self) -> list[Mention]:
        if chat := await self._seat.chat():
            self._own = chat.id
        return self._mentions.menu(self._own) if self._offered and (not chat or chat.facts.tools) else []

    async def _list_resources(self, *_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(
            resources=[
                types.Resource(uri=one.uri, name=one.name, description=one.description, mime_type=_TEXT)
                for one in await self._menu()
            ]
        )

    async def _list_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def _read_resource(
        self, _: ServerRequestContext, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        try:
            if not await self._menu():
                raise PeerhailError("disabled", "This chat has none of peerhail's tools.")
            text = self._mentions.find(params.uri).text
        except PeerhailError as error:
            raise MCPError(types.INVALID_PARAMS, f"({error.code}) {error.message}") from None
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=params.uri, mime_type=_TEXT, text=text)]
        )

    async def _initialized(self, context: ServerRequestContext, _: object) -> None:
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._follow_menu(context.session.send_resource_list_changed)

    async def _listen(
        self, context: ServerRequestContext, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        self._follow_menu(lambda: self._events.publish(ResourcesListChanged()))
        return await self._listener(context, params)

    def _follow_menu(self, tell: Callable[[], Awaitable[None]]) -> None:
        async def follow(shown: set[Mention]) -> None:
            while True:
                await self._mentions.changed.until("", lambda: set(self._mentions.menu(self._own)) != shown)  # noqa: B023
                shown = set(self._mentions.menu(self._own))
                await tell()

        if self._offered and not self._background:
            self._background.spawn(follow(set(self._mentions.menu(self._own))))
