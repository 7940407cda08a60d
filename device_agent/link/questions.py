"""The live lane: asks that are answered by id, and fail at once when the device is not online."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable

from broker.protocol.envelope import Lane
from broker.protocol.frames import Problem
from device_agent.concurrency import Background, Signal
from device_agent.errors import PeerhailError
from device_agent.link.envelopes import Envelopes
from device_agent.link.link import Link
from device_agent.link.membership import Membership
from device_agent.link.schema import Answer, Ask, Question, Stale
from device_agent.model import Clock, Why, new_id
from device_agent.parts import Part
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

log = logging.getLogger(__name__)

ANSWER_S = 10.0
_MAX_ANSWERING = 1024  # for one device at a time; nearly all are waits

Answerer = Callable[[str, Ask], Awaitable[Answer | None]]


class Questions(Part):
    _database: Database
    _clock: Clock
    _membership: Membership
    _link: Link
    _envelopes: Envelopes
    _background: Background

    def __post_init__(self) -> None:
        self._serial = 0
        self._serials_seen = Shelf(self._database, "serial", int)
        # None means: something happened to the link or the device, and no answer may come.
        self._pending: dict[str, tuple[str, asyncio.Future[Answer | Stale | None]]] = {}
        self._answering: Counter[str] = Counter()
        self.reachable = Signal()  # by device: it has a new connection, or we do

    def offline(self, device: str) -> PeerhailError:
        member = self._membership.trusted(device)
        if not member:
            return PeerhailError("not_found", "That device is no longer in the account.")
        if not self._link.session:
            cause = f"this device's own link is down. {self._link.error or ''}".strip()
        elif self._link.is_online(device):
            cause = "it did not answer. Try again."
        else:
            cause = f"it is {self._link.last_seen(device).presence}. A message would wait for it."
        return PeerhailError("device_offline", f"Cannot reach {member.name}: {cause}")

    async def ask(
        self, device: str, question: Question, asker: str | None, patience_s: float = ANSWER_S
    ) -> Answer:
        """Asks once more if a connection at either end was replaced while the question was out."""
        for _ in range(3):
            if not (self._link.is_online(device) and self._membership.trusted(device)):
                break
            id = new_id()
            waiter = asyncio.get_running_loop().create_future()
            self._pending[id] = device, waiter
            try:
                self._send(device, id, question, asker)
                async with asyncio.timeout(patience_s):
                    answer = await waiter
            except TimeoutError:
                break
            finally:
                del self._pending[id]
            if isinstance(answer, Answer):
                if answer.why:
                    raise answer.why.error()
                return answer
        raise self.offline(device)

    def tell(self, device: str, question: Question) -> None:
        self._send(device, new_id(), question, None)

    def _send(self, device: str, id: str, question: Question, asker: str | None) -> None:
        self._serial = max(self._serial + 1, int(self._clock() * 1e6))
        self._envelopes.send(device, Lane.LIVE, [Ask(id, self._serial, asker, question)], self._bounced)

    def _resolve(self, id: str, answer: Answer | Stale | None, device: str | None = None) -> None:
        if (pending := self._pending.get(id)) and device in (None, pending[0]) and not pending[1].done():
            pending[1].set_result(answer)

    def _bounced(self, asks: list[Ask], problem: Problem | None) -> None:
        self._resolve(asks[0].id, None)

    def answered(self, device: str, answer: Answer) -> None:
        self._resolve(answer.id, answer, device)

    def stale(self, device: str, stale: Stale) -> None:
        if stale.serial > self._serial:
            self._serial = stale.serial
            self.reachable.fire(device)
        self._resolve(stale.id, stale, device)

    def all_disturbed(self, _: str) -> None:
        for member in self._membership.peers():
            self.disturbed(member.id)

    def disturbed(self, device: str) -> None:
        for id in self._pending:
            self._resolve(id, None, device)
        if self._link.is_online(device):
            self.reachable.fire(device)

    def asked(self, answerer: Answerer, device: str, ask: Ask) -> None:
        seen = self._serials_seen.get(device, 0)
        if ask.serial <= seen:
            self._envelopes.send(device, Lane.LIVE, [Stale(ask.id, seen)])
            return
        self._serials_seen[device] = ask.serial
        self._background.spawn(self._answer(answerer, device, ask))

    async def _answer(self, answerer: Answerer, device: str, ask: Ask) -> None:
        self._answering[device] += 1
        try:
            if self._answering[device] > _MAX_ANSWERING:
                raise PeerhailError(
                    "rate_limited", f"That device already works on {_MAX_ANSWERING} calls from this one."
                )
            if answer := await answerer(device, ask):
                self._envelopes.send(device, Lane.LIVE, [answer])
        except PeerhailError as error:
            self._envelopes.send(device, Lane.LIVE, [Answer(ask.id, why=Why.of(error))])
        except Exception:
            log.exception("a remote call failed")
            why = Why("internal", "The other device failed to answer; its agent.log has the details.")
            self._envelopes.send(device, Lane.LIVE, [Answer(ask.id, why=why)])
        finally:
            self._answering[device] -= 1
