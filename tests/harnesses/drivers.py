"""What test_conformance.py needs to know of each harness: how a chat opens, works and closes in it."""

import shlex
import shutil
from contextlib import suppress

import psutil

from tests.harnesses.claude import Claude
from tests.harnesses.codex_chats import FULL_ACCESS, daemon, kill_terminal, open_chat
from tests.rig import Say


class Driver:
    """Runs one chat, in a project of its own. The defaults suit a harness that talks to the rig's model."""

    name: str
    can: set[str]
    skips_prompts = True  # its access is full
    has_tools = True  # it calls peerhail over MCP too

    def __init__(self, desk, model):
        self.desk, self.model = desk, model
        self.folder = desk.machine.new_project("conformance")

    def open(self):
        """Returns the id of a chat that takes mail."""
        raise NotImplementedError

    def close(self):
        """Behind peerhail's back."""
        raise NotImplementedError

    def script(self, *steps):
        """A text that makes the chat take these steps."""
        return self.model.script(*steps)

    def times_shown(self, text):
        """How often a message with this text is in the chat's context."""
        quoted = "\n".join(f"> {line}" for line in text.split("\n"))
        return max((request.count(quoted) for request in self.model.requests), default=0)

    def own_title(self, id):
        """As the harness itself has it. Needed only if it can rename."""
        raise NotImplementedError

    def own_archive(self):
        """The ids in it. Needed only if it can archive."""
        raise NotImplementedError


class ClaudeDriver(Driver):
    name = "claude"
    can = {"message", "mid-turn", "stop", "start", "fork"}
    skips_prompts = False

    def open(self):
        self.desk.connect(self.name)
        self._claude = Claude(self.desk, cwd=self.folder)
        return self._claude.id

    def close(self):
        self._claude.kill()


class CodexDriver(Driver):
    name = "codex"
    can = {"message", "mid-turn", "stop", "start", "fork", "rename", "archive"}

    def open(self):
        self.desk.connect(self.name)
        self._terminal, chat = open_chat(self.desk, FULL_ACCESS, cwd=self.folder)
        return chat["id"]

    def close(self):
        kill_terminal(self._terminal)

    def own_title(self, id):
        with daemon(self.desk.machine) as call:
            return call("thread/read", threadId=id)["thread"]["name"]

    def own_archive(self):
        with daemon(self.desk.machine) as call:
            return [thread["id"] for thread in call("thread/list", archived=True)["data"]]


class AcpDriver(Driver):
    def open(self):
        self.desk.connect(self.name)
        plan = {"harness": self.name, "folder": str(self.folder), "access": "full", "skips_prompts": True}
        return self.desk.call("start", plan={"text": "Begin.", **plan})["chat"]["id"]

    def close(self):
        """With its folder still there, it would only be asleep."""
        machine = self.desk.machine
        programs = [one for one in machine.processes() if one.info["cwd"] == str(self.folder)]
        shutil.rmtree(self.folder)
        for program in programs:
            with suppress(psutil.NoSuchProcess):
                program.kill()


class GeminiDriver(AcpDriver):
    name = "gemini"
    can = {"message", "stop", "start"}


class OpenCodeDriver(AcpDriver):
    name = "opencode"
    can = {"message", "mid-turn", "stop", "start", "fork"}


class ScriptDriver(Driver):
    """`peerhail listen`, with a command that keeps each message and runs the file of steps that it names."""

    name = "script"
    can = {"message"}
    has_tools = False

    def open(self):
        command = (
            "cat > last; cat last >> shown; for steps in $(grep -o 'steps-[0-9]*' last); do sh $steps; done"
        )
        self.desk.cwd = self.folder
        (self.folder / "shown").touch()
        self._listener = self.desk.listen("Scripted", "--skip-prompts", "--exec", command)
        return self._listener.events[0]["chat"]["id"]

    def close(self):
        self._listener.kill()

    def script(self, *steps):
        lines, gap = [], ""
        for step in steps:
            if isinstance(step, Say):
                lines.append(f"printf %s {shlex.quote(gap + step.text)}")
                gap = "\n\n"
            else:
                lines.append(f"({step.command}) > /dev/null")
        file = self.folder / f"steps-{len(list(self.folder.glob('steps-*'))):03}"
        file.write_text("\n".join(lines))
        return file.name

    def times_shown(self, text):
        return (self.folder / "shown").read_text().count(text)


DRIVERS = (ClaudeDriver, CodexDriver, GeminiDriver, OpenCodeDriver, ScriptDriver)
