"""Reads a batch of calls. One that this device cannot act on costs the others nothing."""

from contextlib import suppress
from typing import Any, Literal

from msgspec import Raw, Struct

from broker.protocol.errors import Malformed
from broker.protocol.wire import Decoder, Number
from device_agent.link import schema
from device_agent.link.schema import Call, CallId, Feature, FriendCall, Open, Time


class Unknown(Struct, frozen=True):
    """A call that this device cannot act on, with as much of it as every version writes alike."""

    lack: str = "that call"
    mail: MailHead | None = None
    ask: str | None = None  # the id of a question
    answer: str | None = None  # the id of the question that it answers


class MailHead(Open, frozen=True):
    kind: Feature
    id: CallId
    seq: Number
    floor: Number
    sent_at: Time
    expires_at: Time


class _Tagged(Open, frozen=True):
    kind: Feature


class _AskHead(Open, frozen=True):
    kind: Literal["ask"]
    id: CallId
    serial: Number
    asker: str | None
    question: _Tagged


class _AnswerHead(Open, frozen=True):
    kind: Literal["answer"]
    id: CallId


_parts: Decoder[list[Raw]] = Decoder(list[Raw], "a batch of calls")
_mail_head: Decoder[MailHead] = Decoder(MailHead, "mail")
_ask_head: Decoder[_AskHead] = Decoder(_AskHead, "a question")
_answer_head: Decoder[_AnswerHead] = Decoder(_AnswerHead, "an answer")


def _unknown(part: Any, lack: str | None = None) -> Unknown:
    with suppress(Malformed):
        ask = _ask_head(part)
        return Unknown(lack or f"the question {ask.question.kind!r} in this form", ask=ask.id)
    with suppress(Malformed):
        return Unknown(answer=_answer_head(part).id)
    with suppress(Malformed):
        mail = _mail_head(part)
        return Unknown(lack or f"mail of the kind {mail.kind!r} in this form", mail=mail)
    return Unknown()


class BatchDecoder[C]:
    def __init__(self, union: Any) -> None:
        self._one: Decoder[C] = Decoder(union, "a call")

    def __call__(self, body: bytes) -> list[C | Unknown]:
        try:
            return list(map(self._decode, _parts(body)))
        except Malformed:
            return [Unknown()]

    def _decode(self, part: Any) -> C | Unknown:
        try:
            call = self._one(part)
        except Malformed:
            return _unknown(part)
        for feature in getattr(call, "needs", ()):
            if feature not in schema.FEATURES:
                return _unknown(part, f"the feature {feature!r}")
        return call


decode_calls: BatchDecoder[Call] = BatchDecoder(Call)
decode_friend_calls: BatchDecoder[FriendCall] = BatchDecoder(FriendCall)
