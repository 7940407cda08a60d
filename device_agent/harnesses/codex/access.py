"""Codex's sandboxes and approval policies as peerhail's access, and back."""

from typing import Self

from msgspec import Struct

from device_agent.harnesses.codex.wire import Policy, Resumed, ThreadSettings
from device_agent.model import WIDEST, Access, Level

READ_ONLY = "readOnly"
WORKSPACE = "workspaceWrite"
NO_SANDBOX = "dangerFullAccess"

# The kinds of request, in a granular policy, by which a chat can get out of its sandbox.
_WAYS_OUT = ("sandbox_approval", "request_permissions", "rules", "skill_approval")


class Permissions(Struct, frozen=True):
    sandbox: str
    policy: Policy
    reviewer: str = "user"

    @classmethod
    def of(cls, settings: Resumed | ThreadSettings) -> Self:
        sandbox = settings.sandbox if isinstance(settings, Resumed) else settings.sandbox_policy
        return cls(sandbox.type, settings.approval_policy, settings.approvals_reviewer)

    def _asks(self, *kinds: str) -> bool:
        if isinstance(self.policy, str):
            return self.policy != "never"
        return any(self.policy.get("granular", {}).get(kind, False) for kind in kinds)

    @property
    def access(self) -> Access:
        """A sandbox that we do not know counts as none."""
        asks = self._asks(*_WAYS_OUT)
        if self.sandbox == READ_ONLY:
            return Access(Level.READ_ONLY)
        if self.sandbox == WORKSPACE:
            return Access(Level.FULL if asks else Level.WORKSPACE_WRITE)
        return Access(Level.FULL, skips_prompts=not asks)

    @property
    def shows_forms(self) -> bool:
        """Otherwise Codex, or its reviewing model, may answer an MCP server's question by itself."""
        return self.reviewer == "user" and self._asks("mcp_elicitations")


def launch_settings(access: Access | None) -> dict[str, str]:
    """Named profiles, because Codex restores those when a chat is resumed, and not a bare `sandbox`.

    Full access with prompts is Codex's usual setting: its sandbox, and the person's say over the rest.
    """
    if not access:
        return {}
    if access == WIDEST:
        return {"permissions": ":danger-full-access", "approvalPolicy": "never"}
    return {
        "permissions": ":read-only" if access.level is Level.READ_ONLY else ":workspace",
        "approvalPolicy": "on-request" if access.level is Level.FULL else "never",
        "approvalsReviewer": "user",
    }
