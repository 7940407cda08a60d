"""Puts together what was asked and said in one turn, the same way for every harness."""

from collections.abc import Iterable

from msgspec import Struct

from device_agent.harnesses.kit import tag
from device_agent.masking import mask
from device_agent.model import Ending, Turn

INTERRUPTED = "it was interrupted"
UNFINISHED = "it stopped before the chat had finished"
CLOSED = "the chat closed"
UNSEEN = "its end was not seen"

ATTACHMENT = "(The person attached a file.)"  # stands for a prompt with no words

_BREAK = "\n\n"
_ERROR_LENGTH = 200
_TITLE_LENGTH = 60
_TITLE_SOURCE = 2000


class Prompt(Struct, frozen=True):
    text: str


def told(parts: Iterable[Prompt | str], cut: str | None, at: float | None) -> tuple[Turn, Ending]:
    """`parts` are in order. A plain text is the chat's own."""
    prompts: list[str] = []
    said: list[str] = []
    joined: dict[str, int] = {}
    for part in parts:
        if isinstance(part, Prompt):
            prompts.append(part.text)
            if said:
                joined |= dict.fromkeys(tag.messages_in(part.text), len(_BREAK.join(said)))
        elif part.strip():
            said.append(part)
    return Turn(_BREAK.join(prompts), _BREAK.join(said) or None), Ending(cut, at, joined)


def failed(error: str) -> str:
    """As the cause of a cut."""
    return f"the model failed: {title_from(error, _ERROR_LENGTH).rstrip('.')}"


def title_from(text: str, length: int = _TITLE_LENGTH) -> str:
    """Its first words. Masked first, so that the cut leaves no half of a secret that is no longer known."""
    words = " ".join(mask(text[:_TITLE_SOURCE]).split())
    whole_words = words[: length + 1].rpartition(" ")[0]
    return whole_words if len(words) > length and len(whole_words) > length // 2 else words[:length].rstrip()
