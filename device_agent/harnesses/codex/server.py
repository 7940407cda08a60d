"""One JSON-RPC connection to a Codex app server: the shared daemon, or a private one on pipes."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct
from websockets.asyncio.client import unix_connect
from websockets.exceptions import WebSocketException

from broker.protocol import version
from device_agent.errors import PeerhailError
from device_agent.harnesses.codex.installation import Installation

log = logging.getLogger(__name__)

_CALL_S = 30.0
_CLOSE_S = 2.0
# Items carry whole diffs, which cannot be left out of an answer.
_MAX_FRAME = 64 << 20

# A daemon labels all its traffic, the person's too, with the name of the first client that joins it. This
# is the name that it passes over.
_CLIENT = {"name": "codex_app_server_daemon", "title": "peerhail", "version": version.__version__}
_UNWANTED = (
    "account/rateLimits/updated",
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/fileChange/outputDelta",
    "item/fileChange/patchUpdated",
    "item/plan/delta",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "thread/tokenUsage/updated",
    "turn/diff/updated",
)


class Refusal(PeerhailError):
    """Codex answered with an error, so it did not do what was asked."""

    def __init__(self, method: str, said: str, number: int) -> None:
        super().__init__("harness_failed", f"Codex refused {method}: {said}")
        self.not_implemented = number == -32601


class _Failure(Struct):
    code: int
    message: str


class Frame(Struct):
    id: int | str | None = None
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw = Raw(b"null")
    error: _Failure | None = None


def _gone() -> PeerhailError:
    return PeerhailError("harness_failed", "Codex's server went away. Try again, or run `peerhail doctor`.")


type Hearer = Callable[[Server, Frame], object]


class Server:
    """`heard` gets notifications and the server's own requests."""

    def __init__(
        self,
        send: Callable[[bytes], Awaitable[object]],
        frames: AsyncIterator[str | bytes],
        heard: Hearer | None = None,
    ) -> None:
        self._send = send
        self._numbers = itertools.count(1)
        self._calls: dict[int | str | None, asyncio.Future[Frame | None]] = {}
        self._heard = heard or (lambda *_: None)
        self.reading = asyncio.create_task(self._read(frames))

    async def _read(self, frames: AsyncIterator[str | bytes]) -> None:
        try:
            with suppress(WebSocketException, OSError, ValueError):
                async for data in frames:
                    await self._take(data)
        finally:
            for call in self._calls.values():
                if not call.done():
                    call.set_result(None)

    async def _take(self, data: str | bytes) -> None:
        try:
            frame = msgspec.json.decode(data, type=Frame)
            if frame.method:
                self._heard(self, frame)
            elif (call := self._calls.get(frame.id)) and not call.done():
                call.set_result(frame)
                # The caller acts on its answer before any later event is heard.
                await asyncio.sleep(0)
        except Exception:
            log.exception("could not handle a frame from Codex")

    async def _write(self, **frame: object) -> None:
        try:
            await self._send(msgspec.json.encode(frame))
        except WebSocketException, OSError:
            raise _gone() from None

    async def call[T](self, method: str, answer: type[T], /, **params: Any) -> T:
        if self.reading.done():
            raise _gone()
        number = next(self._numbers)
        call = self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(_CALL_S):
                await self._write(id=number, method=method, params=params)
                frame = await call
        except TimeoutError:
            raise PeerhailError("timeout", f"Codex did not answer {method} in {_CALL_S:.0f} s.") from None
        finally:
            del self._calls[number]
        if not frame:
            raise _gone()
        if frame.error:
            raise Refusal(method, frame.error.message, frame.error.code)
        try:
            return msgspec.json.decode(frame.result, type=answer)
        except msgspec.ValidationError as error:
            raise PeerhailError(
                "harness_failed", f"Codex's answer to {method} has changed ({error}). Run `peerhail doctor`."
            ) from None

    async def do(self, method: str, /, **params: Any) -> None:
        await self.call(method, Raw, **params)

    async def respond(self, request: int | str, result: object) -> None:
        await self._write(id=request, result=result)

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Server]:
        try:
            capabilities = {"experimentalApi": True, "optOutNotificationMethods": _UNWANTED}
            await self.do("initialize", clientInfo=_CLIENT, capabilities=capabilities)
            await self._write(method="initialized")
            yield self
        finally:
            self.reading.cancel()
            await asyncio.wait([self.reading])


class NoDaemon(PeerhailError):
    def __init__(self, cause: Exception) -> None:
        super().__init__("harness_failed", f"Codex's daemon cannot be reached: {cause}.")


@asynccontextmanager
async def shared(codex: Installation, heard: Hearer | None = None) -> AsyncIterator[Server]:
    try:
        # The link's own path may be too long for a socket address.
        socket = await unix_connect(
            str(codex.socket.resolve()),
            compression=None,
            max_size=_MAX_FRAME,
            ping_interval=None,
            close_timeout=_CLOSE_S,
        )
    except (OSError, WebSocketException) as error:
        raise NoDaemon(error) from None
    try:
        async with Server(partial(socket.send, text=True), aiter(socket), heard).session() as server:
            yield server
    finally:
        await socket.close()


@asynccontextmanager
async def private(codex: Installation) -> AsyncIterator[Server]:
    """For settings and stored chats while no daemon runs. It ends when its input does."""
    pipe = asyncio.subprocess.PIPE
    process = await codex.spawn(
        "app-server", stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL, limit=_MAX_FRAME
    )
    stdin, stdout = process.stdin, process.stdout
    assert stdin and stdout

    async def send(data: bytes) -> None:
        if stdin.is_closing():
            raise BrokenPipeError
        stdin.write(data + b"\n")
        await stdin.drain()

    try:
        async with Server(send, aiter(stdout)).session() as server:
            yield server
    finally:
        stdin.close()
        try:
            await asyncio.wait_for(process.communicate(), _CLOSE_S)
        except TimeoutError:
            with suppress(ProcessLookupError):
                process.terminate()
