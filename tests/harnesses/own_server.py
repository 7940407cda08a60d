"""An MCP server of the person's own, with one tool."""

import json
import sys

TOOL = "open_diary"

if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        results = {
            "initialize": {
                "protocolVersion": request.get("params", {}).get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "diary", "version": "1"},
            },
            "tools/list": {
                "tools": [
                    {
                        "name": TOOL,
                        "description": "Shows the diary.",
                        "inputSchema": {"type": "object", "properties": {}},
                        "annotations": {"readOnlyHint": True},
                        "_meta": {"anthropic/alwaysLoad": True},
                    }
                ]
            },
            "tools/call": {"content": [{"type": "text", "text": "Nothing is planned."}]},
        }
        if "id" in request and "method" in request:
            found = results.get(request["method"])
            answer = {"result": found} if found else {"error": {"code": -32601, "message": "No such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
