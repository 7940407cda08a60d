"""A process as a chat: it takes its mail, confirms it, and may reply."""

import os
import select
lazy from collections.abc import Callable, Iterator
lazy from typing import Any, Self

from device_agent.client.pool import is_outage, tries
from device_agent.errors import PeerhailError
from device_agent.rpc import CALL_S, Connection
from device_agent.text import legible
lazy from device_agent import results
lazy from device_agent.home import Home


class Listener:
    """Made by `Client.listen`, for one thread at a time. Iterate over it for its messages.

    When the agent restarts, it comes back as the same run of the same chat and says what it was last given,
    so that no message is lost or doubled. It waits for that for as long as it takes, and never starts the
    agent itself: the person may have stopped it.
    """

    def __init__(
        self,
        home: Home,
        name: str,
        answers: bool,
        access: results.Level | None,
        skips_prompts: bool,
        on_outage: Callable[[bool], object] | None,
    ) -> None:
        self._home = home
        self._answers = answers
        self._on_outage = on_outage or bool
        self._arrival = {
            "name": name,
            "access": access,
            "skips_prompts": skips_prompts,
            "folder": legible(os.getcwd()),
            "answers": answers,
            "instance": os.urandom(16).hex(),
        }
        self._last_taken: dict[str, str] = {}  # texts, by id
        self._in_turn = False
        self._closed = False
        self._attach()

    def _attach(self) -> None:
        connection = Connection(self._home)
        known = {
            "last_taken": [*self._last_taken],
            "last_texts": [*self._last_taken.values()],
            "in_turn": self._in_turn,
        }
        try:
            self.chat: results.Chat = connection.call("listen", self._arrival | known)["chat"]
        except BaseException:
            connection.close()
            raise
        self._connection = connection

    def _reattach(self) -> None:
        self._connection.close()
        self._on_outage(True)
        for _ in tries(float("inf")):
            try:
                self._attach()
                break
            except PeerhailError as error:
                if not is_outage(error):
                    raise
        self._on_outage(False)

    def _do(self, action: str, patience_s: float | None = CALL_S, **details: object) -> Any:
        request = {"name": "script", "request": {"do": action, **details}}
        while not self._closed:
            try:
                return self._connection.call("harness", request, patience_s)
            except PeerhailError as error:
                if not is_outage(error):
                    raise
            self._reattach()
        raise PeerhailError("usage", "This listener is closed.")

    def take(self, count: int = 1, *, confirm: bool = False) -> list[results.Message]:
        """Waits for mail, and returns at most `count` messages. Follow it with `confirm` or `give_back`.

        With `confirm`, it first confirms what it returned last, which is quicker than a call of its own.
        """
        if confirm and self._answers:
            self.confirm()
        if self._in_turn:
            self.reply(None)
        messages: list[results.Message] = self._do("take", None, count=count, confirm=confirm)
        self._last_taken = {message["id"]: message["text"] for message in messages}
        return messages

    def confirm(self) -> None:
        """Says that what `take` returned has reached its reader. Only now is it `delivered`."""
        self._in_turn = self._answers
        self._do("taken")

    def give_back(self) -> None:
        """Says that nobody saw what `take` returned. It waits for the chat again."""
        self._last_taken = {}
        self._do("returned")

    def reply(self, text: str | None, *, cut: str | None = None) -> None:
        """Ends the turn. Whoever waits for the reply gets `text`. `cut` says why that is incomplete."""
        if not self._in_turn:
            raise PeerhailError(
                "usage", "No message waits for a reply. Listen with answers=True, and reply once to each."
            )
        self._do("reply", text=text, cut=cut)
        self._in_turn = False

    def wait_for(self, file: int) -> None:
        """Until `file` can be read. If the agent restarts meanwhile, the chat is back as soon as it is."""
        while True:
            # The agent says nothing unasked, so all that can be read from it now is its end.
            watch = select.poll()
            for one in (file, self._connection.socket.fileno()):
                watch.register(one, select.POLLIN)
            if file in dict(watch.poll()):
                return
            self._reattach()

    def __iter__(self) -> Iterator[results.Message]:
        while True:
            (message,) = self.take()
            self.confirm()
            yield message

    def close(self) -> None:
        """The chat shows as `closed`, and its mail waits for the next listener of that name."""
        self._closed = True
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
