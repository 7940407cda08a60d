import socket

_handed_out = set()


def free_port():
    """On loopback, and never the same one twice: its taker may not have bound it yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port
