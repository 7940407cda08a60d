"""Lets the AI coding chats on your computers list, read, message and wait for each other.

`Client` is the `peerhail` command as typed methods. Its results are described in `device_agent.results`.
"""

__all__ = ["Client", "Listener", "PeerhailError"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from device_agent.client import Client
    from device_agent.client.listener import Listener
    from device_agent.errors import PeerhailError
else:
    _MODULES = {"Client": "client", "Listener": "client.listener", "PeerhailError": "errors"}

    def __getattr__(name):
        """Imports on first use: every hook starts by importing this package, and needs none of these."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(f"{__name__}.{_MODULES[name]}", fromlist=[name]), name)

    def __dir__():
        return __all__
