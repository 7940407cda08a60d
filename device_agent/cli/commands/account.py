"""Entering and leaving an account: `invite`, `join`, `leave`, `move`, `recover` and `admin-token`."""

import os
import re
import sys
lazy from urllib.parse import urlsplit

from device_agent.cli import prompts, screen
from device_agent.cli.command import NAME, YES, Run, command, option
from device_agent.cli.commands.agent import join_by_code, offer_harnesses, show_status
from device_agent.text import one_line
lazy from device_agent.results import AdminToken, Invitation

NO_WAIT = option("--no-wait", "on a terminal, do not wait until it is used")


@command("invite", "Make an invite for a new device", NO_WAIT)
def invite(run: Run) -> None:
    present(run, run.client.invite(), "On the new device, run `peerhail join` and paste this invite.")


def present(run: Run, invitation: Invitation, instruction: str) -> None:
    """Shows an invite of either kind. On a terminal, waits for its use and shows the fingerprint."""
    if not run.as_json:
        screen.say(f"{instruction} It works once, within 10 minutes.\n\n")
    run.show(invitation, lambda _: screen.out(invitation["invite"]))
    if invitation["loopback_only"]:
        screen.say(f"\n{_how_to_open(run, invitation)}")
    if run.as_json or run.options.no_wait or not sys.stdout.isatty():
        return
    with screen.Spinner("Waiting until it is used. It still works after Ctrl-C."):
        pairing = run.client.await_pairing(invitation["invite"])
    screen.say(f"\nPaired with {one_line(pairing['name'])}. Check that it shows the same fingerprint:")
    screen.out(pairing["fingerprint"])


def _how_to_open(run: Run, invitation: Invitation) -> str:
    broker = run.client.status()["broker"]
    port = urlsplit(broker["url"]).port if broker else None
    where = "" if invitation["hosted"] else " on the device that hosts it"
    return (
        f"The broker can be reached from this machine only. To open it to others, with TLS, run this{where} "
        f"and then make a new invite:\n  peerhail up --listen 0.0.0.0:{port or 7420}"
    )


@command("join", "Join an account with an invite, or create one with a sign-up code", NAME)
def join(run: Run) -> None:
    run.show(join_by_code(run), show_status)
    offer_harnesses(run)


@command(
    "leave",
    "Take this device out of its account",
    option("--force", "also when the other devices cannot be told"),
    YES,
)
def leave(run: Run) -> None:
    if run.interactive:
        prompts.confirm(run, "This device will need a new invite to come back.")
    status = run.client.leave(force=run.options.force)
    run.done(status, "This device is in no account. Its own chats still work together.")


@command("move", "Point this device at the account's new broker")
def move(run: Run) -> None:
    code = prompts.secret("the new broker's sign-up code, or an invite from a device that has moved")
    with screen.Spinner("Moving"):
        status = run.client.move(code)
    run.show(status, show_status)


@command(
    "recover",
    "Reset an account to this one device, with its recovery code",
    NAME,
    option("--signup", "at another broker: also read its sign-up code"),
    option("--host", "at a broker hosted on this device"),
    option("--listen HOST:PORT", "where that hosted broker listens"),
    YES,
)
def recover(run: Run) -> None:
    options = run.options
    if run.interactive:
        prompts.confirm(run, "Every other device of the account will be cut off, and must pair again.")
    code, signup = prompts.secret("the recovery code"), None
    if options.signup and os.isatty(0):
        signup = prompts.secret("the broker's sign-up code")
    elif options.signup:
        code, signup = _from("recovery", code), _from("signup", code)
    with screen.Spinner("Recovering"):
        status = run.client.recover(
            code, signup=signup, host=options.host or bool(options.listen), **run.chosen("name", "listen")
        )
    run.show(status, show_status)


def _from(kind: str, paste: str) -> str:
    """The paste from its code of that kind on, whichever of the two comes first."""
    found = re.search(rf"peerhail\W*{kind}.*", paste, re.IGNORECASE | re.DOTALL)
    return found[0] if found else ""


@command(
    "admin-token",
    "Make a read-only token for the account's status endpoint",
    option("--revoke", "end this device's token, and make no new one"),
)
def admin_token(run: Run) -> None:
    run.show(run.client.admin_token(revoke=run.options.revoke), _show_token)


def _show_token(token: AdminToken) -> None:
    if not token["token"]:
        screen.say("This device's token is revoked.")
        return
    screen.out(token["token"])
    screen.say(
        f"It replaces this device's last. Send it as `Authorization: Bearer TOKEN` to\n  {token['url']}\n"
        f"or open the live page with this link, which holds the token:\n  {token['page']}"
    )
