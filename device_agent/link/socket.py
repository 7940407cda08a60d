"""One WebSocket to a broker, as frames: dialling, TLS, batching and the opening exchange."""

import asyncio
import ssl
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import broadcast
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.proxy import get_proxy
from websockets.uri import parse_uri
lazy from cryptography import x509  # 4 MB that a loopback broker's agent never needs

from broker.protocol import frames
from broker.protocol.batch import Batch
from broker.protocol.errors import Malformed
from broker.protocol.identity import DeviceKeys
from broker.protocol.labels import Label
from broker.protocol.limits import MAX_MESSAGE_BYTES
from broker.protocol.origin import Endpoint, is_loopback, origin_of, pin_of
from broker.protocol.roster import Roster
from broker.protocol.version import WIRE_VERSION, __version__
from broker.protocol.wire import encode
from device_agent.errors import PeerhailError
from device_agent.link.problems import BrokerRefusal

PATIENCE_S = 15.0

# Mail is windowed far below this, so only a broker that has stopped reading gets here.
_MAX_UNSENT_BYTES = 64 << 20


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Never follow one: the device signs the origin that it dialled."""
        return exc


def _link_url(endpoint: Endpoint) -> str:
    return "ws" + origin_of(endpoint.url).removeprefix("http") + frames.LINK_PATH


def proxy_for(endpoint: Endpoint) -> str | None:
    if is_loopback(urlsplit(endpoint.url).hostname or ""):
        return None
    return get_proxy(parse_uri(_link_url(endpoint)))


def _tls(endpoint: Endpoint) -> ssl.SSLContext | None:
    if origin_of(endpoint.url).startswith("http:"):
        return None
    if endpoint.pin is None:
        return ssl.create_default_context()
    # The pin stands in for both checks, before anything of ours is sent.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _check_pin(connection: ClientConnection, endpoint: Endpoint) -> None:
    certificate = connection.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
    if pin_of(x509.load_der_x509_certificate(certificate).public_key()) != endpoint.pin:
        raise PeerhailError(
            "wrong_broker", f"The server at {endpoint.url} does not have the broker's pinned key."
        )


def _unreachable(endpoint: Endpoint, cause: object) -> PeerhailError:
    return PeerhailError("broker_unreachable", f"Cannot reach the broker at {endpoint.url}: {cause}.")


class Socket:
    def __init__(self, connection: ClientConnection, endpoint: Endpoint) -> None:
        self._connection = connection
        self._endpoint = endpoint
        self._unread: deque[frames.BrokerFrame] = deque()
        self._batch = Batch(self._send_message, asyncio.get_running_loop().call_soon)

    def send(self, frame: frames.DeviceFrame) -> None:
        self._batch.add(encode(frame))

    def _send_message(self, message: bytes) -> None:
        transport = self._connection.transport
        if not transport.is_closing():  # if it is, the reader reports it
            broadcast([self._connection], message)  # the library's one send that needs no task
            if transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
                self.abort()

    async def receive(self) -> frames.BrokerFrame:
        try:
            while not self._unread:
                self._unread.extend(frames.decode_broker_frames(await self._connection.recv(decode=False)))
        except ConnectionClosed:
            raise _unreachable(self._endpoint, "the connection dropped") from None
        except Malformed:
            raise _unreachable(self._endpoint, "it sent something that this version cannot read") from None
        frame = self._unread.popleft()
        if isinstance(frame, frames.Refused):
            raise BrokerRefusal(frame.problem, frame.entries)
        return frame

    async def expect[F: frames.BrokerFrame](self, *kinds: type[F]) -> F:
        try:
            async with asyncio.timeout(PATIENCE_S):
                frame = await self.receive()
        except TimeoutError:
            raise _unreachable(self._endpoint, "it did not answer") from None
        if not isinstance(frame, kinds):
            raise _unreachable(self._endpoint, "it did not follow the protocol")
        return frame

    async def greet(self, keys: DeviceKeys, roster: Roster, signup: bytes | None = None) -> frames.Welcome:
        challenge = await self.expect(frames.Challenge)
        origin = origin_of(self._endpoint.url)
        signature = keys.sign(Label.CONNECT, challenge.nonce, origin.encode(), roster.account.encode())
        self.send(
            frames.Hello(
                WIRE_VERSION, roster.account, keys.signing_key, roster.head, origin, signature, __version__
            )
        )
        answer: frames.Welcome | frames.RosterWanted = await self.expect(frames.Welcome, frames.RosterWanted)
        if isinstance(answer, frames.Welcome):
            return answer
        self.send(frames.RosterUpload(roster.entries, signup))
        return await self.expect(frames.Welcome)

    def abort(self) -> None:
        self._connection.transport.abort()


@asynccontextmanager
async def dial(endpoint: Endpoint) -> AsyncIterator[Socket]:
    tls = _tls(endpoint)
    try:
        connection = await _Connect(
            _link_url(endpoint),
            ssl=tls,
            proxy=proxy_for(endpoint),
            compression=None,
            ping_interval=None,
            max_size=MAX_MESSAGE_BYTES,
            open_timeout=PATIENCE_S,
        )
    except TimeoutError:
        raise _unreachable(endpoint, "it did not answer") from None
    except ConnectionRefusedError:
        raise _unreachable(endpoint, "nothing listens there") from None
    except (OSError, EOFError, ImportError, WebSocketException) as error:
        # A handshake's error can quote the server, whose words must not reach a model.
        cause = (
            error
            if isinstance(error, OSError | ImportError)
            else f"no broker answered ({type(error).__name__})"
        )
        raise _unreachable(endpoint, cause) from None
    socket = Socket(connection, endpoint)
    try:
        if tls and endpoint.pin:
            _check_pin(connection, endpoint)
        yield socket
    finally:
        socket.abort()
