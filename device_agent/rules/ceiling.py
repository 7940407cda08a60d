"""The access ceiling: no chat gains access by asking another that has more."""

from device_agent.errors import PeerhailError
from device_agent.model import NARROWEST, WIDEST, Access


def credited(access: Access | None) -> Access:
    """A chat whose access is not known counts as narrowest when it acts."""
    return access or NARROWEST


def is_wider(target: Access | None, sender: Access) -> bool:
    """And as widest when it receives."""
    return (target or WIDEST).wider_than(sender)


def check(sender: Access, target: Access | None) -> None:
    if is_wider(target, sender):
        has = (
            f"has wider access ({target})"
            if target
            else "has access that cannot be learned, so it counts as wider"
        )
        raise PeerhailError(
            "access_ceiling",
            f"That chat {has} than the sender ({sender}), so it cannot take this message. "
            "It can still be read and waited for, and the person can message it.",
        )
