"""Transcripts of the chats whose harness keeps none that peerhail can read."""

from collections.abc import Sequence

import msgspec

from device_agent.model import Transcript, Turn
from device_agent.store.database import Database

# Well past what one read returns.
_KEPT_TURNS = 200
_KEPT_ROWS = 100_000  # of all chats together


class Transcripts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, chat: str, prompt: str) -> None:
        self._database.write("INSERT INTO turns (chat, prompt) VALUES (?, ?)", chat, prompt)

    def end(self, chat: str, reply: str | None, files: Sequence[str] = ()) -> None:
        """Completes the chat's latest turn."""
        self._database.write(
            """UPDATE turns SET reply = ?, files = ?
               WHERE number = (SELECT max(number) FROM turns WHERE chat = ?)""",
            reply,
            msgspec.json.encode(files) if files else None,
            chat,
        )

    def read(self, chat: str, turns: int) -> Transcript:
        query = "SELECT prompt, reply, files FROM turns WHERE chat = ? ORDER BY number DESC LIMIT ?"
        rows = self._database.rows(query, chat, turns)[::-1]
        files = dict.fromkeys(
            file for *_, touched in rows if touched for file in msgspec.json.decode(touched)
        )
        return Transcript([Turn(prompt, reply) for prompt, reply, _ in rows], list(files))

    def forget(self, chat: str) -> None:
        self._database.write("DELETE FROM turns WHERE chat = ?", chat)

    def prune(self) -> None:
        self._database.write(
            """DELETE FROM turns WHERE number IN (
                SELECT number FROM (
                    SELECT number, row_number() OVER (PARTITION BY chat ORDER BY number DESC) AS age
                    FROM turns
                ) WHERE age > ?)""",
            _KEPT_TURNS,
        )
        self._database.write(
            """DELETE FROM turns
               WHERE number <= (SELECT number FROM turns ORDER BY number DESC LIMIT 1 OFFSET ?)""",
            _KEPT_ROWS,
        )
