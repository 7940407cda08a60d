"""OpenAI Responses, as Codex uses it."""

import json

from tests.rig.apis.common import Answer, offered, offered_mcp, text_of
from tests.rig.request import Entry, Request
from tests.rig.steps import Action, Edit, Mcp, Shell, SubAgent, Tool, Write

# The longest that Codex waits for a command before it moves on and leaves it running.
_YIELD_MS = 30_000


def read(path: str, body: dict) -> Request:
    entries = []
    declared = list(body.get("tools") or [])
    for item in body["input"]:
        declared += item.get("tools", [])
        match item.get("type", "message"):
            case "message" | "agent_message":
                kind = "reply" if item.get("role") == "assistant" else "input"
                entries.append(Entry(kind, text_of(item["content"])))
            case "function_call" | "custom_tool_call":
                entries.append(Entry("call", item.get("arguments") or item["input"], item["call_id"]))
            case "function_call_output" | "custom_tool_call_output":
                entries.append(Entry("result", text_of(item["output"]), item.get("call_id", "")))
    tools = []
    for tool in declared:
        if tool["type"] == "namespace":
            tools += [f"{tool['name']}.{inner['name']}" for inner in tool["tools"]]
        else:
            tools.append(tool.get("name", tool["type"]))
    wants_json = "format" in (body.get("text") or {})
    return Request("responses", body, body["model"], entries, tools, is_side_call=wants_json or not tools)


def tool_for(action: Action, request: Request) -> Tool:
    match action:
        case Shell(command):
            arguments = {"cmd": command, "login": False, "yield_time_ms": _YIELD_MS}
            if any(name.endswith("exec_command") for name in request.tools):
                return _named(offered(request, r"(.*\.)?exec_command"), arguments)
            # Catalogue models reach the shell through a JavaScript tool.
            code = f"text(await tools.exec_command({json.dumps(arguments)}))"
            return _named(offered(request, r"(.*\.)?exec"), code)
        case Write(path, content):
            return _patch(f"*** Add File: {path}\n{_marked('+', content)}", request)
        case Edit(path, old, new):
            return _patch(f"*** Update File: {path}\n@@\n{_marked('-', old)}{_marked('+', new)}", request)
        case Mcp():
            return _named(offered_mcp(request, action), action.arguments)
        case SubAgent(prompt):
            return _named(offered(request, r"(.*\.)?spawn_agent"), {"message": prompt})
    return action


def _named(name: str, arguments: dict | str) -> Tool:
    namespace, _, tool = name.rpartition(".")
    return Tool(tool, arguments, namespace or None)


def _marked(mark: str, text: str) -> str:
    return "".join(f"{mark}{line}\n" for line in text.splitlines())


def _patch(change: str, request: Request) -> Tool:
    # Codex takes this command for a file change, whether or not the model has the patch tool.
    command = f"apply_patch <<'END_OF_PATCH'\n*** Begin Patch\n{change}*** End Patch\nEND_OF_PATCH"
    return tool_for(Shell(command), request)


def whole(request: Request, answer: Answer) -> dict:
    output = []
    if answer.thought:
        summary = [{"type": "summary_text", "text": answer.thought}]
        output.append({"type": "reasoning", "id": f"rs_{answer.id}", "summary": summary})
    if answer.text:
        content = [{"type": "output_text", "text": answer.text}]
        output.append({"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "content": content})
    if call := answer.call:
        item = {"call_id": f"call_{answer.id}", "name": call.name, "namespace": call.namespace}
        if isinstance(call.arguments, str):
            output.append(item | {"type": "custom_tool_call", "input": call.arguments})
        else:
            output.append(item | {"type": "function_call", "arguments": json.dumps(call.arguments)})
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    return {"id": f"resp_{answer.id}", "output": output, "usage": usage}


def events(request: Request, answer: Answer):
    response = whole(request, answer)
    yield {"type": "response.created", "response": {"id": response["id"]}}
    for item in response["output"]:
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}
