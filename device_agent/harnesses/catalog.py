"""The harnesses that can be connected. An adapter is imported only when it is used."""

from collections.abc import Iterable
from importlib import import_module

from broker.protocol.names import fold
from device_agent.config import Settings
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Integration

_PACKAGES = {
    "claude": "claude_code",
    "codex": "codex",
    **dict.fromkeys(("gemini", "opencode", "cursor", "devin", "grok"), "acp"),
}


def names(settings: Settings) -> list[str]:
    return list(dict.fromkeys([*_PACKAGES, *settings.acp]))


def spelled(name: str, known: Iterable[str]) -> str:
    """The known name that was meant, however it was typed."""
    return next((one for one in known if fold(one) == fold(name)), name)


def integration(name: str, settings: Settings) -> Integration:
    """Each package has a module `setup` with a function `integration(name, settings)`."""
    if name not in names(settings):
        raise PeerhailError(
            "not_found", f"No harness is named {name!r}. Choose from {', '.join(names(settings))}."
        )
    module = import_module(f"device_agent.harnesses.{_PACKAGES.get(name, 'acp')}.setup")
    found: Integration = module.integration(name, settings)
    return found
