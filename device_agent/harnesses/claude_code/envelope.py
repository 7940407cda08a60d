"""How our text is marked inside Claude Code. Shared with the hook, so it imports little."""

from device_agent.harnesses.kit import tag

SENDER = "peerhail"

_PEER = "<cross-session-message"
_OPENING = f'{_PEER} from="{SENDER}"'


def sealed(text: str) -> str:
    """In the form that Claude Code shows as a message from another chat, and takes no commands from."""
    return f'{_OPENING} from-name="{SENDER}">\n{text}\n</cross-session-message>'


def claims_to_be_ours(prompt: str) -> bool:
    """Also true of another chat's message that imitates our label."""
    return prompt.startswith(_OPENING) or (prompt.startswith(_PEER) and f"\n{tag.OPENING}" in prompt)


def is_first_message(prompt: str) -> bool:
    return prompt.startswith(tag.OPENING)
