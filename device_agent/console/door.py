"""What an HTTP request to the console gets: one of the page's fixed files, the socket, or nothing."""

import secrets
import time
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath

from websockets.datastructures import Headers
from websockets.http11 import Request, Response

SOCKET_PATH = "/socket"
# A browser can put nothing of its own in a WebSocket's handshake but the protocols that it offers.
# The page offers this one and the key, which keeps the key out of every address.
PROTOCOL = "peerhail"

# Long enough for a browser to start.
_ONE_USE_S = 120

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def _new_key() -> str:
    return f"peerhail-console-{secrets.token_hex(24)}"


class Door:
    def __init__(self, port: int) -> None:
        self._host = f"127.0.0.1:{port}"
        self._origin = f"http://{self._host}"
        self.key = _new_key()
        self._one_use: dict[str, float] = {}  # with the time at which each lapses
        self._files = {
            f"/{file.name}": (kind, file.read_bytes())
            for file in files(__package__).joinpath("page").iterdir()
            if (kind := _TYPES.get(PurePath(file.name).suffix))
        }
        self._files["/"] = self._files.pop("/index.html")

    def url(self, *, one_use: bool) -> str:
        """A browser never sends the fragment to a server."""
        key = self.key
        if one_use:
            self._forget_lapsed()
            self._one_use[key := _new_key()] = time.monotonic() + _ONE_USE_S
        return f"{self._origin}/#{key}"

    def _forget_lapsed(self) -> None:
        self._one_use = {key: until for key, until in self._one_use.items() if until > time.monotonic()}

    def answer(self, request: Request) -> Response | None:
        """None lets the request through to the socket."""
        headers = request.headers
        origins = headers.get_all("Origin")
        if headers.get_all("Host") != [self._host] or origins not in ([], [self._origin]):
            return self._response(HTTPStatus.FORBIDDEN)
        if request.path == SOCKET_PATH:
            return None if origins and self._takes_key(headers) else self._response(HTTPStatus.FORBIDDEN)
        if file := self._files.get(request.path):
            return self._response(HTTPStatus.OK, *file)
        return self._response(HTTPStatus.NOT_FOUND)

    def _takes_key(self, headers: Headers) -> bool:
        offered = ",".join(headers.get_all("Sec-WebSocket-Protocol")).replace(" ", "")
        self._forget_lapsed()
        for key in (self.key, *self._one_use):
            if offered.isascii() and secrets.compare_digest(offered, f"{PROTOCOL},{key}"):
                self._one_use.pop(key, None)
                return True
        return False

    def _response(self, status: HTTPStatus, kind: str = "text/plain", body: bytes = b"") -> Response:
        policy = (
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
            f"connect-src 'self' ws://{self._host}; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
        )
        headers = {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": policy,
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
            "Connection": "close",
        }
        return Response(status, status.phrase, Headers(headers), body)
