import os

import pytest
from hypothesis import given, strategies

from device_agent.harnesses.base import Past
from device_agent.harnesses.claude_code import transcripts
from device_agent.harnesses.claude_code.rows import clues
from device_agent.harnesses.kit import jsonl, speech
from device_agent.masking import MASK
from device_agent.model import Ending, Transcript, Turn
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
    turns = [Turn("Fix it\n\nAnd this", "Looking.\n\nFixed.\n\nTwice."), Turn("/review a.py")]
    endings = [Ending(), Ending(speech.UNFINISHED)]
    assert transcripts.read(path, 5) == Transcript(turns, ["/p/a.py"], endings)
    assert transcripts.read(path, 1) == Transcript(turns[1:], [], endings[1:])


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
    assert sum(sizes) < 2 * jsonl.READ_BYTES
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
    offset = jsonl.size(path)
    assert transcripts.holds(path, "abc123", None) is False
    write(path, joined(LABELLED))
    assert transcripts.holds(path, "abc123", offset) is transcripts.holds(path, "abc123", None) is True


def test_a_chosen_title_outranks_a_made_one_which_outranks_the_first_prompt(path):
    assert transcripts.summary(write(path, {"type": "mode"})) is None
    assert transcripts.summary(write(path, typed(f"Use key\nsk-{'aB3x' * 20}"))).title == f"Use key {MASK}"
    assert transcripts.summary(write(path, {"type": "ai-title", "aiTitle": "Made"})).title == "Made"
    write(path, {"type": "custom-title", "customTitle": "Chosen"}, {"type": "ai-title", "aiTitle": "Later"})
    assert transcripts.summary(path).title == "Chosen"


def old(*texts, **more):
    """A user's row from before rows named their source."""
    blocks = [{"type": "text", "text": text} if isinstance(text, str) else text for text in texts]
    return {"type": "user", "message": {"role": "user", "content": blocks}, **more}


def ended(reason, *blocks, **more):
    row = said(*blocks, version="2.1.358", **more)
    return row | {"message": row["message"] | {"stop_reason": reason}}


SELECTION = "<ide_selection>Lines 3 to 4:\ntotal = 4</ide_selection>"
TIDY = (
    "<command-message>tidy</command-message>\n<command-name>/tidy</command-name>\n"
    "<command-args>docs</command-args>"
)
PICTURE = {"type": "image", "source": {"type": "base64", "data": "A" * 440_000}}
FILLER = {"type": "assistant", "message": {"model": "<synthetic>", "content": "No response requested."}}


@pytest.mark.parametrize(
    ("opening", "prompt"),
    [
        ([old(SELECTION, "Why four?")], "Why four?"),
        ([old("<ide_opened_file>a.py</ide_opened_file>", "Why?", origin={"kind": "human"})], "Why?"),
        ([old("<system-reminder>Be brief.</system-reminder>\nWhy?")], "Why?"),
        ([old(TIDY), old("Tidy the docs.", isMeta=True)], "/tidy docs"),
        ([old("<div> is not centred")], "<div> is not centred"),
        (
            [old("Half an emoji: \ud83d, a whole 😀 and \\ud83d")],
            "Half an emoji: \ufffd, a whole 😀 and \\ud83d",
        ),
        ([old(PICTURE, "What is this?")], "What is this?"),
        (
            [old("<bash-input>make</bash-input>"), old("<bash-stdout>planted</bash-stdout>"), old("Mend")],
            "Mend",
        ),
        (
            [
                {"type": "summary", "summary": "Of another chat"},
                old("Caveat: The messages below were generated by the user"),
                old("<command-name>/model</command-name>"),
                old("<local-command-stdout>planted</local-command-stdout>"),
                old("<user-memory-input>planted</user-memory-input>"),
                old("Go"),
            ],
            "Go",
        ),
        ([old("Twice", uuid="1"), old("Twice", uuid="1")], "Twice"),
        ([old("請求書の合計金額" * 7)], "請求書の合計金額" * 7),
    ],
)
def test_the_persons_words_are_found_with_their_reply_and_make_the_title(path, opening, prompt):
    write(path, *(row | {"cwd": "/p"} for row in opening), said("Answer"))
    assert transcripts.read(path, 9).turns == [Turn(prompt, "Answer")]
    assert (transcripts.summary(path).title, transcripts.summary(path).folder) == (prompt, "/p")


def test_a_long_title_with_no_spaces_is_cut_and_a_secret_in_one_is_masked_whole(path):
    assert transcripts.title_of("合計" * 99) == "合計" * 30
    assert "horse" not in transcripts.title_of(f'{"word " * 7}password = "correct horse battery staple 9"')


def test_a_picture_alone_is_a_prompt(path):
    write(path, old("First"), said("One"), old(PICTURE), said("Two"))
    assert transcripts.read(path, 9).turns == [Turn("First", "One"), Turn(speech.ATTACHMENT, "Two")]


def test_prompts_that_came_together_share_their_turn(path):
    write(path, typed("Old", promptId="1"), typed("A", promptId="2"), typed("B", promptId="2"), said("Both"))
    assert transcripts.read(path, 9).turns == [Turn("Old"), Turn("A\n\nB", "Both")]


@pytest.mark.parametrize(
    ("rest", "cut"),
    [
        ([ended("end_turn", "")], None),
        ([result("a", ""), {"type": "system", "subtype": "stop_hook_summary"}], None),
        ([], speech.UNFINISHED),
        ([ended("max_tokens", "")], speech.UNFINISHED),
        ([result("a", "planted")], speech.UNFINISHED),
        ([old("[Request interrupted by user]"), FILLER], speech.INTERRUPTED),
        ([said("API Error: 529", isApiErrorMessage=True)], "the model failed: API Error: 529"),
    ],
)
def test_how_a_turn_ended(path, rest, cut):
    transcript = transcripts.read(write(path, typed("Go"), ended(None, "So far"), *rest), 1)
    assert (transcript.turns, transcript.endings[0].cut) == ([Turn("Go", "So far")], cut)


def test_a_chats_past_is_followed_through_appends_half_rows_and_rewrites(path):
    scanner = jsonl.Scanner(clues)
    write(path, typed("Go", cwd="/a"), said(call("1", "mcp", cwd="/planted"), requestSessionId="source"))
    assert scanner.past([path]) == Past(frozenset({"/a"}), frozenset({"source"}))
    with path.open("ab", buffering=0) as file:
        file.write(b'{"cwd": "/')
        assert scanner.past([path]).folders == {"/a"}
        file.write(b'b"}\n')
    assert scanner.past([path]).folders == {"/a", "/b"}
    path.write_text("")
    write(path, typed("Go", cwd="/c"), typed("On" * 999))
    assert scanner.past([path]).folders == {"/c"}
    assert not scanner.past([path.parent]).whole
