"""Hands parcels to threads, and learns what became of them.

Codex accepts input for a busy thread at once, but keeps it in memory until the turn's next step, and drops
it if the turn is interrupted. So only the prompt's own item shows that a message is in the chat.
"""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Host, Parcel
from device_agent.harnesses.codex import history
from device_agent.harnesses.codex.live import Live
from device_agent.harnesses.codex.server import Refusal, Server
from device_agent.harnesses.codex.wire import CLIENT_ID_PREFIX, Begun, Item, text_input
from device_agent.harnesses.kit import tag

# Input that was accepted starts a turn at once. A thread that stays idle for this long has dropped it.
_QUIET_S = 10


class Mail:
    def __init__(self, host: Host) -> None:
        self._host = host
        # By chat, the messages that the daemon may hold in memory. They outlive us there.
        self._handed = host.shelf("codex handed", list[str])
        self._sent = WeakKeyDictionary[Live, Parcel]()  # until its thread has taken it

    def may_be_pending(self, chat: str, message: str) -> bool:
        return message in self._handed.get(chat, ())

    def heard(self, live: Live, prompt: Item) -> None:
        if (parcel := self._sent.get(live)) and prompt.client_id == CLIENT_ID_PREFIX + parcel.id:
            del self._sent[live]
            self._handed.pop(live.id, None)
            parcel.taken()

    async def deliver(self, live: Live, parcel: Parcel) -> None:
        async with live.handing:
            await self._hand_over(live, parcel)

    async def _hand_over(self, live: Live, parcel: Parcel) -> None:
        self._handed[live.id] = messages = [letter.id for letter in parcel.letters]
        await self._host.durable()
        sent = False
        try:
            async with live.attached():
                if not parcel.admit(live.widest_access):
                    self._handed.pop(live.id, None)
                    return
                self._sent[live] = parcel
                sent = True
                try:
                    begun = await live.server.call(
                        "turn/start",
                        Begun,
                        threadId=live.id,
                        input=text_input(parcel.text),
                        clientUserMessageId=CLIENT_ID_PREFIX + parcel.id,
                    )
                except Refusal:  # as during a review or a compaction
                    sent = False
                    raise
                await _quiet(live, lambda: live not in self._sent or begun.turn.id in live.interrupted)
                if live not in self._sent:
                    return
                if live.gone or await history.holds(live.server, live.id, tag.opening_of(messages[0])):
                    parcel.lost()  # `shows` has the last word
                    return
        except PeerhailError:
            if sent:
                parcel.lost()
                return
        self._handed.pop(live.id, None)
        parcel.returned()

    async def shows(self, server: Server, chat: str, live: Live | None, message: str) -> bool:
        """Waits while a running turn may yet take the message."""
        if live:
            # The agent gives up on a parcel when its chat closes, which may be just as a turn starts with it.
            async with live.handing:
                pass
        while True:
            steps = live.steps if live else 0
            pending = live and live.running and self.may_be_pending(chat, message)
            if await history.holds(server, chat, tag.opening_of(message)):
                return True
            if not (live and pending) or live.gone:
                return False
            await _moved_on(live, steps)


async def _moved_on(live: Live, steps: int) -> None:
    await live.until(lambda: live.steps != steps)


async def _quiet(live: Live, settled: Callable[[], bool]) -> None:
    """Until `settled`, or until the thread has stopped working for good."""
    while not (settled() or live.gone):
        await live.until(lambda: settled() or not live.running)
        if not await live.until(lambda: settled() or live.running, _QUIET_S):
            return
