"""Adds peerhail to Claude Code as one plugin folder, checks it, and takes it out."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Check, Connected, Harness, Host, Integration
from device_agent.harnesses.claude_code import NAME, TRACES, plugin
from device_agent.harnesses.claude_code.adapter import ClaudeCode
from device_agent.harnesses.claude_code.installation import Installation, Trace, folder_of, is_automation
from device_agent.harnesses.kit import jsonl, processes
from device_agent.home import Home

TESTED_VERSION = "2.1.358"

_RECEIPT = "peerhail.json"
_AGAIN = f"peerhail connect {NAME}"
_NOTES = [
    "Chats that are open now can be listed and read. To message or stop one, restart it: "
    "`claude --continue`.",
    "Claude Code lets peerhail's messages into a chat that bypasses permissions without asking you. "
    "What guards such a chat is peerhail's access ceiling and your approval of each message.",
    "Claude Code's own messages between its chats (SendMessage) stay outside peerhail's rules.",
]


class _Receipt(Struct):
    """Marks the folder as ours."""

    home: str
    made: list[str]  # the folders above it that did not exist, innermost first


def _plugin_folder(folder: str) -> Path:
    return Path(folder, "skills", plugin.NAME)


def _outdated(folder: Path, contents: dict[str, str]) -> dict[Path, bytes]:
    wanted = {folder / name: text.encode() for name, text in contents.items()}
    return {path: data for path, data in wanted.items() if not path.is_file() or path.read_bytes() != data}


class ClaudeIntegration(Integration):
    def found(self, environ: Mapping[str, str]) -> bool:
        return processes.find(NAME, environ) is not None

    def place(self, environ: Mapping[str, str]) -> str:
        return os.path.realpath(folder_of(environ))

    def place_of(self, settings: Mapping[str, str]) -> str:
        return os.path.realpath(settings["folder"])

    async def connect(self, home: Home, environ: Mapping[str, str], *, dry_run: bool) -> Connected:
        if not (program := processes.find(NAME, environ)):
            raise PeerhailError(
                "not_found", f"`claude` is not on PATH. Install Claude Code, then run `{_AGAIN}`."
            )
        variable = environ.get("CLAUDE_CONFIG_DIR")
        config = folder_of(environ)
        if not os.path.isabs(config):
            raise PeerhailError("usage", f"CLAUDE_CONFIG_DIR is {config!r}. Make it an absolute path.")
        # Its login is tied to whether the variable is set, so chats that we start get it only if it was.
        settings = {"program": program, "folder": config} | ({"variable": variable} if variable else {})
        folder = _plugin_folder(config)
        try:
            earlier = jsonl.document(folder / _RECEIPT, _Receipt)
            if not earlier and folder.exists() and any(folder.iterdir()):
                raise PeerhailError(
                    "in_use", f"{folder} is not peerhail's. Move it away, then run `{_AGAIN}`."
                )
            made = earlier.made if earlier else [str(one) for one in folder.parents if not one.exists()]
            receipt = msgspec.json.encode(_Receipt(home.path, made)).decode()
            writes = _outdated(folder, {_RECEIPT: receipt, **plugin.contents(home)})
            changes = [f"{'Update' if path.exists() else 'Create'} {path}" for path in writes]
            if not dry_run:
                for path, data in writes.items():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
        except OSError as error:
            raise PeerhailError(
                "harness_failed", f"Cannot write {error.filename}: {error.strerror}."
            ) from None
        notes = list(_NOTES)
        if earlier and earlier.home != home.path:
            notes.append(f"This replaces its connection to the agent at {earlier.home}.")
        return Connected(changes, notes, settings)

    async def disconnect(self, home: Home, settings: Mapping[str, str]) -> list[str]:
        shutil.rmtree(home.file(TRACES), ignore_errors=True)
        folder = _plugin_folder(settings["folder"])
        if not (receipt := jsonl.document(folder / _RECEIPT, _Receipt)) or receipt.home != home.path:
            return []
        try:
            shutil.rmtree(folder)
        except OSError as error:
            raise PeerhailError("harness_failed", f"Cannot remove {folder}: {error.strerror}.") from None
        # Claude Code makes a data folder for each plugin that it loads.
        data = os.path.join(settings["folder"], "plugins", "data", f"{plugin.NAME}-skills-dir")
        for empty in (data, *receipt.made):
            with suppress(OSError):
                os.rmdir(empty)
        return [f"Remove {folder}"]

    async def check(self, home: Home, settings: Mapping[str, str]) -> list[Check]:
        installation = Installation(settings)
        folder = _plugin_folder(settings["folder"])
        checks = [
            await _check_version(installation),
            Check(NAME, False, f"The plugin in {folder} is missing or out of date.", _AGAIN)
            if _outdated(folder, plugin.contents(home))
            else Check(NAME, True, f"The plugin is in {folder}."),
        ]
        if installation.values("disableAllHooks")[:1] == [True]:
            finding = "Hooks are switched off, so its chats can only be listed and read."
            checks.append(Check(NAME, False, finding, "Remove disableAllHooks from Claude Code's settings."))
        if (inbound := [*installation.values("crossSessionInbound"), None][0]) in ("hold", "refuse"):
            finding = f"Claude Code is set to {inbound} messages from other chats, and so ours too."
            checks.append(Check(NAME, False, finding, "Remove crossSessionInbound from its settings."))
        return checks + _check_running(home, installation)

    def adapter(self, host: Host, settings: Mapping[str, str]) -> Harness:
        return ClaudeCode(host, settings)


async def _check_version(installation: Installation) -> Check:
    try:
        version = (await installation.run("--version")).partition(" ")[0].strip()
    except PeerhailError as error:
        return Check(NAME, False, error.message, _AGAIN)
    install = f"claude install {TESTED_VERSION}"
    return processes.version_check(NAME, "Claude Code", version, TESTED_VERSION, install)


def _check_running(home: Home, installation: Installation) -> list[Check]:
    checks = []
    for entry in installation.entries().values():
        if not entry or entry.spare or is_automation(entry.entrypoint) or not installation.runs(entry):
            continue
        chat = f"The chat in process {entry.pid}"
        if not (trace := jsonl.document(Path(home.file(TRACES, f"{entry.pid}.hook")), Trace)):
            finding = f"{chat} has not run the plugin's hooks, so it cannot be messaged."
            checks.append(Check(NAME, False, finding, "Restart it with `claude --continue`."))
        elif not trace.hooks_can_run:
            finding = f"{chat} was opened under an earlier installation of peerhail, whose hooks may be gone."
            checks.append(Check(NAME, False, finding, "Restart it with `claude --continue`."))
        elif not os.path.exists(home.file(TRACES, f"{entry.session_id}.mod")):
            finding = f"{chat} has not loaded the plugin's mod, so peerhail cannot stop it."
            checks.append(Check(NAME, False, finding, "Update Claude Code, or ask its admin to allow mods."))
    return checks
