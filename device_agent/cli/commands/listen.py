"""`listen`: a script as a chat."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

lazy import psutil

from device_agent.cli import screen
from device_agent.cli.command import Run, command, level, option, positive
from device_agent.cli.commands.chats import named
from device_agent.text import one_line
lazy from device_agent import Listener
lazy from device_agent.masking import mask
lazy from device_agent.results import Message

_BATCH = 64
# Of a command's output, its beginning and its end are kept: the end is where a result or an error is.
_REPLY_HALF = 16_000
# Half a secret is not known for one. So far more is read of each end, and is masked before it is cut.
_READ_HALF_BYTES = 256_000

SKIP_PROMPTS = option("--skip-prompts", "declare that it acts without asking anyone", dest="skips_prompts")


@command(
    "listen",
    "Make a script a chat, and print or answer its messages",
    option("NAME", "the chat's title; the same name later is the same chat"),
    option("--exec CMD", "a shell command: each message is its stdin, and its stdout is the reply"),
    option("--count N", "end after this many messages", type=positive),
    level("declare how much it can change (default: full)"),
    SKIP_PROMPTS,
)
def listen(run: Run) -> None:
    options = run.options
    # Ends as on Ctrl-C, so that a running command is not left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with run.client.listen(
        options.name, answers=bool(options.exec), on_outage=_tell, **run.chosen("access", "skips_prompts")
    ) as listener:
        run.done({"event": "ready", "chat": listener.chat}, f"Listening as {named(listener.chat)}.")
        left = options.count or sys.maxsize
        if options.exec:
            for _ in range(left):
                _answer(run, listener, *listener.take())
            return
        while left:
            messages = listener.take(min(left, _BATCH), confirm=True)
            left -= len(messages)
            _pass_on(run, listener, messages)
        listener.confirm()


def _tell(away: bool) -> None:
    screen.say("The agent has stopped. Waiting for `peerhail up`." if away else "The agent is back.")


def _show(run: Run, message: Message) -> None:
    text = message["text"].removesuffix("\n").replace("\n", "\n  ")
    run.show({"event": "message", **message}, lambda _: screen.out(f"{one_line(message['from'])}: {text}"))


def _pass_on(run: Run, listener: Listener, messages: list[Message]) -> None:
    try:
        _show(run, messages[0])
    except OSError:
        listener.give_back()  # the reader has gone, as after `| head`
        raise
    for message in messages[1:]:
        _show(run, message)


def _answer(run: Run, listener: Listener, message: Message) -> None:
    facts = {"PEERHAIL_MESSAGE_ID": message["id"], "PEERHAIL_FROM": message["from"]}
    try:
        _show(run, message)
        process = subprocess.Popen(
            run.options.exec,
            shell=True,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | facts,
        )
    except OSError:
        listener.give_back()
        raise
    with process:
        try:
            assert process.stdin and process.stdout
            # A message fits a pipe's buffer, so this does not wait for the command. It need not read it.
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(message["text"].encode())
            listener.confirm()
            reply = _output(listener, process.stdout.fileno())
            status = process.wait()
        except BaseException:
            _end(process.pid)
            raise
    cut = None
    if status:
        how = f"failed with exit status {status}" if status > 0 else f"was ended by signal {-status}"
        screen.say(f"The command {how} on message {message['id']}.")
        reply = f"{reply.rstrip()}\n[The command {how}.]".lstrip("\n")
        cut = f"its command {how}" if status < 0 else None
    listener.reply(reply, cut=cut)


def _output(listener: Listener, pipe: int) -> str:
    kept, left_out = bytearray(), 0
    while True:
        listener.wait_for(pipe)
        if not (chunk := os.read(pipe, 1 << 16)):
            break
        kept += chunk
        left_out += max(0, len(kept) - 2 * _READ_HALF_BYTES)
        del kept[_READ_HALF_BYTES:-_READ_HALF_BYTES]
    return _shortened(kept.decode("utf-8", "replace"), left_out)


def _shortened(output: str, left_out: int) -> str:
    if len(output) <= 2 * _REPLY_HALF:
        return output
    output = mask(output)
    if (excess := len(output) - 2 * _REPLY_HALF) <= 0:
        return output
    gap = f"\n[about {left_out + excess:,} characters left out]\n"
    return output[:_REPLY_HALF] + gap + output[-_REPLY_HALF:]


def _end(shell: int) -> None:
    """A shell does not pass a signal on to what it runs."""
    with suppress(psutil.Error):
        root = psutil.Process(shell)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                process.terminate()
