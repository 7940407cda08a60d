"""Everything that the person or a chat can ask for. `device_agent.dispatch` says how one is declared."""

import pkgutil
from importlib import import_module


def declare_all() -> None:
    """A new module needs no mention anywhere."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
