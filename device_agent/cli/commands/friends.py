"""`friends`: other accounts that can send a task and get its result."""

from device_agent.cli import prompts, screen
from device_agent.cli.command import Run, command, option
from device_agent.cli.commands.account import NO_WAIT, present
from device_agent.cli.commands.messages import conclude
from device_agent.text import one_line
lazy from device_agent.results import Friend, Pairing, Task

_FRIEND = option("NAME", "your own name for the friend")


@command("friends list", "List your friends")
@command("friends", "Exchange tasks with other people's accounts")
def friends(run: Run) -> None:
    run.show(run.client.friends(), _show_friends, "friends")


def _show_friends(friends: list[Friend]) -> None:
    rows = [(friend["name"], friend["account"]) for friend in friends]
    screen.table("FRIEND, ACCOUNT", rows, "No friends yet. `peerhail friends invite` makes an invite.")


@command(
    "friends invite",
    "Make an invite for a friend",
    option("[NAME]", "your own name for whoever uses it"),
    NO_WAIT,
)
def invite(run: Run) -> None:
    invitation = run.client.invite_friend(run.options.name)
    present(run, invitation, "Your friend runs `peerhail friends add NAME` and pastes this invite.")


@command("friends add", "Accept a friend's invite", _FRIEND)
def add(run: Run) -> None:
    run.show(run.client.add_friend(run.options.name, prompts.secret("your friend's invite")), _show_pairing)


def _show_pairing(pairing: Pairing) -> None:
    screen.say(f"{pairing['name']} is now a friend. Check that they see the same fingerprint:")
    screen.out(pairing["fingerprint"])


@command("friends rename", "Change your name for a friend", _FRIEND, option("NEW", "the new name"))
def rename(run: Run) -> None:
    run.client.rename_friend(run.options.name, run.options.new)
    run.show(run.client.friends(), _show_friends, "friends")


@command("friends remove", "End a friendship", _FRIEND)
def remove(run: Run) -> None:
    run.client.remove_friend(run.options.name)
    run.done({"removed": run.options.name}, "The friendship has ended.")


@command(
    "friends send",
    "Send a friend a task, which runs once they approve it",
    _FRIEND,
    option("TEXT", "the task, or - to read it from stdin"),
)
def send(run: Run) -> int:
    return conclude(run, run.client.send_task(run.options.name, prompts.text(run.options.text)))


@command("friends tasks", "List the tasks sent and received, with their results")
def tasks(run: Run) -> None:
    run.show(run.client.tasks(), _show_tasks, "tasks")


def _show_tasks(tasks: list[Task]) -> None:
    for task in tasks:
        way = "to" if task["direction"] == "sent" else "from"
        heading = f"{task['id']}: {way} {task['friend']}, {screen.relative(task['at'])}, {task['state']}."
        result = f"Result:\n{screen.quoted(task['result'])}\n" if task["result"] else ""
        heading = one_line(f"{heading} {task['reason'] or ''}")
        screen.out(f"{heading}\n{screen.quoted(task['text'])}\n{result}\n")
    if not tasks:
        screen.say("There are no tasks.")
