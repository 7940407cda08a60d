"""Adds peerhail's MCP server to Codex's settings, takes it out, and checks on both.

Codex itself does the editing, which keeps the person's comments and layout.
"""

import json
import os
import shutil
import tomllib
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Check, Connected, Harness, Host, Integration
from device_agent.harnesses.codex import history
from device_agent.harnesses.codex.adapter import Codex
from device_agent.harnesses.codex.installation import NAME, TESTED_VERSION, Installation
from device_agent.harnesses.codex.server import NoDaemon, Server, private, shared
from device_agent.harnesses.kit.processes import SERVER, pipe_command
from device_agent.home import Home

_KEY = f"mcp_servers.{SERVER}"
_CONNECT = f"peerhail connect {NAME}"


def _entry(home: Home) -> dict[str, Any]:
    command, *arguments = pipe_command(home)
    return {
        "command": command,
        "args": arguments,
        # An approval or a wait can take 15 minutes, and progress does not extend Codex's limit.
        "tool_timeout_sec": 1000,
        # Behind Codex's JavaScript tool a call is cut off after 30 s.
        "omit_tools_from": ["code_mode", "deferred"],
        # The agent asks the person itself. Codex's own question would be a second one.
        "default_tools_approval_mode": "approve",
    }


def _installed(codex: Installation) -> dict[str, Any]:
    try:
        settings = tomllib.loads(codex.config.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise PeerhailError(
            "bad_config", f"Cannot read {codex.config}: {error}. Mend it, then try again."
        ) from None
    entry: dict[str, Any] = settings.get("mcp_servers", {}).get(SERVER, {})
    return entry


def _is_current(installed: Mapping[str, Any], home: Home) -> bool:
    return all(installed.get(key) == value for key, value in _entry(home).items())


@asynccontextmanager
async def _server(codex: Installation) -> AsyncIterator[Server]:
    async with AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(shared(codex))
        except NoDaemon:
            server = await stack.enter_async_context(private(codex))
        yield server


def _is_writable(codex: Installation) -> bool:
    """Codex replaces the file, wherever a link leads, so it needs that folder too."""
    config = codex.config.resolve()
    return not config.exists() or (os.access(config, os.W_OK) and os.access(config.parent, os.W_OK))


def _by_hand(codex: Installation, home: Home) -> str:
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in _entry(home).items()]
    return "\n".join(
        (
            f"{codex.config} is read-only. Add these lines to its source, then run `{_CONNECT}` again:",
            "",
            f"[{_KEY}]",
            *lines,
        )
    )


async def _write(codex: Installation, entry: dict[str, Any] | None) -> None:
    """Through the daemon when there is one, so that open chats follow."""
    edit = {"keyPath": _KEY, "value": entry, "mergeStrategy": "upsert" if entry else "replace"}
    before = codex.config.read_bytes() if codex.config.exists() else b""
    async with _server(codex) as server:
        await server.do("config/batchWrite", edits=[edit], reloadUserConfig=True)
        _restore_form(codex.config.resolve(), before)
        with suppress(PeerhailError):
            await server.do("config/mcpServer/reload")


def _restore_form(config: Path, before: bytes) -> None:
    """Codex writes the whole file with bare line feeds, and without a byte order mark."""
    written = restored = config.read_bytes()
    if 2 * before.count(b"\r\n") > before.count(b"\n"):
        restored = restored.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    if before.startswith(BOM_UTF8):
        restored = BOM_UTF8 + restored.removeprefix(BOM_UTF8)
    if restored != written:
        draft = config.with_name(f".{config.name}.peerhail")
        shutil.copy2(config, draft)
        draft.write_bytes(restored)
        draft.replace(config)


class CodexIntegration(Integration):
    def found(self, environ: Mapping[str, str]) -> bool:
        return Installation.of_shell(environ).program is not None

    def place(self, environ: Mapping[str, str]) -> str:
        return str(Installation.of_shell(environ).home)

    def place_of(self, settings: Mapping[str, str]) -> str:
        return os.path.realpath(Installation.of_settings(settings).home)

    async def connect(self, home: Home, environ: Mapping[str, str], *, dry_run: bool) -> Connected:
        codex = Installation.of_shell(environ)
        codex.require_program()
        installed = _installed(codex)
        if _is_current(installed, home):
            return Connected([], settings=codex.as_settings())
        if not _is_writable(codex):
            raise PeerhailError("bad_config", _by_hand(codex, home))
        if not dry_run:
            codex.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            await _write(codex, _entry(home))
        change = f"{'Update' if installed else 'Add'} the MCP server [{_KEY}] in {codex.config}"
        return Connected([change], settings=codex.as_settings())

    async def disconnect(self, home: Home, settings: Mapping[str, str]) -> list[str]:
        codex = Installation.of_settings(settings)
        if home.path not in _installed(codex).get("args", ()):  # gone, or another device's by now
            return []
        if not codex.program:
            return [f"Codex is not installed any more, so delete [{_KEY}] from {codex.config} by hand"]
        if not _is_writable(codex):
            return [f"{codex.config} is read-only, so delete [{_KEY}] by hand where it is made from"]
        await _write(codex, None)
        if not codex.config.is_symlink() and not codex.config.read_bytes().strip():
            codex.config.unlink()
        return [f"Remove the MCP server [{_KEY}] from {codex.config}"]

    async def check(self, home: Home, settings: Mapping[str, str]) -> list[Check]:
        codex = Installation.of_settings(settings)
        if not codex.program:
            return [Check(NAME, False, "`codex` is not where it was.", f"Install Codex, then: {_CONNECT}")]
        checks = []
        for check in (_check_version(codex), _check_settings(codex, home), _check_server(codex)):
            try:
                checks.append(await check)
            except PeerhailError as error:
                checks.append(Check(NAME, False, error.message, "codex doctor"))
        return checks

    def adapter(self, host: Host, settings: Mapping[str, str]) -> Harness:
        return Codex(host, Installation.of_settings(settings))


async def _check_version(codex: Installation) -> Check:
    versions = {(await codex.run("--version")).rpartition(" ")[2]}
    # The daemon updates itself, apart from the command.
    with suppress(PeerhailError, ValueError, KeyError):
        versions.add(json.loads(await codex.run("app-server", "daemon", "version"))["appServerVersion"])
    if untested := sorted(filter(None, versions - {TESTED_VERSION})):
        return Check(
            NAME,
            False,
            f"Codex is at {' and '.join(untested)}, and peerhail was tested with {TESTED_VERSION}. "
            "The interface between them is experimental.",
            f"If its chats misbehave, update peerhail, or: npm install -g @openai/codex@{TESTED_VERSION}",
        )
    return Check(NAME, True, f"Codex is at {TESTED_VERSION}, the tested version.")


async def _check_settings(codex: Installation, home: Home) -> Check:
    installed = _installed(codex)
    if not _is_current(installed, home):
        return Check(NAME, False, f"[{_KEY}] in {codex.config} is missing or out of date.", _CONNECT)
    if installed.get("enabled") is False:
        return Check(
            NAME,
            False,
            "Chats have no peerhail tools.",
            f"Delete `enabled = false` under [{_KEY}] in {codex.config}",
        )
    return Check(NAME, True, f"Chats get peerhail's tools from {codex.config}.")


async def _check_server(codex: Installation) -> Check:
    try:
        async with shared(codex) as server:
            await anext(history.threads(server, archived=False))
    except NoDaemon:
        return Check(NAME, True, "Codex's daemon is not running. It is joined when `codex` starts it.")
    return Check(NAME, True, "Codex's daemon answers.")
