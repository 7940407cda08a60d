"""The reply to a message: all that its chat said after taking it, to the end of that turn."""

from collections.abc import Sequence
from contextlib import suppress

from device_agent.chats.registry import LocalChat, Registry
from device_agent.concurrency import Background
from device_agent.errors import PeerhailError
from device_agent.harnesses.kit import speech, tag
from device_agent.messages.inbox import Inbox, Received
from device_agent.model import Ending, Status, Transcript
from device_agent.parts import Part

# The turn is nearly always the last, and reading more costs more.
_TURNS_SEARCHED = (1, 20)
_MISSING = "its harness's transcript does not show it"


def is_away(chat: LocalChat) -> bool:
    """Closed, or not yet back in touch: what it cannot say now, it may be able to say later."""
    return chat.live.is_closed or (chat.live.status is Status.UNKNOWN and not chat.live.room)


class Replies(Part):
    _inbox: Inbox
    _registry: Registry
    _background: Background

    def given(self, chat: str, reply: str | None, ending: Ending) -> None:
        if not ending.joined:
            self._inbox.end_turn(chat, reply, ending.cut)
            return
        for item in self._inbox.in_turn(chat):
            self._inbox.end_turn(chat, ending.reply_to(item.mail.id, reply), ending.cut, only=item)

    def logged(self, id: str) -> None:
        """A turn has ended, and its harness's transcript has it."""
        if (items := self._inbox.in_turn(id)) and (chat := self._registry.get(id)):
            self._background.spawn(self._record_all(chat, items))

    async def _record_all(self, chat: LocalChat, items: Sequence[Received]) -> None:
        for item in await self._record(chat, items, running=False):
            self._inbox.end_turn(chat.id, None, _MISSING, only=item)

    async def recover(self, id: str) -> bool:
        """For turns that took mail and ended unseen. False while one may yet show how it ended.

        A script that is still at work may come back with its reply.
        """
        chat = self._registry.get(id)
        if not chat or not (items := self._inbox.in_turn(id)):
            return True
        idle = chat.live.status is Status.IDLE
        running = not (idle or is_away(chat))
        missing = await self._record(chat, items, running=running)
        is_over = idle or (chat.live.is_closed and chat.live.revision is None)
        for item in missing if is_over else ():
            self._inbox.end_turn(id, None, speech.UNSEEN, only=item)
        return running or is_over or not missing

    async def _record(self, chat: LocalChat, items: Sequence[Received], *, running: bool) -> list[Received]:
        """Returns the mail that is in no turn that has ended. With `running`, the last turn has not."""
        missing = {item.mail.id: item for item in items}
        for count in _TURNS_SEARCHED:
            transcript = Transcript([])
            with suppress(PeerhailError):
                transcript = await self._registry.harness(chat).read(chat.live, count)
            endings = transcript.endings or [Ending(speech.UNSEEN)] * len(transcript.turns)
            for turn, ending in list(zip(transcript.turns, endings, strict=True))[: -1 if running else None]:
                for message in tag.messages_in(turn.prompt):
                    if item := missing.pop(message, None):
                        self._inbox.end_turn(
                            chat.id, ending.reply_to(message, turn.reply), ending.cut, only=item
                        )
            if not missing:
                break
        return list(missing.values())
