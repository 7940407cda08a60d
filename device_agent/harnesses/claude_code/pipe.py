"""A chat's MCP pipe, which also posts its mail: Claude Code takes a message only from the chat's own child
without asking the person."""

import _socket
import _thread
import json
import os
import sys

from device_agent.harnesses.claude_code import NAME
from device_agent.harnesses.kit import hooks
from device_agent.home import Home
from device_agent.mcp import pipe

_POST_S = 10.0


def _post_mail(home: Home, inbox: str, token: str) -> None:
    for text in hooks.orders(home, NAME, {"hook_event_name": "AwaitMail"}):
        lines = (
            {"type": "auth", "token": token},
            {"type": "user", "message": {"role": "user", "content": text}},
        )
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            connection.settimeout(_POST_S)
            connection.connect(inbox)
            connection.sendall("".join(f"{json.dumps(line)}\n" for line in lines).encode())
        except OSError as error:
            # The agent sees that the chat never took it, and tries again.
            print(f"peerhail could not post to {inbox}: {error}", file=sys.stderr)
        finally:
            connection.close()


def main() -> None:
    home = Home(sys.argv[-1])
    inbox, token = (os.environ.get(f"CLAUDE_CODE_MESSAGING_{name}") for name in ("SOCKET", "TOKEN"))
    if inbox and token:
        _thread.start_new_thread(_post_mail, (home, inbox, token))
    pipe.run(home)


if __name__ == "__main__":
    main()
