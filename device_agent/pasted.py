"""Reads a pasted code, for the agent and for clients that check one before they start anything."""

from broker.protocol.codes import Code, parse_code
from broker.protocol.errors import ProtocolError
from device_agent.errors import PeerhailError


def pasted[C: Code](text: str, *kinds: type[C]) -> C:
    try:
        return parse_code(text, *kinds)
    except ProtocolError as error:
        cause = str(error)
        raise PeerhailError("bad_code", f"{cause[0].upper()}{cause[1:]}.") from None
