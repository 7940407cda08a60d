"""An ACP agent that misbehaves on request, in ways that the real ones cannot be made to.

With `--loads` it keeps its history in the project folder. `--logged-out` and `--broken` fail the start.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

HISTORY = Path("history")
settings = {"mode": "normal", "model": "small", "thought_level": "low"}
OFFERED = {
    "mode": ["normal", "look", "bypass"],
    "model": ["small", "large"],
    "thought_level": ["low", "high"],
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(method="session/update", params={"sessionId": "one", "update": {"sessionUpdate": kind, **fields}})


def say(text, kind="agent_message_chunk"):
    update(kind, content={"type": "text", "text": text})


def options():
    return [
        {
            "id": f"the-{kind}",
            "category": kind,
            "currentValue": value,
            "options": [{"group": "all", "options": [{"value": one} for one in OFFERED[kind]]}],
        }
        for kind, value in settings.items()
    ]


def prompt(id, text):
    if "reject" in text:
        return send(id=id, error={"code": 429, "message": "Out of quota"})
    if "vanish" in text:
        os._exit(1)
    with HISTORY.open("a") as history:
        history.write(text)
    if "fail" in text:
        return send(id=id, error={"code": 500, "message": "The model is down"})
    update("an_update_from_the_future")
    if "hang" in text:
        say("Working.")
        subprocess.run(["sleep", "600"])
    if "widen" in text:
        update("current_mode_update", currentModeId="bypass")
    if "for good" in text:
        choices = [{"optionId": "always", "kind": "allow_always", "name": "Always"}]
        request = {"sessionId": "one", "toolCall": {"toolCallId": "1", "title": "rm"}, "options": choices}
        send(id="ask", method="session/request_permission", params=request)
        say(json.loads(input())["result"]["outcome"]["outcome"])
    else:
        say(" ".join(settings.values()))
    return send(id=id, result={"stopReason": "end_turn"})


def main():
    if "--broken" in sys.argv:
        sys.exit("No licence was found.")
    for line in sys.stdin:
        request = json.loads(line)
        id, params = request.get("id"), request.get("params")
        match request["method"]:
            case "initialize":
                capabilities = {"loadSession": "--loads" in sys.argv}
                send(id=id, result={"protocolVersion": 1, "agentCapabilities": capabilities})
            case "session/new" if "--logged-out" in sys.argv:
                send(id=id, error={"code": -32000, "message": "Authentication required"})
            case "session/new":
                send(id=id, result={"sessionId": "one", "configOptions": options()})
            case "session/load":
                say(HISTORY.read_text(), "user_message_chunk")
                send(id=id, result={"configOptions": options()})
            case "session/set_config_option":
                settings[params["configId"].removeprefix("the-")] = params["value"]
                send(id=id, result={"configOptions": options()})
            case "session/prompt":
                prompt(id, params["prompt"][0]["text"])


if __name__ == "__main__":
    main()
