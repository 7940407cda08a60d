"""OpenAI chat completions, as OpenCode uses it."""

import json

from tests.rig.apis.common import Answer, offered_mcp, text_of
from tests.rig.request import Entry, Request
from tests.rig.steps import Action, Edit, Mcp, Shell, SubAgent, Tool, Write

_KINDS = {"assistant": "reply", "tool": "result"}


def read(path: str, body: dict) -> Request:
    entries = []
    for message in body["messages"]:
        kind = _KINDS.get(message["role"], "input")
        if (text := text_of(message.get("content"))) or kind == "result":
            entries.append(Entry(kind, text, message.get("tool_call_id", "")))
        for call in message.get("tool_calls", []):
            entries.append(Entry("call", call["function"]["arguments"], call["id"]))
    tools = [tool["function"]["name"] for tool in body.get("tools", [])]
    return Request("completions", body, body["model"], entries, tools, is_side_call=not tools)


def tool_for(action: Action, request: Request) -> Tool:
    match action:
        case Shell(command):
            return Tool("bash", {"command": command, "description": "Scripted command"})
        case Write(path, content):
            return Tool("write", {"filePath": str(path), "content": content})
        case Edit(path, old, new):
            return Tool("edit", {"filePath": str(path), "oldString": old, "newString": new})
        case Mcp():
            return Tool(offered_mcp(request, action), action.arguments)
        case SubAgent(prompt):
            return Tool(
                "task", {"description": "Scripted task", "prompt": prompt, "subagent_type": "general"}
            )
    return action


def whole(request: Request, answer: Answer, key: str = "message") -> dict:
    message = {"role": "assistant", "content": answer.text, "reasoning_content": answer.thought or None}
    if call := answer.call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        message["tool_calls"] = [
            {"index": 0, "id": f"call_{answer.id}", "type": "function", "function": function}
        ]
    return {
        "id": answer.id,
        "model": request.model,
        "choices": [{"index": 0, key: message, "finish_reason": "tool_calls" if call else "stop"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20},
    }


def events(request: Request, answer: Answer):
    yield whole(request, answer, key="delta")
