"""Requests for which a call waits. Each is bound to its text and target, and is good once."""

import asyncio
import logging

from device_agent.chats.registry import Registry
from device_agent.concurrency import Signal
from device_agent.errors import PeerhailError
from device_agent.model import Clock, Level, Value, moment, new_id
from device_agent.rules import limits
from device_agent.rules.caller import Approval, Caller, Prompt

log = logging.getLogger(__name__)

PERMISSION = "permission"  # the action of a request that a chat's own harness makes


class Denial(PeerhailError):
    """The person's own no, as against a request that lapsed."""


class Terms(Value, frozen=True):
    """What the person picks when approving a friend's task."""

    folder: str | None = None
    access: Level = Level.READ_ONLY
    harness: str | None = None


class Approvals:
    def __init__(self, clock: Clock, registry: Registry) -> None:
        self._clock = clock
        self._registry = registry
        self._asked: dict[str, tuple[Approval, asyncio.Future[bool]]] = {}
        self.changed = Signal()
        self.arrived = Signal()  # by a few words on what waits, for a notification

    def pending(self) -> list[Approval]:
        return [approval for approval, answer in self._asked.values() if not answer.done()]

    def asked_by(self, chat: str) -> list[str]:
        """The actions of the chat's requests that a call waits on."""
        return [approval.action for approval, _ in self._asked.values() if approval.chat_id == chat]

    def announce(self, what: str) -> None:
        self.changed.fire()
        self.arrived.fire(what)

    async def require(self, caller: Caller, action: str, target: str, text: str, details: str = "") -> None:
        """Returns once the person has approved, if the chat may still act. The person needs no approval."""
        if caller.chat:
            await self._request(caller.chat, caller.prompt, action, target, text, details)
            self._registry.check_may_act(caller.chat)

    async def permits(self, chat: str, text: str) -> bool | None:
        """A harness's own permission request, which needs none of our tools. None: nobody answered."""
        try:
            await self._request(chat, None, PERMISSION, "its own harness", text, "")
        except Denial:
            return False
        except PeerhailError:
            return None
        return True

    async def _request(
        self, asker: str, prompt: Prompt | None, action: str, target: str, text: str, details: str
    ) -> None:
        chat = self._registry.require(asker)
        if len(self.asked_by(chat.id)) >= limits.OPEN_APPROVALS:
            raise PeerhailError(
                "rate_limited",
                f"{limits.OPEN_APPROVALS} of this chat's requests already wait for the person.",
            )
        now = self._clock()
        approval = Approval(
            id=new_id(8),
            action=action,
            chat=chat.title,
            chat_id=chat.id,
            target=target,
            text=text,
            details=details,
            asked_at=moment(now),
            expires_at=moment(now + limits.APPROVAL_S),
        )
        if not await self._ask(approval, prompt if chat.live.prompts_person else None):
            raise Denial(
                "not_approved",
                "The person said no, and nothing was done. Do not ask again unless they tell you to.",
            )

    async def _ask(self, approval: Approval, prompt: Prompt | None) -> bool:
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._asked[approval.id] = approval, answer
        self.announce(f"A chat asks for approval: {approval.action}")
        prompting = prompt and asyncio.create_task(self._prompt(approval, prompt))
        try:
            async with asyncio.timeout(limits.APPROVAL_S):
                return await answer
        except TimeoutError:
            minutes = limits.APPROVAL_S // 60
            raise PeerhailError(
                "not_approved", f"The request lapsed after {minutes} minutes, and nothing was done."
            ) from None
        finally:
            del self._asked[approval.id]
            if prompting:
                prompting.cancel()
            self.changed.fire()

    async def _prompt(self, approval: Approval, prompt: Prompt) -> None:
        try:
            if (yes := await prompt(approval)) is not None:
                self.settle(approval.id, yes)
        except Exception:
            log.exception("a chat's own prompt failed; the request can still be answered elsewhere")

    def settle(self, id: str, yes: bool) -> bool:
        if (asked := self._asked.get(id)) and not asked[1].done():
            asked[1].set_result(yes)
            return True
        return False
