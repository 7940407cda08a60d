"""This device's agent: `up`, `down` and `status`."""

import os
import sys
lazy import signal
lazy import subprocess
lazy import termios
lazy import threading

from device_agent.cli import prompts, screen
from device_agent.cli.command import NAME, Run, command, option
from device_agent.client.pool import is_outage
from device_agent.errors import EXIT_FAILED, PeerhailError
lazy from device_agent import daemon
lazy from device_agent.cli.commands.tools import show_changes
lazy from device_agent.results import Status


@command(
    "up",
    "Start the agent; the first time, also a broker and an account",
    NAME,
    option(
        "--listen HOST:PORT",
        "where the hosted broker listens (default: 127.0.0.1:7420); 0.0.0.0:7420 opens it to other machines",
    ),
    option("--public-url URL", "the address at which other devices reach the hosted broker"),
    option("--no-create", "create no account, and host no new broker", dest="create", action="store_false"),
    option("--foreground", "run the agent in this process, until it is stopped"),
)
def up(run: Run) -> None:
    if run.options.foreground:
        _in_foreground(run)
    else:
        with screen.Spinner("Starting the agent"):
            run.client.start_agent()
        _set_up(run)


def _in_foreground(run: Run) -> None:
    exit_code = 0

    def set_up() -> None:
        nonlocal exit_code
        try:
            _set_up(run)
        except PeerhailError as error:
            if not is_outage(error):  # or the agent has been told to stop already
                exit_code = screen.failure(error, run.as_json)
        except KeyboardInterrupt, OSError:
            exit_code = EXIT_FAILED
        if exit_code:
            os.kill(os.getpid(), signal.SIGTERM)

    modes = termios.tcgetattr(0) if run.interactive else None

    def conclude() -> int:
        """Ctrl-C can end the agent while the set-up's prompt for a code has the echo off."""
        if modes and set_up_thread.is_alive():
            termios.tcsetattr(0, termios.TCSAFLUSH, modes)
        return exit_code

    # The agent changes folder, and what it starts must find the same home.
    os.environ["PEERHAIL_HOME"] = run.client.home.path
    set_up_thread = threading.Thread(target=set_up, daemon=True)
    daemon.run(run.client.home, set_up_thread.start, foreground=True, exit_code=conclude)


def _set_up(run: Run) -> None:
    options, before = run.options, run.client.status()
    is_new = options.create and not before["account"] and not before["removed"]
    question = "Create a new account here, or join the account of another of your devices?"
    if (
        is_new
        and run.interactive
        and not (options.listen or options.public_url)
        and prompts.choose(question, ("create", "join"), "create") == "join"
    ):
        status = join_by_code(run)
    else:
        status = _host(run)
    run.show(status, show_status)
    if is_new:
        offer_harnesses(run)


def join_by_code(run: Run) -> Status:
    code = prompts.secret("the invite (from `peerhail invite`) or sign-up code")
    with screen.Spinner("Joining"):
        return run.client.join(code, name=run.options.name)


def _host(run: Run, *, may_install: bool = True) -> Status:
    try:
        with screen.Spinner("Connecting"):
            return run.client.up(**run.chosen("name", "listen", "public_url", "create"), start=False)
    except PeerhailError as error:
        if error.code != "no_redis":
            raise
        if may_install and run.interactive and _install_redis():
            return _host(run, may_install=False)
        screen.say(f"The agent is running, for the chats on this device only. {error}")
        return run.client.status()


def _install_redis() -> bool:
    """`setup` shows what it would run, and asks."""
    screen.say("Hosting a broker needs a Redis server, and none is installed.")
    return subprocess.run([sys.executable, "-P", "-m", "broker", "setup"], check=False).returncode == 0


def offer_harnesses(run: Run) -> None:
    if not run.interactive:
        return
    harnesses = run.client.harnesses()
    for name in harnesses["found"]:
        question = f"Connect {name}, so that its chats can work with the others?"
        if name not in harnesses["connected"] and prompts.agree(question, default=True):
            try:
                show_changes(run.client.connect(name))
            except PeerhailError as error:
                screen.failure(error, as_json=False)


@command("down", "Stop the agent and a hosted broker")
def down(run: Run) -> None:
    stopped = run.client.down()
    run.done({"stopped": stopped}, "Stopped." if stopped else "Nothing was running.")


@command("status", "Show this device, its link, and what is waiting")
def status(run: Run) -> None:
    run.show(run.client.status(), show_status)


def show_status(status: Status) -> None:
    device, broker, mail = status["device"], status["broker"], status["waiting"]
    no_account = "none: this device was removed" if status["removed"] else "none"
    hosted = f" (hosted here, process {broker['pid']})" if broker and "pid" in broker else ""
    screen.fields(
        [
            ("Device", f"{device['name']} ({device['id']})"),
            ("Account", status["account"] or f"{no_account}; `peerhail join` joins one"),
            ("Agent", f"running (process {status['pid']}, version {status['version']})"),
            ("Link", status["link"] if status["account"] else None),
            ("Last error", status["link_error"]),
            ("Broker", broker["url"] + hosted if broker else None),
            ("Harnesses", ", ".join(status["harnesses"]) or "none; `peerhail connect HARNESS` adds one"),
            ("Waiting mail", f"{mail['outgoing']} outgoing, {mail['incoming']} incoming"),
            (
                "Approvals",
                f"{status['approvals']}; see `peerhail approvals`" if status["approvals"] else None,
            ),
            ("Config error", status["config_error"]),
            ("Fingerprint", status.get("fingerprint")),
        ]
    )
    if "fingerprint" in status:
        screen.say("\nCheck that the inviting device shows the same fingerprint.")
    if "recovery_code" in status:
        screen.say(
            "\nThis recovery code is shown once. Keep it secret and safe: with `peerhail recover`, "
            "it takes the account back when every device is lost."
        )
        screen.out(status["recovery_code"])
        screen.say("\nTo add another device, run `peerhail invite`.")
