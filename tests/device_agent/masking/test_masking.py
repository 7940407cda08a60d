from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device_agent.masking import MASK, mask
from device_agent.masking.window import SIZE
from tests.device_agent.masking.shapes import KEY, ORDINARY, SHAPES, TOKENS, WEAK, made_up

BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))
BODY = [made_up(64), made_up(65)[1:], made_up(66)[2:]]
ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(("shape", "secret"), SHAPES, ids=range(len(SHAPES)))
def test_only_the_value_is_masked(shape, secret):
    assert mask(shape.replace("§", secret)) == shape.replace("§", MASK)


@pytest.mark.parametrize("text", ORDINARY)
def test_text_without_a_secret_is_unchanged(text):
    assert mask(text) == text


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n    ", "\n> ", "\\n", "\\\\n", " ", '\\n"\n  "', "\n+"])
@pytest.mark.parametrize("ending", [["abc=", END], []], ids=["whole", "cut off"])
def test_a_key_is_masked_and_what_follows_is_kept(between, ending):
    key = between.join([BEGIN, *BODY, *ending])
    assert mask(f"Here:\n{key}\n\nDone\nThat is all.") == f"Here:\n{MASK}\n\nDone\nThat is all."


@pytest.mark.parametrize(
    "lines",
    [
        [BEGIN, "abc"],
        [BEGIN, "abc", END],
        [BEGIN, "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,00", "", *BODY, END],
        [*BODY, "abc=", END],
    ],
    ids=["barely begun", "short", "encrypted", "without its beginning"],
)
def test_odd_keys_are_masked(lines):
    assert mask("\n".join(lines)) == MASK


@pytest.mark.parametrize(
    ("shape", "start"),
    [
        ("a § b", "ghp_"),
        ("a § b", f"eyJ{KEY}.eyJ"),
        ("TOKEN=§ b", ""),
        ('{"secret": "§"}', ""),
        ("§\n\nb c", BEGIN + "\n"),
    ],
)
def test_a_secret_longer_than_a_window_is_masked_whole(shape, start):
    assert mask(shape.replace("§", start + made_up(5 * SIZE))) == shape.replace("§", MASK)


def test_the_source_of_this_project_is_unchanged():
    files = [path for folder in ("broker", "device_agent") for path in (ROOT / folder).rglob("*.py")]
    assert len(files) > 100
    assert [path for path in files if mask(text := path.read_text()) != text] == []


@settings(max_examples=300)
@given(st.sampled_from(SHAPES), st.integers(0, 2), st.integers(-120, 20))
def test_a_secret_is_hidden_at_any_offset(planted, windows, shift):
    shape, secret = planted
    before = ("plain words. " * SIZE)[: max(0, windows * SIZE + shift)]
    text = f"{before}\n{shape}\nmore words"
    assert mask(text.replace("§", secret)) == text.replace("§", MASK)


FRAGMENTS = [
    *(BEGIN, END, MASK, KEY, WEAK, *TOKENS[:3], *BODY[:1]),
    *("password", "TOKEN", "key", "Bearer ", "Cookie: ", "://", "mysql -p", "--", "\\n", "</"),
    *"=:\"'` \n@/\\,;&()[]<>a1",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=20).map("".join))
def test_masking_twice_changes_nothing_more(text):
    masked = mask(text)
    assert mask(masked) == masked
