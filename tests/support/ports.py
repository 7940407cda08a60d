"""Ports that stay free until their taker binds them, and while a test has that server switched off.

A port that the kernel picks would not: it may go next to a parallel job, or to any outgoing connection.
"""

import atexit
import socket
from contextlib import suppress

# Below those that Linux and macOS pick from.
_PORTS = range(20_000, 32_000)
_BLOCK = 100


def _claim(port):
    """The UDP port of the same number serves as a lock, which the kernel lifts when this process ends."""
    lock = socket.socket(type=socket.SOCK_DGRAM)
    atexit.register(lock.close)
    with suppress(OSError):
        lock.bind(("127.0.0.1", port))
        return True
    lock.close()
    return False


_ours = (port for first in _PORTS[::_BLOCK] if _claim(first) for port in range(first, first + _BLOCK))


def free_port():
    """On loopback, and never the same one twice."""
    for port in _ours:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"No port is left from {_PORTS.start} to {_PORTS.stop}.")
