"""The tag that a message has around it in a chat. Hooks look for it too, so this imports nothing."""

TAG = "peerhail-message"
OPENING = f'<{TAG} id="'  # quoted text cannot hold it
CLOSING = f"</{TAG}>"


def opening_of(message: str) -> str:
    return f'{OPENING}{message}"'


def messages_in(prompt: str) -> list[str]:
    """Their ids. An opening counts only at the start of a line, where quoted text cannot put it."""
    return [rest.partition('"')[0] for rest in f"\n{prompt}".split(f"\n{OPENING}")[1:]]
