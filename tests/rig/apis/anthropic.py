"""Anthropic Messages, as Claude Code uses it."""

import json

from tests.rig.apis.common import Answer, Detour, ScriptError, offered, offered_mcp, text_of
from tests.rig.request import Entry, Request
from tests.rig.steps import Action, Edit, Mcp, Shell, SubAgent, Tool, Write

_MOST_SEARCHES = 6  # Each waits a few seconds.


def read(path: str, body: dict) -> Request:
    entries = []
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            match block["type"]:
                case "text":
                    kind = "reply" if message["role"] == "assistant" else "input"
                    entries.append(Entry(kind, block["text"]))
                case "tool_use":
                    entries.append(Entry("call", json.dumps(block["input"]), block["id"]))
                case "tool_result":
                    entries.append(Entry("result", text_of(block.get("content")), block["tool_use_id"]))
    tools = [tool["name"] for tool in body.get("tools", [])]
    return Request("anthropic", body, body["model"], entries, tools, is_side_call=not tools)


def tool_for(action: Action, request: Request) -> Tool:
    match action:
        case Shell(command):
            return Tool("Bash", {"command": command})
        case Write(path, content):
            return Tool("Write", {"file_path": str(path), "content": content})
        case Edit(path, old, new):
            return Tool("Edit", {"file_path": str(path), "old_string": old, "new_string": new})
        case Mcp():
            return _mcp_call(action, request)
        case SubAgent(prompt):
            arguments = {"description": "Scripted task", "prompt": prompt, "subagent_type": "general-purpose"}
            return Tool(offered(request, "Agent|Task"), arguments)
    return action


def _mcp_call(action: Mcp, request: Request) -> Tool:
    try:
        return Tool(offered_mcp(request, action), action.arguments)
    except ScriptError:
        # The TUI takes a prompt before its MCP servers are up. A search for the tool waits for them.
        search = {"query": f"+{action.server} {action.tool}"}
        if request.count("still connecting") and request.text.count(json.dumps(search)) < _MOST_SEARCHES:
            return Detour("ToolSearch", search)
        raise


def whole(request: Request, answer: Answer) -> dict:
    content = []
    if answer.thought:
        content.append({"type": "thinking", "thinking": answer.thought, "signature": "c2lnbmVk"})
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    if call := answer.call:
        use = {"type": "tool_use", "id": f"toolu_{answer.id}", "name": call.name, "input": call.arguments}
        content.append(use)
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": "tool_use" if call else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 10, "output_tokens": 10},
    }


def events(request: Request, answer: Answer):
    message = whole(request, answer)
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": end, "usage": message["usage"]}
    yield {"type": "message_stop"}
