"""What docs/architecture.md promises of the source, beyond what import-linter holds."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import device_agent
from device_agent import actions
from device_agent.dispatch.action import ACTIONS, Who
from device_agent.dispatch.tool import TOOLS
from device_agent.harnesses.base import Line
from device_agent.mcp import marks
from device_agent.rules.activity import Step
from device_agent.rules.caller import Caller

PACKAGE = Path(device_agent.__file__).parent
TREES = {path.relative_to(PACKAGE.parent): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}

actions.declare_all()


def test_no_modules_import_each_other_in_a_circle():
    names = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in TREES}
    graph = defaultdict(set)
    for name, path in names.items():
        for node in ast.walk(TREES[path]):
            if isinstance(node, ast.ImportFrom):
                whole = (f"{node.module}.{one.name}" for one in node.names)
                graph[name] |= {one if one in names else node.module for one in whole}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > len(names)


def test_only_the_agent_subscribes_one_part_to_another():
    subscribers = {
        path.as_posix()
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in ("listen", "handle")
        if path.parts[1] != "cli"  # `Client.listen` is another thing
    }
    assert subscribers == {"device_agent/agent.py", "device_agent/store/shelf.py"}


async def test_every_action_can_be_given_what_it_needs(desk):
    for action in ACTIONS.values():
        assert action.policy.get("about") in (None, *action.request.__struct_fields__)
        assert all(desk.agent.parts[need] is not None for need in {*action.needs} - {Caller, Step, Line})


def test_a_tool_is_a_logged_action_that_a_chat_may_take():
    assert all(one.action.who in (Who.ACTOR, Who.CHAT) and one.action.policy["log"] for one in TOOLS.values())
    assert all(TOOLS[name].action.policy["reads"] for name in marks.READING_TOOLS)


def test_the_consoles_key_cannot_invite_grant_revoke_or_change_settings():
    assert {name for name, action in ACTIONS.items() if action.policy.get("console")} == {
        *("status", "devices", "friends", "tasks", "approvals", "orchestra", "activity"),
        *("chats", "recent_chats", "conversation", "traffic", "send", "send_task", "stop", "update"),
        *("approve", "deny", "start_proposal", "dismiss_proposal"),
    }
