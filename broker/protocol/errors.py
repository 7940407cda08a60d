"""What the protocol's decoders and checks raise.

ProtocolError
    Malformed      bytes that are not what they should be
    BadSignature   a signature or key that does not hold
    BadRoster      a roster entry that breaks the roster's rules
    BadCode        a pasted code that is mistyped, cut short or of another kind
"""


class ProtocolError(ValueError):
    """The other side, or the person's paste, broke the protocol."""


class Malformed(ProtocolError):
    pass


class BadSignature(ProtocolError):
    pass


class BadRoster(ProtocolError):
    pass


class BadCode(ProtocolError):
    pass
