"""The calls for this device's agent, its account and its harnesses."""

from device_agent.client.pool import PATIENT_CALL_S, Pool, environ
from device_agent.errors import PeerhailError
from device_agent.rpc import connect_or_start
lazy from device_agent import results


class AccountCalls(Pool):
    def start_agent(self) -> None:
        """Starts the agent in the background unless it is running. Creates no account."""
        from device_agent import launcher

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
        status: results.Status = self._call(
            "up", PATIENT_CALL_S, name=name, listen=listen, public_url=public_url, create=create
        )
        return status

    def down(self) -> bool:
        """Stops the agent and a hosted broker, and returns when they have ended. False if neither ran."""
        from device_agent.client.stopping import stop_device

        self.close()
        return stop_device(self.home)

    def status(self) -> results.Status:
        status: results.Status = self._call("status")
        return status

    def invite(self) -> results.Invitation:
        """For one new device, within ten minutes."""
        invitation: results.Invitation = self._call("invite")
        return invitation

    def await_pairing(self, invite: str) -> results.Pairing:
        """Waits until an invite that this device made, for a device or a friend, is used."""
        pairing: results.Pairing = self._call("await_pairing", PATIENT_CALL_S, invite=invite)
        return pairing

    def join(self, code: str, *, name: str | None = None) -> results.Status:
        """Joins an invite's account, or creates one with a sign-up code. Starts the agent."""
        from broker.protocol.codes import Invite, SignupCode
        from device_agent.pasted import pasted

        pasted(code, Invite, SignupCode)  # a mistyped one starts nothing
        self.start_agent()
        status: results.Status = self._call("join", code=code, name=name)
        return status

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
        from broker.protocol.codes import RecoveryCode, SignupCode
        from device_agent.pasted import pasted

        pasted(code, RecoveryCode)
        if signup is not None:
            pasted(signup, SignupCode)
        self.start_agent()
        status: results.Status = self._call(
            "recover", PATIENT_CALL_S, code=code, signup=signup, host=host, name=name, listen=listen
        )
        return status

    def leave(self, *, force: bool = False) -> results.Status:
        """With `force`, also when the other devices cannot be told."""
        status: results.Status = self._call("leave", force=force)
        return status

    def move(self, code: str) -> results.Status:
        """Points this device at the account's new broker, given a sign-up code or a member's invite."""
        status: results.Status = self._call("move", code=code)
        return status

    def admin_token(self, *, revoke: bool = False) -> results.AdminToken:
        """A read-only token for the account's status endpoint, in place of this device's last."""
        token: results.AdminToken = self._call("admin_token", revoke=revoke)
        return token

    def devices(self) -> list[results.Device]:
        """This one first."""
        devices: list[results.Device] = self._call("devices")["devices"]
        return devices

    def rename_device(self, name: str) -> results.Status:
        """A device can rename only itself."""
        status: results.Status = self._call("rename_device", name=name)
        return status

    def revoke_device(self, device: str) -> results.Revocation:
        """Permanent. `added` lists the devices that it let in."""
        revocation: results.Revocation = self._call("revoke_device", device=device)
        return revocation

    def ping(self, device: str) -> results.Ping:
        ping: results.Ping = self._call("ping", device=device)
        return ping

    def harnesses(self) -> results.Harnesses:
        """Those that are connected, and those that are installed."""
        harnesses: results.Harnesses = self._call("harnesses", environ=environ())
        return harnesses

    def connect(self, harness: str, *, dry_run: bool = False) -> results.Changes:
        """Adds peerhail to a harness's settings. Starts the agent."""
        self.start_agent()
        changes: results.Changes = self._call("connect", harness=harness, environ=environ(), dry_run=dry_run)
        return changes

    def disconnect(self, harness: str) -> results.Changes:
        """Takes out what `connect` added. Starts the agent."""
        self.start_agent()
        changes: results.Changes = self._call("disconnect", harness=harness)
        return changes

    def console(self, *, one_use: bool = False) -> str:
        """The address of the local web page. It holds the page's key, which with `one_use` works once."""
        url: str = self._call("console", one_use=one_use)["url"]
        return url

    def doctor(self) -> list[results.Check]:
        """What works, what does not, and the fix. Needs no running agent."""
        try:
            checks: list[results.Check] = self._call("doctor", environ=environ())["checks"]
        except PeerhailError as error:
            from device_agent.client.stopping import examine_stopped

            return examine_stopped(self.home, error)
        return checks
