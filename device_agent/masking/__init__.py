"""Hides the values of secrets in whatever is read from a chat, and touches nothing else.

A secret is known by its own form (`tokens`, `key_blocks`), by the name that it is given (`named_values`) or
by where it stands (`urls`, `places`). `literals` tells a secret from the code and prose that stand there too.
"""

from device_agent.masking.literals import MASK
from device_agent.masking.masker import mask

__all__ = ["MASK", "mask"]
