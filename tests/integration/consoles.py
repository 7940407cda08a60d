"""What the tests of the console in Chromium share. Import its fixtures where needed."""

import json
import subprocess
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.device_agent.console.pages import ConsolePage
from tests.support.devices import PEERHAIL

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script> &amp; [a](javascript:1)'


@pytest.fixture
def console(new_page):
    return lambda device, **options: ConsolePage(new_page, device, **options)


@pytest.fixture
def tool_user():
    """Makes a chat with `peerhail mcp --as`, and returns a function that begins one of its tool calls."""

    def make(device, name):
        command = [PEERHAIL, "mcp", "--as", name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(subprocess.Popen(command, env=device.env, cwd=device.folder, **pipes))
        stack.callback(process.kill)

        def write(method, params, **more):
            print(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}), file=process.stdin
            )
            process.stdin.flush()

        def result():
            return next(one["result"] for one in map(json.loads, process.stdout) if "id" in one)

        def begin(tool, **arguments):
            write("tools/call", {"name": tool, "arguments": arguments}, id=next(ids))
            return lambda: result()["content"][0]["text"]

        ids = iter(range(1, 1000))
        client = {"name": "test", "version": "1"}
        write("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=0)
        result()
        write("notifications/initialized", {})
        return begin

    with ExitStack() as stack:
        yield make


def expect_exact(locator, text):
    """`to_have_text` would forgive changed whitespace."""
    expect(locator).to_have_js_property("textContent", text)
