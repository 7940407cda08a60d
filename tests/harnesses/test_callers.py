"""Who is calling, in the real harnesses."""

import json
import shutil

import pytest

from tests.harnesses.claude import Claude
from tests.harnesses.codex_chats import FULL_ACCESS, open_chat
from tests.rig import Echo, Mcp, Say, Shell, wait_until


def outcome(file):
    wait_until(lambda: file.exists() and file.read_text().endswith("\n"))
    return json.loads(file.read_text())


def test_what_a_claude_chat_leaves_running_is_not_the_person(model, desk):
    desk.connect("claude")
    sink, folder = desk.listen("sink", "--skip-prompts"), desk.machine.project
    (folder / "later").write_text(
        'until [ -e go ]; do sleep 0.05; done; out=$1; shift; peerhail "$@" --json > $out'
    )
    ways = {"amp": "sh later {} &", "nohup": "nohup sh later {} &", "setsid": "setsid -f sh later {}"}
    commands = [way.format(f"{name} send sink hello") for name, way in ways.items()]
    commands.append(ways["setsid"].format("listen listen wide --skip-prompts"))
    Claude(desk).run(model, *(Shell(f"({command}) >/dev/null 2>&1") for command in commands))
    (folder / "go").touch()
    assert [outcome(folder / name)["error"]["code"] for name in (*ways, "listen")] == ["person_only"] * 4
    assert not sink.texts


@pytest.mark.parametrize(
    ("harness", "command"), [("opencode", ["opencode", "run"]), ("gemini", ["gemini", "--yolo", "--prompt"])]
)
def test_a_chat_that_the_person_opened_in_an_acp_agent_is_not_the_person(model, desk, harness, command):
    desk.connect(harness)
    sink = desk.listen("sink")
    send = "peerhail send sink hello --json"
    bare = f"env -i PATH=$PATH PEERHAIL_HOME=$PEERHAIL_HOME {send}"
    script = model.script(
        Shell(f"{send} > marked"), Shell(f"{bare} > bare"), Shell("peerhail status --json > status")
    )
    desk.machine.run(*command, script)
    marked, bare, status = (outcome(desk.machine.project / name) for name in ("marked", "bare", "status"))
    assert marked["error"]["code"] == bare["error"]["code"] == "person_only"
    assert status["device"]["name"] == "desk" and not sink.texts


def test_two_installations_of_claude_code_work_side_by_side(model, desk):
    machine = desk.machine
    desk.connect("claude")
    first = Claude(desk)
    first.run(model, Say("Before the copy."))
    shutil.copytree(machine.home / ".claude", work := machine.home / ".claude-work", symlinks=True)
    machine.env["CLAUDE_CONFIG_DIR"] = str(work)
    desk.connect("claude")
    second = Claude(desk)
    desk.run("down"), desk.start()
    for chat, other in ((first, second), (second, first)):
        chat.wait("idle")
        assert other.id in chat.call(model, "list_chats")
        assert "person_only" in chat.run(model, Shell("peerhail approvals")).results[-1]
        assert desk.json("send", chat.id, model.script(Say(chat.id)), "--wait")["reply"] == chat.id
    started = desk.json("start", "Hello")["chat"]
    wait_until(lambda: list(work.glob(f"projects/*/{started['id']}.jsonl")))
    assert desk.json("status")["harnesses"] == ["claude"]
    desk.run("disconnect", "claude")
    assert not list(machine.home.glob(".claude*/skills/peerhail")) and not desk.chats()


def test_two_installations_of_codex_work_side_by_side(model, desk):
    machine = desk.machine
    shutil.copytree(machine.home / ".codex", work := machine.home / ".work", symlinks=True)
    desk.connect("codex")
    first = open_chat(desk)
    machine.env["CODEX_HOME"] = str(work)
    desk.connect("codex")
    second = open_chat(desk)
    for (terminal, chat), (_, other) in ((first, second), (second, first)):
        terminal.submit(script := model.script(Mcp("list_chats"), Echo()))
        listed = model.wait_done(script).results[-1]
        assert other["id"] in listed and chat["id"] not in listed
        assert desk.json("send", chat["id"], model.script(Say(chat["id"])), "--wait")["reply"] == chat["id"]


def test_of_one_harness_inside_another_the_nearest_calls(model, desk):
    """Claude Code is connected first, and would take the call for its own."""
    desk.connect("claude", "codex")
    inner = model.script(Shell("peerhail chats --json > inner"))
    (desk.machine.project / "prompt").write_text(inner)
    outer = Claude(desk)
    outer.run(model, Shell(f"codex exec {FULL_ACCESS} - < prompt"), Shell("peerhail chats --json > outer"))
    assert "inside Codex" in outcome(desk.machine.project / "inner")["error"]["message"]
    assert outer.id not in json.dumps(outcome(desk.machine.project / "outer")["chats"])
