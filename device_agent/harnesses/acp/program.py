"""One running ACP program, and the SDK's connection to it. Its failures become `PeerhailError` here."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import msgspec
lazy from acp import RequestError, connection

from device_agent.errors import PeerhailError
from device_agent.harnesses.acp.agents import Agent
from device_agent.harnesses.kit import processes
from device_agent.text import clip, one_line

Spawned = tuple[asyncio.subprocess.Process, int]  # a keeper, and our end of its lifeline
Handlers = dict[str, Callable[[Any], Awaitable[object]]]

_ANSWER_S = 120.0  # a cold start, with the person's own MCP servers, can take a minute
_EXIT_S = 5.0
_LAST_WORDS = 400
_AUTH_REQUIRED = -32000


async def spawn(agent: Agent, folder: str, *, tools: bool) -> Spawned:
    command, environ = await agent.invocation(folder, tools=tools)
    # 40 MB and most of a second: not for an agent that runs no such chat, and not on the event loop.
    await asyncio.to_thread(import_module, "acp")
    theirs, ours = os.pipe()
    try:
        return await processes.spawn(
            [sys.executable, "-P", "-m", f"{__package__}.keeper", str(theirs), *command],
            environ | {"PWD": folder, "PEERHAIL_CHAT": "1"},
            folder,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=[theirs],
        ), ours
    except BaseException:
        os.close(ours)
        raise
    finally:
        os.close(theirs)


class Program:
    def __init__(self, name: str, spawned: Spawned, handlers: Handlers) -> None:
        async def handle(method: str, params: Any, is_notification: bool) -> object:
            if handler := handlers.get(method):
                try:
                    return await handler(params)
                except msgspec.ValidationError as error:
                    problem = RequestError.invalid_params({"details": str(error)})
            else:
                problem = RequestError.method_not_found(method)
            if is_notification:
                return None
            raise problem

        process, lifeline = spawned
        assert process.stdin and process.stdout
        self._name = name
        self._process = process
        self._lifeline: int | None = lifeline
        self._last_words = b""
        # The SDK's typed client leaves out what agents still send, such as Gemini CLI's models.
        self._connection = connection.Connection(handle, process.stdin, process.stdout)
        self.pid = process.pid
        self.ended = asyncio.create_task(self._follow())

    async def _follow(self) -> None:
        assert self._process.stderr and self._process.stdin
        while words := await self._process.stderr.read(1 << 16):
            self._last_words = (self._last_words + words)[-_LAST_WORDS:]
        await self._process.wait()
        self._let_go()
        with suppress(OSError, RuntimeError):
            await self._connection.close()
        self._process.stdin.close()

    async def call[T](
        self, method: str, answer: type[T], within_s: float = _ANSWER_S, /, **params: object
    ) -> T:
        try:
            async with asyncio.timeout(within_s):
                return msgspec.convert(await self._connection.send_request(method, params) or {}, answer)
        except TimeoutError:
            problem = f"did not answer {method} in {within_s:.0f} s"
        except msgspec.ValidationError as error:
            problem = f"gave an answer to {method} that is not ACP ({error})"
        except RequestError as error:
            detail = error.data.get("details") if isinstance(error.data, dict) else None
            problem = f"answered: {one_line(clip(str(detail or error), _LAST_WORDS)).rstrip('.')}"
            if error.code == _AUTH_REQUIRED:
                problem += ". Run it in a terminal and log in, then try again"
        except OSError, RuntimeError:  # uvloop raises the latter for a closed pipe
            await self.close()
            # In a turn its last words may be a command's output, and this error becomes the turn's reply.
            said = "" if method == "session/prompt" else self._last_words.decode(errors="replace")
            problem = "ended" + (f", saying: {one_line(said).rstrip('.')}" if said.strip() else "")
        raise PeerhailError("harness_failed", f"{self._name} {problem}.")

    async def notify(self, method: str, /, **params: object) -> None:
        with suppress(OSError, RuntimeError):
            async with asyncio.timeout(_EXIT_S):
                await self._connection.send_notification(method, params)

    def _let_go(self) -> None:
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None

    async def close(self) -> None:
        """Returns once the program and all that it started have ended."""
        self._let_go()
        await asyncio.wait([self.ended], timeout=_EXIT_S)
