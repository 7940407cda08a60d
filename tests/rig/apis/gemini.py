"""Gemini generateContent, as Gemini CLI uses it."""

import json

from tests.rig.apis.common import Answer, ScriptError, offered_mcp
from tests.rig.request import Entry, Request
from tests.rig.steps import Action, Edit, Mcp, Shell, SubAgent, Tool, Write


def read(path: str, body: dict) -> Request:
    entries = []
    for content in body["contents"]:
        for part in content["parts"]:
            if call := part.get("functionCall"):
                entries.append(Entry("call", json.dumps(call.get("args")), call.get("id", "")))
            elif result := part.get("functionResponse"):
                text = "\n".join(map(str, result["response"].values()))
                entries.append(Entry("result", text, result.get("id", "")))
            elif "text" in part and not part.get("thought"):
                entries.append(Entry("reply" if content["role"] == "model" else "input", part["text"]))
    tools = [
        tool["name"] for group in body.get("tools", []) for tool in group.get("functionDeclarations", [])
    ]
    model = path.rpartition("/")[2].partition(":")[0]
    return Request("gemini", body, model, entries, tools, is_side_call=not tools)


def tool_for(action: Action, request: Request) -> Tool:
    match action:
        case Shell(command):
            return Tool("run_shell_command", {"command": command})
        case Write(path, content):
            return Tool("write_file", {"file_path": str(path), "content": content})
        case Edit(path, old, new):
            arguments = {"file_path": str(path), "old_string": old, "new_string": new}
            return Tool("replace", arguments | {"instruction": "Replace it."})
        case Mcp():
            return Tool(offered_mcp(request, action), action.arguments)
        case SubAgent():
            raise ScriptError("Over ACP, Gemini CLI denies its own sub-agents.")
    return action


def whole(request: Request, answer: Answer) -> dict:
    parts = []
    if answer.thought:
        parts.append({"text": answer.thought, "thought": True})
    if answer.text:
        parts.append({"text": answer.text})
    if call := answer.call:
        parts.append({"functionCall": {"id": answer.id, "name": call.name, "args": call.arguments}})
    return {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20},
    }


def events(request: Request, answer: Answer):
    yield whole(request, answer)
