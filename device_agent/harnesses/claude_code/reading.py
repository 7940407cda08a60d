"""Reads a running chat. Its transcript is a moment behind the end of a turn, just when it is wanted."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from device_agent.concurrency import within
from device_agent.harnesses.claude_code import transcripts
from device_agent.harnesses.claude_code.delivery import SETTLE_S
from device_agent.harnesses.claude_code.session import ClaudeSession
from device_agent.harnesses.kit import speech, watching
from device_agent.model import Ending, Transcript, Turn

# With no last words to look for, nothing says whether more will come. Rows are written every 100 ms.
_FLUSH_S = 1.0
_LAST_WORDS = 20
_LACKING = "Claude Code's transcript lacks some of it"


def _read(path: Path, turns: int) -> Transcript:
    with suppress(FileNotFoundError):  # there is none before the first prompt
        return transcripts.read(path, turns)
    return Transcript([])


def _has(transcript: Transcript, last_words: str) -> bool:
    return any(last_words in (turn.reply or "") for turn in transcript.turns[-2:])


def _is_written(transcript: Transcript, last_words: str, *, in_turn: bool) -> bool:
    if in_turn:  # the next one, by now
        return _has(transcript, last_words)
    if not transcript.turns or transcript.endings[-1].cut == speech.UNFINISHED:
        return False
    return last_words in (transcript.turns[-1].reply or "")


async def of_session(session: ClaudeSession, path: Path, turns: int) -> Transcript:
    awaited = session.unwritten
    if awaited is None:
        transcript = await asyncio.to_thread(_read, path, turns)
    else:
        transcript = await _when_written(session, path, max(turns, 2), awaited)
    if session.in_turn and transcript.endings and transcript.endings[-1].cut == speech.UNFINISHED:
        transcript.endings[-1] = replace(transcript.endings[-1], cut=None)
    return transcript


async def _when_written(session: ClaudeSession, path: Path, turns: int, awaited: str) -> Transcript:
    last_words, grown = awaited.strip()[-_LAST_WORDS:], asyncio.Event()
    deadline = time.monotonic() + (SETTLE_S if awaited else _FLUSH_S)
    unwatch = watching.follow(path, grown.set)
    try:
        while True:
            grown.clear()
            transcript = await asyncio.to_thread(_read, path, turns)
            if _is_written(transcript, last_words, in_turn=session.in_turn):
                break
            if not await within(deadline - time.monotonic(), grown.wait()):
                if awaited and not _has(transcript, last_words):
                    return _patched(transcript, awaited)
                break
    finally:
        unwatch()
    if session.unwritten is awaited:
        session.unwritten = None
    return transcript


def _patched(transcript: Transcript, last_words: str) -> Transcript:
    """What the hook told of the turn, which does not pass for all of it."""
    last = transcript.turns[-1] if transcript.turns else Turn("")
    reply = "\n\n".join(filter(None, (last.reply, last_words)))
    ending = replace(transcript.endings[-1] if transcript.endings else Ending(), cut=_LACKING)
    return Transcript(
        [*transcript.turns[:-1], Turn(last.prompt, reply)],
        transcript.files,
        [*transcript.endings[:-1], ending],
    )
