"""What joins peerhail to other programs: harnesses, MCP clients, the browser and the shell. And `doctor`."""

import os
lazy import webbrowser

lazy import shtab

from device_agent.cli import screen
from device_agent.cli.command import Run, command, level, option
from device_agent.errors import EXIT_FAILED, PeerhailError
lazy from device_agent.cli.parser import whole_parser
lazy from device_agent.mcp import pipe
lazy from device_agent.results import Changes, Check

_HARNESS = option("HARNESS", "claude, codex, gemini, opencode, cursor, devin, grok, or one from config.toml")
_SHELLS = ("bash", "zsh", "tcsh")


@command(
    "connect",
    "Add peerhail to a harness, such as Claude Code or Codex",
    _HARNESS,
    option("--dry-run", "show the changes, and make none"),
)
def connect(run: Run) -> None:
    run.show(run.client.connect(run.options.harness, dry_run=run.options.dry_run), show_changes)


@command("disconnect", "Take peerhail out of a harness", _HARNESS)
def disconnect(run: Run) -> None:
    run.show(run.client.disconnect(run.options.harness), show_changes)


def show_changes(result: Changes) -> None:
    for change in result["changes"]:
        screen.out(change)
    if result.get("dry_run"):
        screen.say("This was a dry run, so nothing was changed.")
    else:
        screen.say(f"{result['harness']} is {'connected' if 'dry_run' in result else 'disconnected'}.")
    for note in result.get("notes", ()):
        screen.say(note)


@command(
    "mcp",
    "Serve MCP on stdin and stdout",
    option("--as NAME", "make the client a chat with this title", dest="name"),
    level("with --as: declare how much it can change (default: full)"),
    option("--skip-prompts", "with --as: declare that it acts without asking anyone", dest="skips_prompts"),
)
def mcp(run: Run) -> int:
    if not run.options.name and (run.options.access or run.options.skips_prompts):
        raise PeerhailError("usage", "--access and --skip-prompts describe the chat of --as NAME. Add that.")
    return pipe.run(run.client.home, **run.chosen("name", "access", "skips_prompts"))


@command("console", "Open the local web page", option("--no-open", "only print its address"))
def console(run: Run) -> None:
    url = run.client.console()
    run.show(url, screen.out, "url")
    # Other users can read the browser's command line, so the address there works once.
    if not (run.as_json or run.options.no_open or webbrowser.open(run.client.console(one_use=True))):
        screen.say("No browser was found. Open that address in one on this machine.")


@command("doctor", "Check the agent, the link, the devices and the harnesses")
def doctor(run: Run) -> int:
    with screen.Spinner("Checking"):
        checks = run.client.doctor()
    run.show(checks, _show_checks, "checks")
    return 0 if all(check["ok"] for check in checks) else EXIT_FAILED


def _show_checks(checks: list[Check]) -> None:
    rows = [
        (
            check["subject"],
            "ok" if check["ok"] else "failed",
            check["finding"] + (f" Next: {check['fix']}" if check["fix"] else ""),
        )
        for check in checks
    ]
    screen.table("CHECK, RESULT, FINDING", rows, "There was nothing to check.")


@command(
    "completion",
    "Print a shell's completion script",
    option("[SHELL]", f"{', '.join(_SHELLS)} (default: your own)", choices=_SHELLS),
)
def completion(run: Run) -> None:
    shell = run.options.shell or os.path.basename(os.environ.get("SHELL", ""))
    if shell not in _SHELLS:
        raise PeerhailError("usage", f"Name the shell: `peerhail completion {'|'.join(_SHELLS)}`.")
    run.show(shtab.complete(whole_parser(), shell), screen.out, "script")
