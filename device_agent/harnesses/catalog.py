"""The harnesses that can be connected. An adapter is imported only when it is used."""

from collections.abc import Callable, Iterable

from broker.protocol.names import fold
from device_agent.config import Settings
from device_agent.errors import PeerhailError
from device_agent.harnesses.base import Integration
lazy from device_agent.harnesses.acp.setup import AcpIntegration
lazy from device_agent.harnesses.claude_code.setup import ClaudeIntegration
lazy from device_agent.harnesses.codex.setup import CodexIntegration

# Behind a lambda, since naming a class would import it.
_NATIVE = frozendict[str, Callable[[], Integration]](
    claude=lambda: ClaudeIntegration(), codex=lambda: CodexIntegration()
)
_ACP = ("gemini", "opencode", "cursor", "devin", "grok")


def names(settings: Settings) -> list[str]:
    return list(dict.fromkeys([*_NATIVE, *_ACP, *settings.acp]))


def spelled(name: str, known: Iterable[str]) -> str:
    """The known name that was meant, however it was typed."""
    return next((one for one in known if fold(one) == fold(name)), name)


def integration(name: str, settings: Settings) -> Integration:
    if name not in names(settings):
        raise PeerhailError(
            "not_found", f"No harness is named {name!r}. Choose from {', '.join(names(settings))}."
        )
    return _NATIVE[name]() if name in _NATIVE else AcpIntegration(name, settings)
