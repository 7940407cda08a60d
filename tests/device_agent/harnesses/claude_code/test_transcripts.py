import os

import pytest
from hypothesis import given, strategies

from device_agent.harnesses.claude_code import transcripts
from device_agent.model import Transcript, Turn
from tests.device_agent.harnesses.claude_code.rows import call, joined, result, said, typed, write

LABELLED = '<peerhail-message id="abc123" parcel="def456">\n> hello\n</peerhail-message>'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chat.jsonl"


def test_a_read_gives_prompts_replies_and_files_and_nothing_else(path):
    write(
        path,
        typed("Fix it"),
        said({"type": "thinking", "thinking": "planted"}, id="1"),
        said("Looking.", call("a", "Write", file_path="/p/a.py", content="planted"), id="1"),
        result("a", "planted"),
        said(call("b", "Edit", file_path="/p/failed.py"), call("c", "Read", file_path="/p/read.py"), id="2"),
        result("b", "planted", is_error=True),
        result("c", "planted"),
        joined("And this"),
        {"type": "api-request-blob", "message": {"content": [{"type": "text", "text": "planted"}]}},
        {"type": "user", "message": {"content": "planted"}, "isCompactSummary": True},
        {"type": "user", "message": {"content": "planted"}, "isMeta": True},
        {"type": "user", "message": {"content": "planted"}, "origin": {"kind": "task-notification"}},
        typed("<bash-stdout>planted</bash-stdout>"),
        said("planted", id="3", isSidechain=True),
        said("Fixed.", id="4"),
        said("Twice.", id="4"),
        typed("<command-name>/review</command-name>\n<command-args>a.py</command-args>"),
    )
    turns = [Turn("Fix it\n\nAnd this", "Fixed.\n\nTwice."), Turn("/review a.py")]
    assert transcripts.read(path, 5) == Transcript(turns, ["/p/a.py"])
    assert transcripts.read(path, 1) == Transcript(turns[1:], [])


@pytest.mark.parametrize("damage", [b'{"type":"assistant","mess', b"\xff\xfe\n", b"[1]\n\n", b"\0" * 9999])
def test_a_damaged_last_line_is_left_out(path, damage):
    write(path, typed("Question"), said("Answer"))
    with path.open("ab") as file:
        file.write(damage)
    assert transcripts.read(path, 3).turns == [Turn("Question", "Answer")]


def test_reading_700_megabytes_takes_only_their_end(path, monkeypatch):
    write(path, typed("The beginning", cwd="/p"))
    os.truncate(path, 700 << 20)
    write(path, {}, typed("Question"), said("Answer"), {"type": "ai-title", "aiTitle": "Large"})
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, size, at: sizes.append(size) or pread(file, size, at))
    assert transcripts.read(path, 1).turns == [Turn("Question", "Answer")]
    assert transcripts.summary(path) == transcripts.Summary("Large", "/p", "cli")
    assert 0 < sum(sizes) < 1 << 20
    assert transcripts.read(path, 3).turns == [Turn("Question", "Answer")]
    assert sum(sizes) < 2 * transcripts.READ_BYTES
    assert transcripts.holds(path, "abc123", None) is None


@given(
    strategies.lists(
        strategies.tuples(strategies.integers(1, 70_000), strategies.text(min_size=1)), max_size=5
    )
)
def test_rows_of_any_length_come_back_whole(tmp_path_factory, pairs):
    turns = [Turn("q" * length, reply) for length, reply in pairs]
    rows = [row for turn in turns for row in (typed(turn.prompt), said(turn.reply))]
    assert transcripts.read(write(tmp_path_factory.mktemp("rows") / "chat", *rows), 9).turns == turns


def test_a_message_counts_as_shown_only_where_the_model_got_it(path):
    """Promise 3."""
    write(
        path,
        {"type": "queue-operation", "operation": "enqueue", "content": LABELLED},
        {"type": "system", "content": f"Blocked by a hook:\n{LABELLED}"},
        result("a", LABELLED),
        said(LABELLED),
        joined(f"> {LABELLED}"),
    )
    offset = transcripts.size(path)
    assert transcripts.holds(path, "abc123", None) is False
    write(path, joined(LABELLED))
    assert transcripts.holds(path, "abc123", offset) is transcripts.holds(path, "abc123", None) is True


def test_a_chosen_title_outranks_a_made_one_which_outranks_the_first_prompt(path):
    assert transcripts.summary(write(path, {"type": "mode"})) is None
    assert transcripts.summary(write(path, typed(f"Use key\nsk-{'x' * 80}"))).title == "Use key"
    assert transcripts.summary(write(path, {"type": "ai-title", "aiTitle": "Made"})).title == "Made"
    write(path, {"type": "custom-title", "customTitle": "Chosen"}, {"type": "ai-title", "aiTitle": "Later"})
    assert transcripts.summary(path).title == "Chosen"
