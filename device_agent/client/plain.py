"""The calls that go to the agent as they are.

`make client` writes this file from the actions. Do not edit it.
"""

# mypy: disable-error-code="no-any-return"

from device_agent.client.pool import PATIENT_CALL_S, Pool
lazy from device_agent import results


class PlainCalls(Pool):
    def activity(self, address: str | None = None, *, count: int | None = None) -> list[results.Activity]:
        """The latest rows of this device's log, oldest first."""
        return self._call("activity", address=address, count=count)["activity"]

    def add_friend(self, name: str, invite: str) -> results.Pairing:
        return self._call("add_friend", name=name, invite=invite)

    def admin_token(self, *, revoke: bool = False) -> results.AdminToken:
        """A read-only token for the account's status endpoint, in place of this device's last."""
        return self._call("admin_token", revoke=revoke)

    def allow(
        self, sender: str, to: str, *, count: int | None = None, duration: float | None = None
    ) -> results.Grant:
        """Approves in advance `count` messages from one chat to another, for `duration` seconds."""
        return self._call("allow", sender=sender, to=to, count=count, duration=duration)["grant"]

    def approvals(self) -> list[results.Approval]:
        """The requests that wait for the person."""
        return self._call("approvals")["approvals"]

    def await_pairing(self, invite: str) -> results.Pairing:
        """Waits until an invite that this device made, for a device or a friend, is used."""
        return self._call("await_pairing", PATIENT_CALL_S, invite=invite)

    def chats(
        self,
        device: str | None = None,
        *,
        project: str | None = None,
        archived: bool = False,
        all: bool = False,
    ) -> results.Listing:
        """The chats of every device, newest activity first."""
        return self._call("chats", device=device, project=project, archived=archived, all=all)

    def console(self, *, one_use: bool = False) -> str:
        """The address of the local web page. It holds the page's key, which with `one_use` works once."""
        return self._call("console", one_use=one_use)["url"]

    def deny(self, id: str) -> None:
        self._call("deny", id=id)

    def devices(self) -> list[results.Device]:
        """This one first."""
        return self._call("devices")["devices"]

    def dismiss_proposal(self, id: str) -> None:
        self._call("dismiss_proposal", id=id)

    def end_grant(self, id: str) -> None:
        self._call("end_grant", id=id)

    def friends(self) -> list[results.Friend]:
        return self._call("friends")["friends"]

    def grants(self) -> list[results.Grant]:
        return self._call("grants")["grants"]

    def invite(self) -> results.Invitation:
        """For one new device, within ten minutes."""
        return self._call("invite")

    def invite_friend(self, name: str | None = None) -> results.Invitation:
        """`name` is your name for whoever uses the invite."""
        return self._call("invite_friend", name=name)

    def leave(self, *, force: bool = False) -> results.Status:
        """With `force`, also when the other devices cannot be told."""
        return self._call("leave", force=force)

    def messages(self, id: str | None = None, *, count: int | None = None) -> list[results.Report]:
        """What became of sent messages, oldest first. A chat sees only its own."""
        return self._call("messages", id=id, count=count)["messages"]

    def move(self, code: str) -> results.Status:
        """Points this device at the account's new broker, given a sign-up code or a member's invite."""
        return self._call("move", code=code)

    def orchestra(self) -> results.Orchestra:
        """The open proposals, and the roles that an orchestrator can run."""
        return self._call("orchestra")

    def ping(self, device: str) -> results.Ping:
        return self._call("ping", device=device)

    def read(self, address: str, *, turns: int | None = None) -> results.Reading:
        """A chat's latest turns, and the files that it touched."""
        return self._call("read", address=address, turns=turns)

    def remove_friend(self, name: str) -> None:
        self._call("remove_friend", name=name)

    def rename_device(self, name: str) -> results.Status:
        """A device can rename only itself."""
        return self._call("rename_device", name=name)

    def rename_friend(self, name: str, to: str) -> None:
        self._call("rename_friend", name=name, to=to)

    def revoke_device(self, device: str) -> results.Revocation:
        """Permanent. `added` lists the devices that it let in, which you may want to revoke too."""
        return self._call("revoke_device", device=device)

    def send_task(self, friend: str, text: str) -> results.Report:
        """The task runs once the friend approves it. Its result shows in `tasks`."""
        return self._call("send_task", PATIENT_CALL_S, friend=friend, text=text)

    def set_policy(
        self, device: str, *, messages: results.Reception | None = None, cap: results.Access | None = None
    ) -> results.DevicePolicy:
        """How this device treats another. What is left out stays as it is."""
        return self._call("set_policy", device=device, messages=messages, cap=cap)

    def start_proposal(
        self,
        id: str,
        *,
        brief: str | None = None,
        harness: str | None = None,
        access: results.Level | None = None,
    ) -> results.Chat:
        """Starts an orchestrator on a proposal, or on `brief` in place of the proposal's own."""
        return self._call(
            "start_proposal", PATIENT_CALL_S, id=id, brief=brief, harness=harness, access=access
        )["chat"]

    def status(self) -> results.Status:
        return self._call("status")

    def stop(self, address: str) -> results.Stopped:
        """Ends the running turn of a chat on this device."""
        return self._call("stop", PATIENT_CALL_S, address=address)

    def tasks(self) -> list[results.Task]:
        return self._call("tasks")["tasks"]

    def update(
        self,
        address: str | None = None,
        *,
        title: str | None = None,
        pinned: bool | None = None,
        archived: bool | None = None,
        private: bool | None = None,
    ) -> results.Chat:
        """Changes a chat on this device. What is left out stays as it is."""
        return self._call(
            "update",
            PATIENT_CALL_S,
            address=address,
            title=title,
            pinned=pinned,
            archived=archived,
            private=private,
        )["chat"]
