"""The status page: fixed files that hold no data. In the browser, they call the status endpoints."""

from importlib.resources import files

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

_HEADERS = {
    # Trusted types make the browser refuse to turn any string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    contents = {
        file.name: (file.read_bytes(), kind)
        for file in files(__package__).joinpath("static").iterdir()
        if (kind := _KINDS.get(file.name.rpartition(".")[2]))
    }

    @router.get("/status/{name}")
    async def part(name: str) -> Response:
        if name not in contents:
            raise HTTPException(404)
        body, kind = contents[name]
        return Response(body, headers=_HEADERS, media_type=kind)

    # FastAPI would redirect the second to the first, and behind a proxy it would do so over plain HTTP.
    @router.get("/status")
    @router.get("/status/")
    async def page() -> Response:
        return await part("index.html")

    return router
