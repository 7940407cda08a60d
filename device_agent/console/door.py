"""What an HTTP request to the console gets: one of the page's fixed files, the socket, or nothing."""

import secrets
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath

from websockets.datastructures import Headers
from websockets.http11 import Request, Response

SOCKET_PATH = "/socket"
# A browser can put nothing of its own in a WebSocket's handshake but the protocols that it offers.
# The page offers this one and the key, which keeps the key out of every address.
PROTOCOL = "peerhail"

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Door:
    def __init__(self, port: int) -> None:
        self._host = f"127.0.0.1:{port}"
        self._origin = f"http://{self._host}"
        self._key = f"peerhail-console-{secrets.token_hex(24)}"
        self._files = {
            f"/{file.name}": (kind, file.read_bytes())
            for file in files(__package__).joinpath("page").iterdir()
            if (kind := _TYPES.get(PurePath(file.name).suffix))
        }
        self._files["/"] = self._files.pop("/index.html")

    @property
    def url(self) -> str:
        """A browser never sends the fragment to a server."""
        return f"{self._origin}/#{self._key}"

    def answer(self, request: Request) -> Response | None:
        """None lets the request through to the socket."""
        headers = request.headers
        origins = headers.get_all("Origin")
        if headers.get_all("Host") != [self._host] or origins not in ([], [self._origin]):
            return self._response(HTTPStatus.FORBIDDEN)
        if request.path == SOCKET_PATH:
            return None if origins and self._has_key(headers) else self._response(HTTPStatus.FORBIDDEN)
        if file := self._files.get(request.path):
            return self._response(HTTPStatus.OK, *file)
        return self._response(HTTPStatus.NOT_FOUND)

    def _has_key(self, headers: Headers) -> bool:
        offered = ",".join(headers.get_all("Sec-WebSocket-Protocol")).replace(" ", "")
        return offered.isascii() and secrets.compare_digest(offered, f"{PROTOCOL},{self._key}")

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
