"""Real chats that are private stay so, whatever they or their folders do."""

import random
import struct
import zlib

import pytest

from tests.harnesses.claude import Claude
from tests.harnesses.codex_chats import open_chat
from tests.rig import Say, Shell, wait_until


def png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    pixels = b"".join(b"\0" + random.Random(row).randbytes(3 * side) for row in range(side))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(pixels)) + chunk(b"IEND", b"")


def is_shown(laptop, id):
    error = laptop.json("read", f"{id}@desk", check=False).get("error")
    assert not error or error["code"] == "not_found", error
    assert bool(laptop.chats(id=id)) == (not error)
    return not error


def restart(desk, laptop):
    desk.run("down"), desk.run("up")
    wait_until(lambda: desk.presence(laptop) == laptop.presence(desk) == "online")


def test_a_chat_that_began_with_a_picture_in_a_worktree_that_is_removed(model, paired):
    desk, laptop = paired
    machine, tree = desk.machine, desk.machine.home / "project-fix"
    machine.run("git", "worktree", "add", "-b", "fix", tree), machine.trust(tree)
    desk.connect("claude"), desk.run("private", "add", str(machine.project))
    (picture := machine.home / "shot.png").write_bytes(png(330))
    chat = Claude(desk, cwd=tree)
    chat.terminal._tmux("load-buffer", "-", ";", "paste-buffer", "-d", "-p", stdin=str(picture))
    chat.terminal.wait_for("[Image")
    chat.run(model, Say("For this desk only."))
    assert chat.leave()["project"] == "project" and not is_shown(laptop, chat.id)
    machine.run("git", "worktree", "remove", tree)
    restart(desk, laptop)
    assert not is_shown(laptop, chat.id)


def test_a_chat_that_steps_into_a_private_folder_and_back(model, paired):
    desk, laptop = paired
    (books := desk.machine.project / "books").mkdir()
    desk.connect("claude"), desk.run("private", "add", str(books))
    chat = Claude(desk)
    chat.run(model, Say("Public so far."))
    assert is_shown(laptop, chat.id)
    script = model.script(Shell("cd books"), Say("The salaries."), Shell("cd .."), Say("Done."))
    done = laptop.run("send", chat.address, script, "--wait", check=False)
    assert done.returncode == 3 and "salaries" not in done.stdout and not is_shown(laptop, chat.id)


@pytest.mark.parametrize("mark", ["folder", "chat"])
def test_a_fork_of_a_private_claude_chat(model, paired, mark):
    desk, laptop = paired
    desk.connect("claude")
    elsewhere = desk.machine.new_project("elsewhere")
    source = Claude(desk)
    source.run(model, Say("For this desk only."))
    source.leave()
    desk.run(*(("private", "add", ".") if mark == "folder" else ("update", source.id, "--private")))
    fork = Claude(desk, "--resume", source.id, "--fork-session", cwd=elsewhere)
    assert not is_shown(laptop, fork.id)
    fork.run(model, Say("Forked."))
    fork.leave()
    # One that is made while the agent is down is known only by its transcript.
    desk.run("down")
    unseen = "11111111-2222-4333-8444-555555555555"
    options = "--resume", fork.id, "--fork-session", "--session-id", unseen, "--strict-mcp-config"
    terminal = desk.machine.claude(*options, cwd=elsewhere)
    terminal.submit(model.script(Say("Forked again.")))
    terminal.wait_for("Forked again."), terminal.submit("/exit"), terminal.wait_ended()
    restart(desk, laptop)
    desk.wait_chat(id=unseen, status="closed")
    public = Claude(desk, cwd=elsewhere)
    assert [is_shown(laptop, id) for id in (fork.id, unseen, public.id)] == [False, False, True]


def test_clear_and_branch_in_claude_code(model, paired):
    desk, laptop = paired
    desk.connect("claude")
    chat = Claude(desk)
    opened = [chat.view]

    def move_on(command):
        chat.run(model, Say("Hello."))
        chat.terminal.submit(command)
        opened.append(desk.wait_chat(*opened, status="idle"))
        chat.id = opened[-1]["id"]
        return chat.id

    assert is_shown(laptop, move_on("/clear"))
    desk.run("update", opened[0]["id"], "--private")
    assert is_shown(laptop, chat.id)
    desk.run("update", chat.id, "--private")
    assert not is_shown(laptop, move_on("/branch"))
    assert not is_shown(laptop, move_on("/clear"))


def test_a_fork_of_a_private_codex_chat(model, paired):
    desk, laptop = paired
    desk.connect("codex")
    elsewhere = desk.machine.new_project("elsewhere")
    terminal, source = open_chat(desk)
    terminal.submit(model.script(Say("For this desk only.")))
    terminal.wait_for("For this desk only.")
    _, fork = open_chat(desk, "fork", source["id"], "--cd", str(elsewhere), cwd=elsewhere)
    _, public = open_chat(desk, cwd=elsewhere)
    assert is_shown(laptop, fork["id"])
    desk.run("private", "add", ".")
    assert [is_shown(laptop, chat["id"]) for chat in (source, fork, public)] == [False, False, True]
