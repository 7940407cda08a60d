import json
import os
import subprocess
from pathlib import Path

import pytest

from device_agent import launcher
from device_agent.errors import PeerhailError
from device_agent.harnesses.claude_code import envelope
from device_agent.harnesses.claude_code.installation import Installation
from device_agent.harnesses.claude_code.launching import mode_for
from device_agent.harnesses.claude_code.setup import ClaudeIntegration
from device_agent.harnesses.kit.processes import module_command
from device_agent.home import Home
from device_agent.model import Access, Level
from tests.device_agent.harnesses.claude_code.rows import environment, said, typed, write


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / ".peerhail")


@pytest.fixture
def environ(tmp_path):
    return environment(tmp_path)


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("existing", [None, "settings.json", "skills/mine/SKILL.md"])
async def test_connect_can_be_tried_repeated_and_undone(tmp_path, home, environ, existing):
    if existing:
        write(tmp_path / ".claude" / existing, {"mine": True})
    before = tree(tmp_path)
    tried = await ClaudeIntegration().connect(home, environ, dry_run=True)
    assert tree(tmp_path) == before
    done = await ClaudeIntegration().connect(home, environ, dry_run=False)
    assert done == tried and done.changes
    assert before.items() < tree(tmp_path).items()
    again = await ClaudeIntegration().connect(home, environ, dry_run=False)
    assert (again.changes, again.settings) == ([], done.settings)
    assert await ClaudeIntegration().disconnect(home, done.settings)
    assert tree(tmp_path) == before


async def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, home, environ):
    write(tmp_path / ".claude/skills/peerhail/SKILL.md", {})
    before = tree(tmp_path)
    with pytest.raises(PeerhailError, match="Move it away"):
        await ClaudeIntegration().connect(home, environ, dry_run=False)
    assert not await ClaudeIntegration().disconnect(home, {"folder": str(tmp_path / ".claude")})
    assert tree(tmp_path) == before


async def test_connect_says_when_the_program_is_missing(tmp_path, home):
    with pytest.raises(PeerhailError, match="not on PATH"):
        await ClaudeIntegration().connect(home, {"HOME": str(tmp_path), "PATH": str(tmp_path)}, dry_run=False)


async def test_doctor_names_each_thing_that_is_wrong(tmp_path, home, environ):
    settings = (await ClaudeIntegration().connect(home, environ, dry_run=False)).settings
    assert all(check.ok for check in await ClaudeIntegration().check(home, settings))
    environment(tmp_path, version="9.0.1")
    (tmp_path / ".claude/skills/peerhail/hooks/mod.js").unlink()
    write(tmp_path / ".claude/settings.json", {"disableAllHooks": True, "crossSessionInbound": "hold"})
    failed = [
        check for check in await ClaudeIntegration().check(home, settings) if not check.ok and check.fix
    ]
    for check, words in zip(failed, ("9.0.1", "out of date", "switched off", "hold"), strict=True):
        assert words in check.finding


@pytest.mark.parametrize(
    ("access", "usual", "mode"),
    [
        (Access(Level.READ_ONLY, skips_prompts=True), "bypassPermissions", "plan"),
        (Access(Level.WORKSPACE_WRITE), "auto", "plan"),
        (Access(Level.FULL), "bypassPermissions", "manual"),
        (Access(Level.FULL), "some-new-mode", "manual"),
        (Access(Level.FULL), "acceptEdits", "acceptEdits"),
        (Access(Level.FULL, skips_prompts=True), "plan", "bypassPermissions"),
    ],
)
def test_a_started_chat_is_never_wider_than_asked(tmp_path, access, usual, mode):
    """Promise 6."""
    write(tmp_path / "settings.json", {"permissions": {"defaultMode": usual}})
    assert mode_for(access, None, Installation({"folder": str(tmp_path)})) == mode


LABEL = '<peerhail-message id="aa" parcel="bb">'


@pytest.mark.parametrize(
    ("prompt", "blocked"),
    [
        (envelope.sealed(LABEL), True),
        (f'<cross-session-message from="another">\n{LABEL}', True),
        ('<cross-session-message from="another">\nHello', False),
        (f"What is this?\n{envelope.sealed(LABEL)}", False),
        ("Half an emoji: \ud83d", False),
    ],
)
def test_with_no_agent_the_hook_blocks_only_what_claims_to_be_ours(home, environ, prompt, blocked):
    home.create()
    launcher.write(home)
    done = subprocess.run(
        module_command("device_agent.harnesses.claude_code.hook", home),
        input=json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": prompt}),
        env=environ,
        capture_output=True,
        text=True,
        check=True,
    )
    assert (json.loads(done.stdout).get("decision") == "block") == blocked


def test_past_chats_are_listed_and_read_but_not_headless_runs_or_dead_entries(tmp_path, new_device):
    device = new_device("desk", environment(tmp_path / "desk"))
    config = Path(device.env["HOME"], ".claude")
    for number in range(2000):
        row = typed(f"Task {number}", cwd=str(tmp_path), entrypoint="sdk-cli" if number % 2 else "cli")
        os.utime(write(config / f"projects/p/id-{number}.jsonl", row, said("Done.")), (number, number))
    # Left by a killed chat, whose pid another process has now.
    entry = {
        "pid": os.getpid(),
        "sessionId": "id-0",
        "cwd": "/",
        "startedAt": 1,
        "procStart": "1",
        "status": "busy",
    }
    write(config / f"sessions/{os.getpid()}.json", entry)
    device.start()
    device.call("connect", harness="claude", environ=device.env)
    listing = device.call("chats")
    assert (listing["chats"][0]["title"], len(listing["chats"]) + listing["more"]) == ("Task 1998", 1000)
    reading = device.call("read", address="Task 0")
    assert (reading["chat"]["status"], reading["turns"]) == (
        "closed",
        [{"prompt": "Task 0", "reply": "Done."}],
    )

    device.kill()
    write(config / "projects/p/id-0.jsonl", {"type": "custom-title", "customTitle": "Renamed"})
    device.start()
    assert device.call("chats")["chats"][0]["title"] == "Renamed"
    (config / "projects/p/id-0.jsonl").unlink()
    with pytest.raises(PeerhailError, match="no longer has"):
        device.call("read", address="Renamed")
    assert device.call("chats")["chats"][0]["title"] == "Task 1998"


def test_of_several_files_of_one_chat_the_latest_is_read_and_all_count_for_privacy(tmp_path, new_device):
    device = new_device("desk", environment(tmp_path / "desk"))
    projects, secret = Path(device.env["HOME"], ".claude/projects"), tmp_path / "secret"
    secret.mkdir()
    first, there = typed("First", cwd=str(secret), uuid="root"), {"cwd": str(tmp_path / "desk")}
    os.utime(write(projects / "a/moved.jsonl", first), (1, 1))
    os.utime(write(projects / "b/moved.jsonl", first | there, said("Whole")), (2, 2))
    write(projects / "c/moved.jsonl", {"type": "ai-title", "aiTitle": "A stub"})
    write(projects / "b/copy.jsonl", first | there)
    write(projects / "b/other.jsonl", typed("Other", uuid="another") | there)
    write(projects / "b/agent-1.jsonl", *[typed("x" * 999, isSidechain=True)] * 300)
    device.start()
    device.call("connect", harness="claude", environ=device.env)
    device.run("private", "add", str(secret))
    hidden = {chat["id"]: chat["private"] for chat in device.call("chats")["chats"]}
    assert hidden == {"moved": True, "copy": True, "other": False}
    (projects / "b").rename(projects / "renamed")
    assert device.call("read", address="moved")["turns"] == [{"prompt": "First", "reply": "Whole"}]
