"""The network between the devices and the replicas: a loopback proxy that can be cut."""

import itertools
import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self):
        self.ports = []
        self.swallowing = False  # bytes vanish, and neither end is told
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._turn = itertools.count()
        self._open = set()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()

    def reset(self):
        for end in list(self._open):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, near):
        port = self.ports[next(self._turn) % len(self.ports)]
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", port)) as far:
            self._open.add(near)
            back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
            back.start()
            self._pump(near, far)
            back.join()
        self._open.discard(near)

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            broken = False
            while data := source.recv(1 << 16):
                broken |= self.swallowing
                if not broken:
                    sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
