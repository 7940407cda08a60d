"""Addresses: `CHAT` or `CHAT@DEVICE`, where CHAT is an id, a whole title or `branch:NAME`."""

import difflib
from collections.abc import Iterable, Sequence

from broker.protocol.names import fold
from device_agent.errors import PeerhailError
from device_agent.model import ChatView, Status
from device_agent.text import one_line

_BRANCH = "branch:"
_SHOWN = 8


def branch_of(name: str) -> str | None:
    return name[len(_BRANCH) :].strip() if name.lower().startswith(_BRANCH) else None


def matches(name: str, chat: ChatView) -> bool:
    branch = branch_of(name)
    return fold(name) in (chat.id.casefold(), fold(chat.title)) or (
        branch is not None and branch == chat.branch
    )


def choose(address: str, name: str, found: Sequence[ChatView]) -> ChatView:
    """The one chat that is meant. An id beats a title, a chat in use beats an archived one, and a running
    chat beats the closed ones that had its title or worked on its branch."""
    best = (
        [chat for chat in found if chat.id.casefold() == fold(name)]
        or [c for c in found if not c.archived]
        or found
    )
    best = [chat for chat in best if chat.status is not Status.CLOSED] or best
    if len(best) > 1:
        raise PeerhailError(
            "ambiguous",
            f"{address!r} matches {len(best)} chats. Use one of these addresses: {_describe(best)}.",
        )
    return best[0]


def not_found(address: str, name: str, others: Iterable[ChatView], note: str = "") -> PeerhailError:
    wanted = fold(name)
    scored = [(_likeness(wanted, chat), chat) for chat in others]
    near = [chat for score, chat in sorted(scored, key=lambda pair: -pair[0]) if score >= 0.6]
    hint = f"Near matches: {_describe(near)}." if near else "List the chats to see their addresses."
    return PeerhailError("not_found", f"No chat matches {address!r}. {note}{hint}")


def _likeness(wanted: str, chat: ChatView) -> float:
    title = fold(chat.title)
    if wanted and (wanted in title or chat.id.startswith(wanted)):
        return 1.0
    matcher = difflib.SequenceMatcher(None, wanted, title)
    return matcher.ratio() if matcher.real_quick_ratio() >= 0.6 and matcher.quick_ratio() >= 0.6 else 0.0


def _describe(chats: Sequence[ChatView]) -> str:
    shown = [
        f"{chat.address} ({one_line(chat.title)!r}, {chat.project or 'no project'}, {chat.status})"
        for chat in chats[:_SHOWN]
    ]
    return "; ".join(shown) + (f"; and {len(chats) - _SHOWN} more" if len(chats) > _SHOWN else "")
