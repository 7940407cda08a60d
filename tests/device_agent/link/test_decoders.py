"""Whatever bytes arrive, a decoder gives a value of its type or `Malformed`, and nothing else."""

from contextlib import suppress
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack
from msgspec.structs import replace

from broker.protocol import frames
from broker.protocol.entries import decode_statement
from broker.protocol.envelope import Header, Lane, decode_header
from broker.protocol.errors import BadSignature, Malformed
from broker.protocol.wire import Decoder, encode
from device_agent.link import schema, sealing
from device_agent.link.decoding import Unknown, decode_calls, decode_friend_calls
from device_agent.model import Access, Level, State, Why
from tests.support.rosters import keys_of, roster_of

ROSTER, A, B, C = roster_of("a", "b", "c"), keys_of("a"), keys_of("b"), keys_of("c")
HEADER = Header(1, ROSTER.account, A.id, ROSTER.account, B.id, ROSTER.head, Lane.STORED, 60)
ENVELOPE = sealing.seal(A, B.public, HEADER, b"body")
MESSAGE = schema.Message(
    "a" * 16, 1, 1, 5.0, 6.0, "chat", "héllo", schema.Author("c", "t", Access(Level.FULL), 1)
)
TASK = schema.Task("a" * 16, 1, 1, 5.0, 6.0, "", "do")
RECEIPT = schema.Receipt("a" * 16, State.REFUSED, 2, 2, Why("code", "words"))
READ = schema.Ask("a" * 16, 1, None, schema.ReadChat("chat", 3))

SAMPLES = [
    (decode_header, HEADER),
    (decode_statement, decode_statement(ROSTER.entries[2].statement)),
    (
        frames.decode_device_frames,
        [frames.Post(1, ENVELOPE), frames.RosterUpload(ROSTER.entries), frames.Ack(3)],
    ),
    (
        frames.decode_broker_frames,
        [frames.Mail(1, ENVELOPE), frames.Refused(frames.Problem.ORIGIN), frames.Heartbeat()],
    ),
    (Decoder(list[schema.Call], "calls"), [MESSAGE, RECEIPT, READ]),
    (Decoder(list[schema.FriendCall], "calls"), [TASK, RECEIPT]),
]


@pytest.mark.parametrize(("decode", "value"), SAMPLES)
@given(data=st.data())
def test_damaged_input_is_malformed_or_decodes_to_something_that_encodes(decode, value, data):
    whole = encode(value)
    assert decode(whole) == value
    start = data.draw(st.integers(0, len(whole) - 1))
    damaged = whole[:start] + data.draw(st.binary(max_size=4)) + whole[start + data.draw(st.integers(0, 4)) :]
    with suppress(Malformed):
        decoded = decode(damaged)
        assert decode(encode(decoded)) == decoded
    with pytest.raises(Malformed):
        decode(whole[:start])


@pytest.mark.parametrize("decode", [decode for decode, _ in SAMPLES])
@pytest.mark.parametrize(
    "data", [b"\x91" * 200_000, b"\xdd\xff\xff\xff\xff", b"\x91\xdd\x7f\xff\xff\xff\x04", b"\xc1"]
)
def test_deep_nesting_and_false_lengths_are_malformed(decode, data):
    with pytest.raises(Malformed):
        decode(data)


def test_the_remote_calls_are_the_reads_and_the_message():
    """Promise 5. Adding to either list is a change to what other devices can do."""
    tags = lambda union: {kind.__struct_config__.tag for kind in get_args(union)}  # noqa: E731
    assert tags(schema.Call) == {"message", "receipt", "resend", "ask", "answer", "stale", "rejected"}
    assert tags(schema.Question) == {"ping", "list", "find", "read", "wait", "announce"}
    assert tags(schema.FriendCall) == {"task", "result", "receipt", "resend", "parting"}


def test_no_union_takes_anothers_calls_or_a_notice():
    notice = schema.Notice("a" * 16, 1, 1, 5.0, 6.0, "chat", "From the agent")
    unknown = schema.UnknownMail("a" * 16, 1, 1, 5.0, 6.0, "", "In the agent's own words")
    for decode, foreign in (
        (decode_calls, [TASK, notice, unknown]),
        (decode_friend_calls, [MESSAGE, READ, notice, unknown]),
    ):
        for call in foreign:
            assert [type(one) for one in decode(encode([call, RECEIPT]))] == [Unknown, schema.Receipt]


@given(st.data())
def test_a_damaged_batch_never_raises_and_a_damaged_call_spares_the_others(data):
    whole = encode(data.draw(st.sampled_from([MESSAGE, RECEIPT, READ])))
    start = data.draw(st.integers(0, len(whole) - 1))
    damaged = whole[:start] + data.draw(st.binary(max_size=4)) + whole[start + data.draw(st.integers(0, 4)) :]
    assert decode_calls(b"\x91" + damaged)
    odd = data.draw(
        st.recursive(st.none() | st.integers(0, 9) | st.sampled_from(["ask", "a" * 16]), st.lists)
    )
    first, _, last = decode_calls(encode([MESSAGE, odd, READ]))
    assert (first, last) == (MESSAGE, READ)


@pytest.mark.parametrize("data", [b"\x91" * 200_000, b"\xdd\xff\xff\xff\xff", b"\xc1"])
def test_a_batch_that_is_none_is_one_unknown_call(data):
    assert decode_calls(data) == [Unknown()]


def test_calls_that_need_nothing_have_the_fields_that_release_0_1_reads():
    """It takes no field that it does not know."""
    assert [len(msgpack.decode(schema.encode_call(call))) for call in (MESSAGE, TASK, READ)] == [9, 8, 5]


@given(st.sampled_from(["header", "body", "signature"]), st.data())
def test_any_changed_bit_of_an_envelope_is_refused(field, data):
    """Promise 4."""
    assert sealing.unseal(B, A.public, ENVELOPE) == b"body"
    damaged = bytearray(getattr(ENVELOPE, field))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(BadSignature):
        sealing.unseal(B, A.public, replace(ENVELOPE, **{field: bytes(damaged)}))


def test_only_the_recipient_can_open_and_nobody_can_sign_anothers_words_as_their_own():
    """Promise 4."""
    with pytest.raises(BadSignature):
        sealing.unseal(C, A.public, ENVELOPE)
    header = encode(replace(HEADER, from_device=C.id))
    signature = C.sign(sealing.Label.ENVELOPE_SIGNATURE, *sealing._signed(header, ENVELOPE.body))
    with pytest.raises(BadSignature, match="not sealed"):
        sealing.unseal(B, C.public, replace(ENVELOPE, header=header, signature=signature))
