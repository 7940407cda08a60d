import json

import pytest

from device_agent.harnesses.codex import rollout
from device_agent.harnesses.codex.access import NO_SANDBOX, READ_ONLY, WORKSPACE, Permissions, launch_settings
from device_agent.model import NARROWEST, WIDEST, Access, Level

FULL = Access(Level.FULL)
SANDBOXED = Access(Level.WORKSPACE_WRITE)


def granular(**kinds):
    return {"granular": {"sandbox_approval": False, "rules": False, "mcp_elicitations": False, **kinds}}


@pytest.mark.parametrize(
    ("sandbox", "policy", "access"),
    [
        (READ_ONLY, "on-request", NARROWEST),
        (READ_ONLY, "never", NARROWEST),
        (WORKSPACE, "on-request", FULL),
        (WORKSPACE, "untrusted", FULL),
        (WORKSPACE, "never", SANDBOXED),
        (WORKSPACE, granular(mcp_elicitations=True), SANDBOXED),
        (WORKSPACE, granular(request_permissions=True), FULL),
        (NO_SANDBOX, "on-request", FULL),
        (NO_SANDBOX, "never", WIDEST),
        (NO_SANDBOX, granular(), WIDEST),
        ("externalSandbox", "never", WIDEST),
        ("notInventedYet", "never", WIDEST),
    ],
)
def test_access_follows_the_sandbox_and_whether_the_chat_can_ask_for_more(sandbox, policy, access):
    """Promise 6."""
    assert Permissions(sandbox, policy).access == access


@pytest.mark.parametrize(
    ("policy", "reviewer", "shown"),
    [
        ("on-request", "user", True),
        ("on-request", "auto_review", False),
        ("never", "user", False),
        (granular(sandbox_approval=True), "user", False),
        (granular(mcp_elicitations=True), "user", True),
    ],
)
def test_a_form_counts_as_shown_only_when_nothing_but_a_person_answers_it(policy, reviewer, shown):
    assert Permissions(WORKSPACE, policy, reviewer).shows_forms is shown


@pytest.mark.parametrize("level", Level)
@pytest.mark.parametrize("skips_prompts", [False, True])
def test_a_chat_is_started_at_the_level_asked_for_and_never_wider(level, skips_prompts):
    """Promise 6."""
    settings = launch_settings(bound := Access(level, skips_prompts))
    sandbox = {":read-only": READ_ONLY, ":workspace": WORKSPACE, ":danger-full-access": NO_SANDBOX}
    given = Permissions(sandbox[settings["permissions"]], settings["approvalPolicy"]).access
    assert given.level is level and not given.wider_than(bound)


def settings(policy, *writable):
    entries = [{"path": {"type": "special", "value": {"kind": kind}}, "access": "write"} for kind in writable]
    profile = {"type": "managed", "file_system": {"type": "restricted", "entries": entries}}
    return {"approval_policy": policy, "permission_profile": profile}


def line(kind, payload):
    return json.dumps({"type": kind, "payload": payload}, separators=(",", ":")).encode() + b"\n"


def applied(payload):
    return line("event_msg", {"type": "thread_settings_applied", "thread_settings": payload})


@pytest.mark.parametrize(
    ("rest", "access"),
    [
        (b"", NARROWEST),
        (applied(settings("never", "tmpdir")), SANDBOXED),
        (applied(settings("never", "root")), WIDEST),
        (applied({"approval_policy": "never", "permission_profile": {"type": "disabled"}}), WIDEST),
        (applied(settings("never", "root"))[:-9], NARROWEST),
        (
            line("event_msg", {"type": "item_completed", "thread_settings": settings("never", "root")}),
            NARROWEST,
        ),
    ],
    ids=["turn", "changed", "root", "unsandboxed", "half written", "a tool's output"],
)
def test_the_last_whole_settings_in_a_log_count(tmp_path, rest, access):
    log = tmp_path / "rollout.jsonl"
    log.write_bytes(line("turn_context", settings("on-request")) + rest)
    assert rollout.last_permissions(str(log)).access == access


def test_only_the_end_of_a_huge_log_is_searched(tmp_path):
    log = tmp_path / "rollout.jsonl"
    with log.open("wb") as file:
        file.write(line("turn_context", settings("never", "root")))
        file.truncate(700 << 20)
    assert rollout.last_permissions(str(log)) is None
    with log.open("ab") as file:
        file.write(b"\n" + line("turn_context", settings("never")))
    assert rollout.last_permissions(str(log)).access == NARROWEST


def test_a_missing_or_empty_log_tells_nothing(tmp_path):
    log = tmp_path / "rollout.jsonl"
    assert rollout.last_permissions(str(log)) is None
    log.touch()
    assert rollout.last_permissions(str(log)) is None
