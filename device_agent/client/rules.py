"""The person's calls that name a folder, which the agent needs as a whole path."""

# mypy: disable-error-code="no-any-return"

import os

from device_agent.client.pool import PATIENT_CALL_S, Pool
from device_agent.text import legible
lazy from device_agent import results


class RuleCalls(Pool):
    def approve(
        self, id: str, *, project: str = ".", access: results.Level = "read-only", harness: str | None = None
    ) -> None:
        """`project`, `access` and `harness` say where and how a friend's task runs."""
        terms = {"folder": legible(os.path.realpath(project)), "access": access, "harness": harness}
        self._call("approve", PATIENT_CALL_S, id=id, terms=terms)

    def private_folders(self, *, add: str | None = None, remove: str | None = None) -> list[str]:
        """The folders whose chats no other chat or device can see."""
        return self._call(
            "private_folders",
            add=add and legible(os.path.realpath(add)),
            remove=remove and legible(os.path.abspath(remove)),
        )["folders"]
