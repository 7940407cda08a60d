"""The tag that a message has around it in a chat. Hooks look for it too, so this imports nothing."""

TAG = "peerhail-message"
OPENING = f'<{TAG} id="'  # quoted text cannot hold it
CLOSING = f"</{TAG}>"


def opening_of(message: str) -> str:
    return f'{OPENING}{message}"'
