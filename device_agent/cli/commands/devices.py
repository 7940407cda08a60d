"""The account's devices: `devices` and `ping`."""

from device_agent.cli import prompts, screen
from device_agent.cli.command import YES, Run, command, level, option
from device_agent.errors import PeerhailError
lazy from device_agent.results import Access, Device, Policy, Revocation

_DEVICE = option("DEVICE", "another device's name or id")
_UNCAPPED = {"level": "full", "skips_prompts": True}


@command("devices list", "List the devices")
@command("devices", "List, rename, revoke or restrict the account's devices")
def devices(run: Run) -> None:
    run.show(run.client.devices(), _show_devices, "devices")


def _cap(cap: Access) -> str:
    return "none" if cap == _UNCAPPED else cap["level"] + ("" if cap["skips_prompts"] else ", with prompts")


def _restrictions(policy: Policy | None) -> str:
    if not policy:
        return ""
    messages = [f"messages: {policy['messages']}"] * (policy["messages"] != "accept")
    return "; ".join(messages + [f"cap: {_cap(policy['cap'])}"] * (policy["cap"] != _UNCAPPED))


def _show_devices(devices: list[Device]) -> None:
    rows = [
        (
            one["name"] + " (this device)" * one["self"],
            one["presence"] + " (stale)" * one["stale"],
            screen.relative(one["last_seen"]),
            one["id"],
            _restrictions(one["policy"]),
        )
        for one in devices
    ]
    screen.table("DEVICE, PRESENCE, LAST SEEN, ID, POLICY", rows, "There are no devices.")
    if any(one["stale"] for one in devices):
        screen.say("This device's link is down, so this is only what it last heard. See `peerhail doctor`.")


@command("devices rename", "Rename this device", option("NAME", "its new name"))
def rename(run: Run) -> None:
    status = run.client.rename_device(run.options.name)
    run.done(status, f"This device is now {status['device']['name']}.")


@command("devices revoke", "Cut a device off from the account, for good", _DEVICE, YES)
def revoke(run: Run) -> None:
    prompts.confirm(run, f"{run.options.device} will be cut off for good, and its waiting mail dropped.")
    revocation = run.client.revoke_device(run.options.device)
    run.show(revocation, _show_revocation)
    added = list(revocation["added"]) if run.interactive and not run.options.yes else []
    while added:
        device = added.pop(0)
        if prompts.agree(f"Revoke {device['name']} too?", default=False):
            _show_revocation(revocation := run.client.revoke_device(device["id"]))
            added += revocation["added"]


def _show_revocation(revocation: Revocation) -> None:
    name = revocation["revoked"]["name"]
    screen.say(
        f"Revoked {name}."
        if revocation["announced"]
        else f"This device no longer trusts {name}. The others will be told when the broker can be reached."
    )
    if added := ", ".join(device["name"] for device in revocation["added"]):
        screen.say(f"It had added {added}. Revoke any that you do not know.")


@command(
    "devices policy",
    "Show or set how this device treats another",
    _DEVICE,
    option(
        "--messages ACTION",
        "accept its messages, hold each for your approval, or refuse them",
        choices=("accept", "hold", "refuse"),
    ),
    level("credit its chats and its person with at most this access", "--cap LEVEL"),
    option("--cap-prompts", "never credit it with skipping prompts; --cap below full implies this"),
    option("--no-cap", "lift the cap"),
)
def policy(run: Run) -> None:
    options = run.options
    cap: Access | None = None
    if options.no_cap:
        if options.cap or options.cap_prompts:
            raise PeerhailError("usage", "Give either --no-cap or a cap, not both.")
        cap = {"level": "full", "skips_prompts": True}
    elif options.cap or options.cap_prompts:
        highest = options.cap or run.client.set_policy(options.device)["policy"]["cap"]["level"]
        cap = {"level": highest, "skips_prompts": highest == "full" and not options.cap_prompts}
    result = run.client.set_policy(options.device, messages=options.messages, cap=cap)
    rows = [
        ("Device", result["device"]),
        ("Messages", result["policy"]["messages"]),
        ("Access cap", _cap(result["policy"]["cap"])),
    ]
    run.show(result, lambda _: screen.fields(rows))


@command("ping", "Time a sealed round trip to another device", _DEVICE)
def ping(run: Run) -> None:
    answer = run.client.ping(run.options.device)
    run.show(answer, lambda _: screen.out(f"{answer['device']} answered in {answer['round_trip_ms']} ms."))
