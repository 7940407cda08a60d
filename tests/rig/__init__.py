"""Runs the real, pinned harnesses against a scripted model, where no real chat can be reached.

    python -m tests.rig.install                  once; installs into .tools/harnesses
    python -m tests.rig [PYTEST ARGUMENTS]       tests/harnesses, or the tests you name
    python -m tests.rig -n auto                  the same in parallel jobs, each in a sandbox of its own
    python -m tests.rig --run COMMAND...         anything else, such as `bash` or `python try.py`

The sandbox has only loopback, its own processes, an empty environment, and its own /tmp, /run and home, so
keep a script for `--run` in the checkout (.tools/ is ignored by git). Several sandboxes can run at once, and
everything in one ends with it. Start brokers and agents inside it too. Plain pytest skips tests/harnesses.

    from tests.rig import Echo, Gate, Say, Shell

    def test_a_busy_chat(model, machine):        # `other_machine` is a second computer
        chat = machine.claude()                  # or machine.codex(); arguments go to the program
        gate = Gate()
        script = model.script(gate, Shell("echo hello"), Echo())
        chat.submit(script)
        gate.wait_reached()                      # the chat is busy until...
        gate.release()
        assert "hello" in model.wait_done(script).results[-1]
        chat.wait_for("hello")

Outside pytest: `with Model() as model, Machine(model) as machine:`. A failed test prints its terminals.

Scripts (model.py, steps.py)
    `model.script(*steps)` returns a token such as "script-007". Put it anywhere in a prompt or message, or
    in a step of another script: `Mcp("send", {"text": model.script(Say("Yes."))})`. The first chat that is
    shown it runs it, ONCE; a token in a tool result starts nothing. With no script the model says "Noted.".
    Steps: Say(text), Think(text), Shell(command), Write(path, content), Edit(path, old, new),
    Mcp(tool, arguments, server="peerhail"), SubAgent(prompt), Tool(exact name, arguments), Echo() (says the
    last tool result), a Gate, or a function from the Request to a step, for what is only known later.
    The turn ends when the steps do. A new token that arrives mid-turn takes over; plain text does not.
    A mid-turn message shows in the NEXT request: put a tool call after the gate, and release the gate before
    you wait for the message. (Codex may drop the released answer and ask again; it gets the same steps.)
    While Claude Code's MCP servers still connect, an Mcp step searches for its tool first, which adds a
    result: count `.results` from the end. Gemini CLI has no SubAgent.
    A Gate holds the model. To be busy in a command, use Shell("touch started; sleep 600").

What the model was shown (request.py)
    `model.wait_for(text or condition)` gives the first such Request, `model.wait_done(token)` a script's
    last one; also `model.requests` and `model.requests_of(token)`. A Request holds its chat's whole history:
    `.inputs`, `.results`, `.text`, `.count(text)`, `.turn` (from 1), `.script` (the token that answered it),
    `.tools`, `.model`, `.api`, `.body`, `.headers`. Same turn: `model.wait_for("news").script == script`.
    Not doubled: `model.requests[-1].count("news") == 1`. Requests for titles go to `model.side_calls`, and
    get "Scripted chat". A step that the chat has no tool for fails the next wait, naming the tools it has.

Machines (machine.py, settings.py)
    `.env` (pass it, whole, to whatever you start; add to it first if need be), `.home`, `.root`, `.project`
    (a trusted git checkout), `.new_project(name)`, `.trust(folder)`, `.run(*command)`, `.terminal(*command)`,
    `.claude(*arguments)`, `.codex(*arguments)`, `.processes()`. Closing one kills all that has its HOME.
    Claude Code starts in manual mode, with Bash, Read, Edit, Write and Agent allowed; MCP calls ask.
    Codex starts in workspace-write on its shared daemon, with a made-up model name; `-m gpt-6.3-astra`
    picks one from its catalogue.
    ACP agents start with `ACP_COMMANDS[name]`. OpenCode has the models scripted/first and scripted/second.

Terminals (terminal.py)
    `.submit(prompt)`, `.type(text)`, `.press("Escape")`, `.wait_for(text or regex)`, `.wait_gone(text)`,
    `.wait_ended()`, `.screen()`, `.pid`, `.close()`. In a dialog, which can ignore an early key:
    `.choose(option)` and `.press_until(key, condition on the screen)`. Otherwise: `wait_until(condition)`.

Every wait blocks and gives up after a minute. In an async test, use `await asyncio.to_thread(...)`.
"""

from tests.rig.machine import ACP_COMMANDS, Machine
from tests.rig.model import Model
from tests.rig.request import Request
from tests.rig.steps import Echo, Edit, Gate, Mcp, Say, Shell, SubAgent, Think, Tool, Write
from tests.rig.terminal import Terminal
from tests.rig.waiting import wait_until

__all__ = [
    "ACP_COMMANDS",
    "Echo",
    "Edit",
    "Gate",
    "Machine",
    "Mcp",
    "Model",
    "Request",
    "Say",
    "Shell",
    "SubAgent",
    "Terminal",
    "Think",
    "Tool",
    "Write",
    "wait_until",
]
