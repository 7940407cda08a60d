"""Asking the operator before something that cannot be taken back."""

import sys

from broker.errors import BrokerError


def confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise BrokerError("there is no terminal to ask on; add --yes to go ahead")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BrokerError("nothing was changed")
