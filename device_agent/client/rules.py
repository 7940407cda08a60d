"""The calls for the person's say: approvals, grants, policies, privacy and friends."""

import os

from device_agent.client.pool import PATIENT_CALL_S, Pool
from device_agent.text import legible
lazy from device_agent import results


class RuleCalls(Pool):
    def approvals(self) -> list[results.Approval]:
        """The requests that wait for the person."""
        approvals: list[results.Approval] = self._call("approvals")["approvals"]
        return approvals

    def approve(
        self, id: str, *, project: str = ".", access: results.Level = "read-only", harness: str | None = None
    ) -> None:
        """`project`, `access` and `harness` say where and how a friend's task runs."""
        terms = {"folder": legible(os.path.realpath(project)), "access": access, "harness": harness}
        self._call("approve", PATIENT_CALL_S, id=id, terms=terms)

    def deny(self, id: str) -> None:
        self._call("deny", id=id)

    def allow(
        self, sender: str, to: str, *, count: int | None = None, duration: float | None = None
    ) -> results.Grant:
        """Approves in advance `count` messages from one chat to another, for `duration` seconds."""
        grant: results.Grant = self._call("allow", sender=sender, to=to, count=count, duration=duration)[
            "grant"
        ]
        return grant

    def grants(self) -> list[results.Grant]:
        grants: list[results.Grant] = self._call("grants")["grants"]
        return grants

    def end_grant(self, id: str) -> None:
        self._call("end_grant", id=id)

    def set_policy(
        self, device: str, *, messages: results.Reception | None = None, cap: results.Access | None = None
    ) -> results.DevicePolicy:
        """How this device treats another. What is left out stays as it is."""
        policy: results.DevicePolicy = self._call("set_policy", device=device, messages=messages, cap=cap)
        return policy

    def private_folders(self, *, add: str | None = None, remove: str | None = None) -> list[str]:
        """The folders whose chats no other chat or device can see."""
        folders: list[str] = self._call(
            "private_folders",
            add=add and legible(os.path.realpath(add)),
            remove=remove and legible(os.path.abspath(remove)),
        )["folders"]
        return folders

    def activity(self, address: str | None = None, *, count: int | None = None) -> list[results.Activity]:
        """The latest rows of this device's log, oldest first."""
        rows: list[results.Activity] = self._call("activity", address=address, count=count)["activity"]
        return rows

    def friends(self) -> list[results.Friend]:
        friends: list[results.Friend] = self._call("friends")["friends"]
        return friends

    def invite_friend(self, name: str | None = None) -> results.Invitation:
        """`name` is your name for whoever uses the invite."""
        invitation: results.Invitation = self._call("friend_invite", name=name)
        return invitation

    def add_friend(self, name: str, invite: str) -> results.Pairing:
        pairing: results.Pairing = self._call("add_friend", name=name, invite=invite)
        return pairing

    def rename_friend(self, name: str, to: str) -> None:
        self._call("rename_friend", name=name, to=to)

    def remove_friend(self, name: str) -> None:
        self._call("remove_friend", name=name)

    def send_task(self, friend: str, text: str) -> results.Report:
        """The task runs once the friend approves it. Its result shows in `tasks`."""
        report: results.Report = self._call("send_task", PATIENT_CALL_S, friend=friend, text=text)
        return report

    def tasks(self) -> list[results.Task]:
        tasks: list[results.Task] = self._call("tasks")["tasks"]
        return tasks
