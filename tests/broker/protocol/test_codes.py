import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.protocol.codes import FriendInvite, Invite, RecoveryCode, SignupCode, parse_code
from broker.protocol.errors import BadCode, Malformed
from broker.protocol.origin import Endpoint, origin_of
from broker.protocol.quantities import parse_duration, parse_listen
from tests.support.rosters import keys_of, roster_of

ROSTER = roster_of("a")
BROKER = Endpoint("https://broker.example:7420", b"p" * 32)
INVITE = Invite(BROKER, b"s" * 32, ROSTER.account, ROSTER.head, keys_of("a").id)
TEXT = INVITE.text()


@pytest.mark.parametrize(
    "paste",
    [
        TEXT,
        f"  {TEXT}\r\n",
        f"\ufeff“{TEXT}”",
        f"`{TEXT}`.",
        TEXT.upper(),
        TEXT.replace("-", "–"),
        "\r\n> ".join(textwrap.wrap(TEXT, 40)),
        f"$ peerhail invite\n{TEXT}\nRun peerhail join there within 10 minutes.",
    ],
)
def test_a_code_survives_being_pasted(paste):
    assert parse_code(paste, Invite) == INVITE


@given(st.binary(min_size=32, max_size=32), st.integers(1, 65535))
def test_every_code_comes_back_as_it_was(secret, port):
    code = RecoveryCode(Endpoint(f"http://127.0.0.1:{port}"), secret, None)
    assert parse_code(code.text(), RecoveryCode) == code


def test_any_one_mistyped_or_missing_character_is_noticed():
    for at in range(len("peerhail-invite-"), len(TEXT)):
        for typo in ("", "a" if TEXT[at] != "a" else "b", "1"):
            with pytest.raises(BadCode, match="mistyped"):
                parse_code(TEXT[:at] + typo + TEXT[at + 1 :], Invite)


def test_the_wrong_kind_of_code_is_named():
    with pytest.raises(BadCode, match="that is a sign-up code, but an invite is needed"):
        parse_code(SignupCode(BROKER, b"s" * 32).text(), Invite)


def test_an_invite_cannot_be_relabelled_as_a_friends():
    with pytest.raises(BadCode):
        parse_code(TEXT.replace("invite", "friend", 1), FriendInvite)


@given(st.text())
def test_other_text_is_no_code(text):
    for paste in (text, f"peerhail-invite-{text}"):
        with pytest.raises(BadCode):
            parse_code(paste, Invite)


def test_a_codes_repr_hides_its_secret():
    assert repr(INVITE) == "<an invite for https://broker.example:7420>"


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("https://Broker.Example/", "https://broker.example:443"),
        ("http://127.0.0.1:7420", "http://127.0.0.1:7420"),
        (" http://[::1]:80 ", "http://[::1]:80"),
    ],
)
def test_an_origin_has_one_spelling(url, origin):
    assert origin_of(url) == origin


@pytest.mark.parametrize(
    "url",
    ["http://broker.example", "broker.example:1", "https://a/b", "https://u@a", "https://a:x", "https://"],
)
def test_what_is_no_origin_or_has_no_tls_off_loopback_is_refused(url):
    with pytest.raises(Malformed):
        origin_of(url)


def test_durations_and_addresses_read_as_documented():
    assert [parse_duration(text) for text in ("90", "90s", "15m", " 2H", "7d")] == [90, 90, 900, 7200, 604800]
    assert [parse_listen(text) for text in ("0.0.0.0:7420", "[::1]:1")] == [("0.0.0.0", 7420), ("::1", 1)]
    for parse, text in (
        (parse_duration, "-1"),
        (parse_duration, "nan"),
        (parse_listen, "7420"),
        (parse_listen, "a:65536"),
    ):
        with pytest.raises(ValueError, match="is not"):
            parse(text)
