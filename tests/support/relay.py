"""A relay that stands where the broker should, passes frames on to a real one, and can misbehave."""

import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from broker.protocol import frames
from broker.protocol.identity import device_id
from broker.protocol.wire import encode


class Relay:
    """`meddle(device, frame)` gives what a device gets in place of each frame from the broker, or None."""

    def __init__(self):
        self.broker_url = None
        self.meddle = lambda device, frame: frame
        self.carried = []  # (device, frame), for each envelope as the broker sent it
        self._devices = {}
        self._server = serve(self._serve, "127.0.0.1", 0, compression=None)
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def inject(self, device, *batch):
        self._devices[device].send(encode(batch))

    def _serve(self, near):
        url = self.broker_url.replace("http", "ws") + frames.LINK_PATH
        with connect(url, compression=None, proxy=None) as far, suppress(ConnectionClosed):
            threading.Thread(target=self._toward_device, args=(near, far), daemon=True).start()
            for message in near:
                for frame in frames.decode_device_frames(message):
                    if isinstance(frame, frames.Hello):
                        near.device = device_id(frame.signing_key)
                        self._devices[near.device] = near
                far.send(message)

    def _toward_device(self, near, far):
        with near, suppress(ConnectionClosed):
            for message in far:
                device, batch = getattr(near, "device", None), frames.decode_broker_frames(message)
                self.carried += [(device, one) for one in batch if isinstance(one, frames.Mail | frames.Live)]
                near.send(encode([changed for frame in batch if (changed := self.meddle(device, frame))]))
