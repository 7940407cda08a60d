"""The HTTP routes. The devices' WebSocket does not pass through here: see `broker.relay.socket`."""

import hmac
import re
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from broker import defaults
from broker.errors import StoreError, StoreFull, Unavailable
from broker.protocol.version import __version__
from broker.relay.replica import Replica
from broker.store import access
from broker.web import models, status
from broker.web.page import page_routes

_bearer = HTTPBearer(auto_error=False, description="An account's admin token, or the operator's token.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]

_ERRORS = {
    401: ("unauthorized", "The token is missing, or is not good for this."),
    404: ("not_found", "There is no such thing here."),
    405: ("method_not_allowed", "This path does not take that method."),
    422: ("bad_request", "A parameter is not valid."),
    503: ("unavailable", "Redis cannot be used, or this replica is stopping."),
}
_FULL = "Redis is out of memory or disk. `peerhail-broker doctor` says which."


def _documented(*codes: int) -> dict[int | str, dict[str, Any]]:
    return {code: {"model": models.Failure, "description": _ERRORS[code][1]} for code in codes}


def _failure(http_status: int, code: str, message: str, headers: dict[str, str]) -> Response:
    body = models.Failure(error=models.Error(code=code, message=message))
    return JSONResponse(body.model_dump(), http_status, headers)


def _unauthorized() -> HTTPException:
    return HTTPException(401, headers={"WWW-Authenticate": "Bearer"})


async def _never_cached(response: Response) -> None:
    response.headers["Cache-Control"] = "no-store"


def create_app(replica: Replica, operator_token: str | None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from other hosts.
    app = FastAPI(
        title="peerhail broker",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(_never_cached)],
    )

    def is_operator(credentials: Credentials) -> bool:
        if not (credentials and operator_token):
            return False
        return hmac.compare_digest(credentials.credentials.encode(), operator_token.encode())

    async def operator_only(credentials: Credentials) -> None:
        if not is_operator(credentials):
            raise _unauthorized()

    @app.exception_handler(HTTPException)
    async def http_error(_: Request, error: HTTPException) -> Response:
        code, message = _ERRORS.get(error.status_code, ("bad_request", error.detail))
        return _failure(error.status_code, code, message, dict(error.headers or {}))

    @app.exception_handler(StoreError)
    async def store_error(_: Request, error: StoreError) -> Response:
        # The error's own text names servers, and these routes are open to anyone.
        message = _FULL if isinstance(error, StoreFull) else _ERRORS[503][1]
        return _failure(503, error.problem.value, message, {"Retry-After": "1"})

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _failure(422, _ERRORS[422][0], f"{first['loc'][-1]}: {first['msg']}.", {})

    @app.get("/healthz")
    async def healthz() -> models.Health:
        """The process is running."""
        return models.Health()

    @app.get("/readyz", responses=_documented(503))
    async def readyz() -> models.Health:
        """This replica can take devices."""
        if replica.draining or not replica.ready.is_set():
            raise Unavailable
        return models.Health()

    @app.get("/v1/accounts/{account}/status", responses=_documented(401, 404, 503))
    async def account_status(account: str, credentials: Credentials) -> models.AccountStatus:
        """An account's devices, queues and usage. Only the operator is told that an account is unknown."""
        if not credentials:
            raise _unauthorized()
        store = (await replica.hub()).store
        is_id = re.fullmatch(r"[a-z2-7]{26}", account)
        if not is_operator(credentials) and not (
            is_id and await access.is_admin_token(store, account, credentials.credentials)
        ):
            raise _unauthorized()
        found = await status.account_status(store, replica.settings, account) if is_id else None
        if found is None:
            raise HTTPException(404)
        return found

    @app.get("/v1/status", dependencies=[Depends(operator_only)], responses=_documented(401, 422, 503))
    async def broker_status(
        after: Annotated[str, Query(description="The `next` of the page before.")] = "",
        find: Annotated[str, Query(description="Part of an account's id, or of a device's id or name.")] = "",
        limit: Annotated[int, Query(ge=1, le=defaults.MAX_ACCOUNTS_A_PAGE)] = defaults.ACCOUNTS_A_PAGE,
    ) -> models.BrokerStatus:
        """For the operator: a page of accounts, the replicas, Redis and the worker."""
        hub = await replica.hub()
        await replica.report(hub)
        return await status.broker_status(hub.store, replica.settings, after, find, limit)

    @app.get(
        "/metrics",
        dependencies=[Depends(operator_only)],
        response_class=PlainTextResponse,
        responses={401: {"description": _ERRORS[401][1], "content": {"application/json": {}}}},
    )
    async def metrics() -> Response:
        """For the operator: this replica's metrics, in Prometheus's format."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    app.include_router(page_routes())
    return app
