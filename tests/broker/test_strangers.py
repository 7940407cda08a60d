"""What a client can cost before it has shown who it is, and what one address can take from the others."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress

import pytest

from broker import defaults
from broker.errors import Refusal
from broker.protocol.frames import Problem, Refused, RosterUpload
from broker.protocol.wire import encode
from broker.relay.desk import Desk
from broker.relay.lobby import Lobby
from broker.web import clients
from broker.web.clients import Paced, client_address
from tests.support.waiting import PATIENCE_S

MIB = 1 << 20


class Stranger:
    def __init__(self, lobby, address):
        self.problem = None
        lobby.enter(self, address)

    def refuse(self, problem):
        self.problem = problem


@pytest.fixture
def nobody_dawdles(monkeypatch):
    monkeypatch.setattr(defaults, "DAWDLING_S", 600)


async def test_connections_that_never_authenticate_are_closed(start_broker, shared_redis, people):
    broker = start_broker(redis_url=shared_redis.url, handshake_timeout=1)
    with socket.create_connection(("127.0.0.1", broker.port), PATIENCE_S) as half_a_request:
        half_a_request.sendall(b"GET /healthz HTTP/1.1\r\n")
        assert await (await people.stranger(broker)).take(object) == Refused(Problem.TOO_SLOW)
        with suppress(ConnectionResetError):
            assert half_a_request.recv(1) == b""


def test_an_endless_http_header_is_cut_off(broker):
    with socket.create_connection(("127.0.0.1", broker.port), PATIENCE_S) as client:
        client.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * defaults.MAX_REQUEST_BYTES)
        assert client.recv(100).startswith(b"HTTP/1.1 400")


def test_one_address_may_fill_the_lobby_but_gives_way_to_any_other(nobody_dawdles):
    lobby = Lobby(seats=4)
    crowd = [Stranger(lobby, "crowd") for _ in range(4)]
    with pytest.raises(Refusal, match="too_many"):
        Stranger(lobby, "crowd")
    others = [Stranger(lobby, "other") for _ in range(2)]
    for address in ("crowd", "other"):
        with pytest.raises(Refusal, match="too_many"):
            Stranger(lobby, address)
    assert [each.problem for each in crowd + others] == [Problem.TOO_MANY] * 2 + [None] * 4


def test_in_a_full_lobby_the_dawdler_of_the_largest_crowd_gives_way(monkeypatch):
    monkeypatch.setattr(defaults, "DAWDLING_S", 0)
    lobby = Lobby(seats=3)
    seated = [Stranger(lobby, address) for address in ("slow link", "crowd", "crowd", "crowd")]
    assert [each.problem for each in seated] == [None, Problem.TOO_SLOW, None, None]


def test_the_address_that_drew_most_from_the_pool_gives_way():
    lobby = Lobby(pool=MIB)
    small, large, late = (Stranger(lobby, "crowd") for _ in range(3))
    lobby.charge(large, MIB)
    lobby.charge(small, defaults.STRANGER_FREE_BYTES)
    with pytest.raises(Refusal, match="too_many"):
        lobby.charge(late, MIB)
    lobby.leave(late)
    lobby.charge(Stranger(lobby, "other"), MIB // 2)
    assert (small.problem, large.problem, len(lobby)) == (None, Problem.TOO_MANY, 2)


async def test_behind_a_proxy_a_crowd_that_drains_the_pool_does_not_keep_another_address_out(
    start_broker, shared_redis, people
):
    broker = start_broker(
        redis_url=shared_redis.url, behind_proxy=1, public_url="https://broker.example", handshake_timeout=300
    )

    async def stranger(address):
        return await people.stranger(broker, additional_headers={"X-Forwarded-For": address})

    async def send_without_finishing(link, size):
        link.websocket.transport.write(b"\x02\xff" + size.to_bytes(8) + bytes(4 + size))
        await (await link.websocket.ping())

    size = MIB // 2
    crowd = []
    for _ in range(defaults.STRANGER_POOL_BYTES // (size - defaults.STRANGER_FREE_BYTES)):
        crowd.append(await stranger("192.0.2.1"))
        await send_without_finishing(crowd[-1], size - 1024)

    # Only a message that was read to its end can be found to be out of turn.
    message = encode([RosterUpload(people.device().found().roster.entries * 2000)])
    assert len(message) > size * 1.5
    for address, problem in (("192.0.2.1", Problem.TOO_MANY), ("192.0.2.2", Problem.MALFORMED)):
        link = await stranger(address)
        await link.websocket.send(message)
        assert await link.take(object) == Refused(problem)


async def test_a_rush_from_one_address_leaves_turns_at_the_desk_for_others():
    desk = Desk()
    async with AsyncExitStack() as turns:
        for _ in range(defaults.ADMISSIONS_AN_ADDRESS):
            await turns.enter_async_context(desk.line("crowd"))
        waiting = asyncio.create_task(desk.line("crowd").__aenter__())
        await asyncio.sleep(0)
        async with asyncio.timeout(PATIENCE_S), desk.line("other"):
            assert not waiting.done()
    await asyncio.wait_for(waiting, PATIENCE_S)


@pytest.mark.parametrize(
    ("peer", "forwarded", "behind_proxy", "same_as"),
    [
        ("192.0.2.1", [b"192.0.2.9"], False, "192.0.2.1"),
        ("192.0.2.1", [], True, "192.0.2.1"),
        ("192.0.2.1", [b"192.0.2.7", b"192.0.2.8, 192.0.2.9"], True, "192.0.2.9"),
        ("192.0.2.1", [b"\xff"], True, "unknown"),
        ("::ffff:192.0.2.1", [], False, "192.0.2.1"),
        ("2001:db8::1", [], False, "2001:db8::2"),
    ],
)
def test_a_client_cannot_choose_its_address(peer, forwarded, behind_proxy, same_as):
    def direct(host):
        return client_address((host, 1), [], behind_proxy=False)

    headers = [(b"x-forwarded-for", value) for value in forwarded]
    address = client_address((peer, 1), headers, behind_proxy=behind_proxy)
    assert address == direct(same_as) not in (direct("192.0.2.200"), direct("2001:db8:0:1::1"))


async def test_many_requests_and_long_answers_slow_their_own_address(monkeypatch):
    async def app(scope, receive, send):
        await send({"type": "http.response.body", "body": bytes(scope["size"])})

    async def wait_for(address, size):
        waits, sent = [], asyncio.Queue()
        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sent.join())
            scope = {"client": (address, 1), "headers": [], "path": "/v1/status", "size": size}
            await paced(scope, None, sent.put)
        assert len(sent.get_nowait()["body"]) == size
        return sum(waits)

    monkeypatch.setattr(clients, "monotonic", lambda: 1.0)
    paced = Paced(app, behind_proxy=False)
    for address, counts_as in (("192.0.2.1", 1), ("192.0.2.2", 10)):
        size = (counts_as - 1) * defaults.ANSWER_BYTES_A_REQUEST + 100
        waits = [await wait_for(address, size) for _ in range(1000)]
        assert waits == sorted(waits) and waits.count(0) == defaults.HTTP_REQUEST_BURST / counts_as
        assert waits[-1] == defaults.LONGEST_PACE_S
