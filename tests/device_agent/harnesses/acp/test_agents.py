import itertools
import json
import random
from fnmatch import fnmatchcase

import pytest

from device_agent.config import AcpAgent, Settings
from device_agent.harnesses.acp import opencode, permissions, wire
from device_agent.harnesses.acp.agents import BUILT_IN, Agent, entry
from device_agent.model import Access, Level

MODES = ["default", "autoEdit", "yolo", "plan", "build", "peerhail-ask", "peerhail-read-only", "ask"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_first_mode_within_a_bound_is_the_widest_that_is_not_wider(name):
    """Promise 6."""
    agent = Agent(name, BUILT_IN[name])
    for level, skips, current in itertools.product(Level, (False, True), MODES):
        bound = Access(level, skips)
        found = [agent.access(mode) for mode in agent.modes_within(bound, current, MODES)]
        assert not any(access.wider_than(bound) or access.wider_than(found[0]) for access in found)


def test_a_plan_mode_is_read_only_only_where_it_is_known_to_block_writes():
    read_only = {name for name in BUILT_IN if Agent(name, BUILT_IN[name]).access("plan").level == "read-only"}
    assert read_only == {"gemini"}


def test_the_config_amends_a_built_in_agent_and_the_persons_own_json_is_kept(monkeypatch):
    monkeypatch.setenv("CONTENT", '{"model": "mine", "agent": {"mine": {}}}')
    env = {"EXTRA": "1", "CONTENT": {"agent": {"added": {}}}}
    agent = Agent(
        "opencode", entry("opencode", Settings(acp={"opencode": AcpAgent(folds_prompts=False, env=env)}))
    )
    assert (agent.command, agent.entry.folds_prompts) == (["opencode", "acp"], False)
    environ = agent.environment()
    content = json.loads(environ["CONTENT"])
    assert (environ["EXTRA"], content["model"], set(content["agent"])) == ("1", "mine", {"mine", "added"})


def decision(layers, tool, argument):
    """As OpenCode decides: the last rule that matches, and otherwise "allow"."""
    found = "allow"
    for layer in layers:
        for tools, rule in ({"*": layer} if isinstance(layer, str) else layer).items():
            for pattern, action in ({"*": rule} if isinstance(rule, str) else rule).items():
                if fnmatchcase(tool, tools) and fnmatchcase(argument, pattern):
                    found = action
    return found


@pytest.mark.parametrize("most", ["ask", "deny"])
def test_our_opencode_modes_allow_no_change_unasked_and_keep_denied_what_the_person_denies(most):
    """Promise 6."""
    names = ["*", "bash", "b*", "r*", "*_*", "*_send", "my_mail_*", "peerhail_send", "read", "build"]
    actions = ["allow", {"rm *": "deny"}, {"*": "deny", "ls": "allow"}]
    free = [("peerhail_send", "*"), ("read", "ls"), ("read", "rm x")]
    changing = [("bash", "ls"), ("bash", "rm x"), ("edit", "ls"), ("my_mail_send", "*")]
    unknown = [(tool, "*") for tool in ("build", "bashful", "reader_send", "task")]
    chance = random.Random(1)
    for _ in range(3000):
        chosen, rules = chance.choices(names, k=3), chance.choices(actions, k=3)
        theirs = [dict(zip(chosen[:2], rules, strict=False)), {chosen[2]: rules[2]}]
        ours = [*theirs, opencode.rules(theirs, ["my.mail"], most)]
        for call in (*free, *changing, *unknown):
            before, after = decision(theirs, *call), decision(ours, *call)
            wanted = "deny" if before == "deny" or call in unknown else before if call in free else most
            # A pattern that names no server cannot be told from one for custom tools.
            assert after == wanted or (after == "deny" and "*_send" in chosen), (theirs, call)
    assert decision([opencode.rules([], [], most)], "read", "app/.env") == "ask"


@pytest.mark.parametrize(
    ("name", "call", "first_title", "ours"),
    [
        ("opencode", {"title": "peerhail_read_chat", "kind": "other"}, "peerhail_read_chat", True),
        ("opencode", {"title": "peerhail_x; rm -r .", "kind": "execute"}, "bash", False),
        ("opencode", {"title": "peerhail_x", "kind": "other"}, "skill", False),
        ("gemini", {"_meta": {"gemini-cli": {"mcp": {"server_name": "peerhail"}}}}, None, True),
        ("gemini", {"_meta": {"gemini-cli": {"mcp": {"server_name": "peerhail2"}}}}, None, False),
        ("cursor", {"title": "peerhail_read_chat", "kind": "other"}, "peerhail_read_chat", False),
    ],
)
def test_only_our_own_tools_pass_without_the_person(name, call, first_title, ours):
    assert permissions.is_for_peerhail(BUILT_IN[name], wire.Permission(call, []), first_title) == ours
