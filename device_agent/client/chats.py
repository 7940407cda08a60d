"""The calls on chats that do some work on this side."""

# mypy: disable-error-code="no-any-return"

import os
import time
lazy from collections.abc import Callable
lazy from typing import Any, Unpack

from device_agent.client.pool import PATIENT_CALL_S, Pool, environ, is_outage, tries
from device_agent.errors import PeerhailError
from device_agent.patience import checked_timeout
from device_agent.text import legible
lazy from device_agent import results
lazy from device_agent.client.listener import Listener

# How long a wait outlasts an agent that is away: enough for an upgrade or a service's restart.
_RESTART_S = 120.0

FAILED = ("refused", "expired", "unconfirmed")


def check_timeout(timeout: float | None, *, wait: bool) -> None:
    if timeout is not None and not wait:
        raise PeerhailError(
            "usage",
            "A timeout limits the wait for a reply, so it needs --wait. "
            "To limit how long a message waits for its chat, send it with --ttl.",
        )
    checked_timeout(timeout)


class ChatCalls(Pool):
    def send(
        self,
        address: str,
        text: str,
        *,
        wait: bool = False,
        timeout: float | None = None,
        ttl: float | None = None,
    ) -> results.Report:
        """Reports the furthest state that the message reaches within 2 s, or with `wait` its reply.

        A message that was sent and then refused is a report in that state, not an exception.
        """
        check_timeout(timeout, wait=wait)  # before anything is sent
        report: results.Report = self._call("send", PATIENT_CALL_S, address=address, text=text, ttl=ttl)
        return self.reply_to(report, timeout=timeout) if wait else report

    def reply_to(self, sent: results.Report, *, timeout: float | None = None) -> results.Report:
        """The report again, with the `reply` of the turn that took the message, or with `timed_out`.

        It outlasts a restart of the agent, and can be asked again at any time.
        """
        if sent["state"] in FAILED:
            return {**sent, "timed_out": False}
        patience_s = checked_timeout(timeout)
        try:
            return self._outlast("await_reply", patience_s, id=sent["id"])
        except PeerhailError as error:
            resume = f" `peerhail messages {sent['id']} --wait` resumes it." * (error.code != "not_found")
            raise PeerhailError(
                error.code,
                f"The message was sent, but the wait for its reply failed. {error}{resume}",
                error.retry_after_s,
            ) from None

    def _outlast(self, method: str, patience_s: float, /, **params: object) -> Any:
        """A wait that is asked again, for the time that is left, when the agent is back from a restart."""
        deadline = time.monotonic() + patience_s
        while True:
            try:
                left = max(0, deadline - time.monotonic())
                return self._call(method, PATIENT_CALL_S, timeout=left, **params)
            except PeerhailError as error:
                if not (is_outage(error) and self._is_back(min(_RESTART_S, deadline - time.monotonic()))):
                    raise

    def _is_back(self, patience_s: float) -> bool:
        for _ in tries(patience_s):
            try:
                self._call("status")
            except PeerhailError:
                continue
            return True
        return False

    def wait(self, *addresses: str, all: bool = False, timeout: float | None = None) -> results.Waited:
        """Until any of the chats, or `all`, finish or need input. It outlasts a restart of the agent."""
        patience_s = checked_timeout(timeout)
        self._call("status")  # an agent that was not running to begin with is not waited for
        return self._outlast("wait", patience_s, addresses=addresses, all=all)

    def start(self, text: str, *, device: str | None = None, **plan: Unpack[results.Plan]) -> results.Chat:
        """Starts a chat on this device. The person's works in the current folder, unless given another."""
        return self._call(
            "start",
            PATIENT_CALL_S,
            plan={**_placed(plan), "text": text},
            device=device,
            cwd=legible(os.getcwd()),
            environ=environ(),
        )["chat"]

    def fork(self, address: str, text: str | None = None, **plan: Unpack[results.Plan]) -> results.Chat:
        """Starts a chat that carries the history of one on this device."""
        wanted = {**_placed(plan), **({"text": text} if text else {})}
        return self._call("fork", PATIENT_CALL_S, address=address, plan=wanted)["chat"]

    def listen(
        self,
        name: str,
        *,
        answers: bool = False,
        access: results.Level | None = None,
        skips_prompts: bool = False,
        on_outage: Callable[[bool], object] | None = None,
    ) -> Listener:
        """Makes this process the chat `name`, until the listener is closed.

        With `answers`, each message starts a turn that `Listener.reply` ends. `on_outage` is called with
        True when the agent goes away, and with False when it is back.
        """
        return Listener(self.home, name, answers, access, skips_prompts, on_outage)


def _placed(plan: results.Plan) -> results.Plan:
    """The agent works in another folder than its caller."""
    return {**plan, "folder": legible(os.path.realpath(folder))} if (folder := plan.get("folder")) else plan
