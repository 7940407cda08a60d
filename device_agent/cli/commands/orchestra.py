"""`orchestra`: the proposals that chats have made, and the roles that an orchestrator can run."""

from device_agent.cli import prompts, screen
from device_agent.cli.command import Run, command, level, option
from device_agent.cli.commands.changes import show_started
from device_agent.text import one_line
lazy from device_agent.results import Proposal, Role

_ID = option("ID", "a proposal's id")


@command("orchestra list", "List the open proposals")
@command("orchestra", "List, start or dismiss proposed Orchestra work")
def proposals(run: Run) -> None:
    run.show(run.client.orchestra()["proposals"], _show_proposals, "proposals")


def _show_proposals(proposals: list[Proposal]) -> None:
    for one in proposals:
        place = f", in {one['folder']}" if one["folder"] else ""
        heading = f"{one['id']}: from {one['chat']}, {screen.relative(one['proposed_at'])}{place}"
        screen.out(f"{one_line(heading)}\n{screen.quoted(one['brief'])}\n\n")
    screen.say("Run `peerhail orchestra start ID` or `dismiss ID`." if proposals else "No proposal is open.")


@command(
    "orchestra start",
    "Start an orchestrator on a proposal",
    _ID,
    option("--brief TEXT", "use this in place of the proposal's brief; - reads it from stdin"),
    option("--harness HARNESS", "a connected harness (default: the proposer's)"),
    level("how much the orchestrator may change"),
)
def start(run: Run) -> None:
    brief = run.options.brief and prompts.text(run.options.brief)
    with screen.Spinner("Starting the orchestrator"):
        chat = run.client.start_proposal(run.options.id, brief=brief, **run.chosen("harness", "access"))
    run.show(chat, show_started, "chat")


@command("orchestra dismiss", "Drop a proposal", _ID)
def dismiss(run: Run) -> None:
    run.client.dismiss_proposal(run.options.id)
    run.done({"dismissed": run.options.id}, "Dismissed.")


@command("orchestra roles", "List the roles")
def roles(run: Run) -> None:
    run.show(run.client.orchestra()["roles"], _show_roles, "roles")


def _show_roles(roles: dict[str, Role]) -> None:
    rows = [
        (
            name,
            role["access"] + ", no prompts" * role["skips_prompts"],
            role["harness"],
            role["model"],
            role["instructions"],
        )
        for name, role in roles.items()
    ]
    screen.table("ROLE, ACCESS, HARNESS, MODEL, INSTRUCTIONS", rows, "There are no roles.")
