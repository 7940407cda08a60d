"""What the pipe answers by itself while it has no agent, so that the harness goes on working."""

lazy from typing import Any

from device_agent.errors import PeerhailError

_REVISION = "2025-11-25"
_INTERNAL_ERROR = -32603
_METHOD_NOT_FOUND = -32601

_LISTS = {
    "tools/list": "tools",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


def answer(request: dict[str, Any], error: PeerhailError) -> dict[str, Any]:
    """The `result` or `error` member of the response."""
    method, cause = request["method"], f"({error.code}) {error.message}"
    result: dict[str, Any]
    if method == "initialize":
        result = {
            "protocolVersion": min(str(request["params"].get("protocolVersion", _REVISION)), _REVISION),
            "capabilities": {"tools": {"listChanged": True}, "resources": {"listChanged": True}},
            "serverInfo": {"name": "peerhail", "version": ""},
            "instructions": f"peerhail's tools appear once its agent runs. {cause}",
        }
    elif method == "tools/call":
        result = {"content": [{"type": "text", "text": f"Failed {cause}"}], "isError": True}
    elif method in _LISTS:
        result = {_LISTS[method]: [], "ttlMs": 0, "cacheScope": "private"}
    elif method == "ping":
        return {"result": {}}
    else:
        # A client whose `server/discover` is not found falls back to `initialize`.
        code = _METHOD_NOT_FOUND if method == "server/discover" else _INTERNAL_ERROR
        return {"error": {"code": code, "message": cause}}
    return {"result": {**result, "resultType": "complete"}}
