"""The calls that start the agent, or that tell it of this shell and its folder."""

# mypy: disable-error-code="no-any-return"

import os

from device_agent.client.pool import PATIENT_CALL_S, Pool, environ
from device_agent.errors import PeerhailError
from device_agent.rpc import connect_or_start
from device_agent.text import legible
lazy from broker.protocol.codes import Invite, RecoveryCode, SignupCode
lazy from device_agent import launcher, results
lazy from device_agent.client.stopping import examine_stopped, stop_device
lazy from device_agent.pasted import pasted


class AccountCalls(Pool):
    def start_agent(self) -> None:
        """Starts the agent in the background unless it is running. Creates no account."""
        connect_or_start(self.home).close()
        launcher.write(self.home)  # an agent that was running may be from an installation that is gone

    def up(
        self,
        *,
        name: str | None = None,
        listen: str | None = None,
        public_url: str | None = None,
        create: bool = True,
        start: bool = True,
    ) -> results.Status:
        """Starts the agent. With `create` and no account yet, hosts a broker and creates one.

        Without `start`, it only sets up an agent that is running.
        """
        if start:
            self.start_agent()
        return self._call(
            "up", PATIENT_CALL_S, name=name, listen=listen, public_url=public_url, create=create
        )

    def down(self) -> bool:
        """Stops the agent and a hosted broker, and returns when they have ended. False if neither ran."""
        self.close()
        return stop_device(self.home)

    def join(self, code: str, *, name: str | None = None) -> results.Status:
        """Joins an invite's account, or creates one with a sign-up code. Starts the agent."""
        pasted(code, Invite, SignupCode)  # a mistyped one starts nothing
        self.start_agent()
        return self._call("join", code=code, name=name)

    def recover(
        self,
        code: str,
        *,
        signup: str | None = None,
        host: bool = False,
        name: str | None = None,
        listen: str | None = None,
    ) -> results.Status:
        """Resets the recovery code's account to this one device. Starts the agent.

        At the code's own broker, at the one that `signup` is from, or with `host` at one hosted here.
        """
        pasted(code, RecoveryCode)
        if signup is not None:
            pasted(signup, SignupCode)
        self.start_agent()
        return self._call(
            "recover", PATIENT_CALL_S, code=code, signup=signup, host=host, name=name, listen=listen
        )

    def harnesses(self) -> results.Harnesses:
        """Those that are connected, and those that are installed."""
        return self._call("harnesses", environ=environ())

    def connect(self, harness: str, *, dry_run: bool = False) -> results.Changes:
        """Adds peerhail to a harness's settings. Starts the agent."""
        self.start_agent()
        return self._call("connect", harness=harness, environ=environ(), dry_run=dry_run)

    def disconnect(self, harness: str) -> results.Changes:
        """Takes out what `connect` added. Starts the agent."""
        self.start_agent()
        return self._call("disconnect", harness=harness)

    def doctor(self) -> list[results.Check]:
        """What works, what does not, and the fix. Needs no running agent."""
        try:
            return self._call("doctor", environ=environ())["checks"]
        except PeerhailError as error:
            return examine_stopped(self.home, error)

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
